"""Turns a plan into audited, packed parts."""
