"""variantkit's releases in an OCI repository: their indexes, parts, channels, signatures and leases."""
