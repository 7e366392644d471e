"""Reads what binaries require from their bytes."""
