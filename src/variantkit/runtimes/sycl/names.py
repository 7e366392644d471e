"""The names that detection and the rules share."""

AFFINITY_VARIABLE = "ZE_AFFINITY_MASK"
BACKEND = "level_zero"
