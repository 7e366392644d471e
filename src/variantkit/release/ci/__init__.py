"""Prepares a release: the matrix, its rehearsal, and new pins."""
