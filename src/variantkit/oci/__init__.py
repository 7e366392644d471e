"""Parts and releases as OCI artifacts, in directories and registries."""
