"""`variantkit pack`: parts from binaries that were built elsewhere."""
