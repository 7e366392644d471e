"""Proves that an assembled directory computes on its devices."""
