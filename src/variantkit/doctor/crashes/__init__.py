"""Reads a log, finds the problems in it and chooses their fixes. What to look for is data, in the TOML files."""
