"""`variantkit show`: what a repository can tell of a release."""
