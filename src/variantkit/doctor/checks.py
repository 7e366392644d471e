"""One line of the doctor's report."""

import getpass
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Check:
    subject: str
    ok: bool
    detail: str
    fix: str = ""

    def anonymous(self) -> "Check":
        return replace(self, detail=anonymous(self.detail), fix=anonymous(self.fix))


def anonymous(text: str) -> str:
    """Hides the home directory, user names and device serials, so that the text can go into a bug report."""
    if len(home := str(Path.home())) > 1:
        text = re.sub(rf"{re.escape(home)}\b", "~", text)
    # A Windows user name may have spaces, and a log may double each backslash.
    text = re.sub(r"(?i)\b([a-z]:[\\/]+Users[\\/]+)(?:[^\\/:*?\"<>|\n]+(?=[\\/])|[^\\/\s\"']+)", r"\1USER", text)
    text = re.sub(r"/(home|Users)/[^/\s]+", r"/\1/USER", text)
    with suppress(KeyError, OSError):
        text = re.sub(rf"(?<=/){re.escape(getpass.getuser())}\b", "USER", text)
    return re.sub(r"(GPU|MIG)-[0-9a-f-]{8,}", r"\1-ID", text)
