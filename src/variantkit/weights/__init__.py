"""Models: their names, the hub and its cache."""
