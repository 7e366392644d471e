"""What the running operating system does: files, locks, links, signals and processes."""
