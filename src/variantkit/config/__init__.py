"""Reads the files that people write."""

from pathlib import Path

BUILT_IN = Path(__file__).parent.parent / "data"
"""The recipes, policy and native sources that ship with variantkit."""


def pyinstaller_hook_folders() -> list[str]:
    return [str(BUILT_IN / "build" / "pyinstaller")]
