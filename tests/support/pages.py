"""The docs' own commands, and a shell to run them in."""

import os
import re
import sys
from pathlib import Path

from support.tools import REPOSITORY

WITH_VARIANTKIT = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def code_blocks(page, heading):
    """Those between a heading and the next."""
    text = (REPOSITORY / "docs" / page).read_text()
    section = text.split(f"# {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"(?ms)^```\w+\n(.*?)^```$", section)
