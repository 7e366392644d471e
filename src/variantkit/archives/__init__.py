"""Reads and writes archives and packages, within limits."""
