"""Checks a part against its name, and packs it into a layout."""
