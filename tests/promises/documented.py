"""The names in documented.toml, as lists of words."""

import tomllib
from pathlib import Path

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
COMMANDS, JSON_KEYS, FUNCTIONS = (
    {name: words.split() for name, words in _TABLES[table].items()} for table in ("commands", "json", "functions")
)
