"""Writes to a repository: publish, promote, yank, mirror and prune."""
