"""A release's software bill of materials."""
