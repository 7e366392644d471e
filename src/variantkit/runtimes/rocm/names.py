"""The names that detection and the rules share."""

OVERRIDE_VARIABLE = "HSA_OVERRIDE_GFX_VERSION"
