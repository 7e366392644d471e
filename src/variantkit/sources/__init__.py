"""An engine's source tree: pinned, fetched and patched."""
