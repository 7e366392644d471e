"""`--from upstream`: finds the binaries that an engine's makers release, and packs them as parts."""
