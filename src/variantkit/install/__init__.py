"""Fetches, proves and activates engines, and looks after them afterwards."""
