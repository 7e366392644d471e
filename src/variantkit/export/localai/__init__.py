"""`export --format localai`."""
