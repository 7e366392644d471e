"""Releases and their parts, as an index describes them."""
