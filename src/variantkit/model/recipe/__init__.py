"""An engine's recipe."""
