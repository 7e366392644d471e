"""Explains what is wrong with a host, another tool's backends, or a crash log."""
