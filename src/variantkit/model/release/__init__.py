"""Releases and their parts: how an index describes them, and how they are ordered and tagged."""
