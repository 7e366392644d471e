"""variantkit's releases in a repository: their documents, tags, channels and signatures."""
