"""Ordinary container images, read and written with no daemon."""
