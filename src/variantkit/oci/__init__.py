"""A plain OCI client: layouts, registries, blobs, referrers, signatures and container images."""
