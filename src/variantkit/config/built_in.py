"""Where the data that ships with variantkit is."""

from pathlib import Path

BUILT_IN = Path(__file__).parent.parent / "data"
