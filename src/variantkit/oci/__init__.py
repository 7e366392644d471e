"""OCI layouts and registries. Nothing here knows what a release is."""
