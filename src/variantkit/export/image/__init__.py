"""`export --format image`."""
