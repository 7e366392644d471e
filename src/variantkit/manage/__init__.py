"""Looks after what is installed."""
