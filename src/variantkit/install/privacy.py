"""Takes the user's directories, user name and host name out of text that is meant to be shared. Pure."""

import re
from dataclasses import dataclass

# The system's own paths stay, since advice names them.
_DIRECTORIES = re.compile(r"(?:<dir>|(?<![\w/.>])(?!/(?:dev|usr)/))(?:/[^\s/'\"]+)+(?=/)")


@dataclass(frozen=True)
class PrivateNames:
    directories: frozenset[str]
    """Needed because a space does not show where a path ends."""
    words: frozenset[str]

    def removed_from(self, text: str) -> str:
        """Of a private path, only the last name stays."""
        for directory in sorted(self.directories - {"/"}, key=len, reverse=True):
            text = re.sub(rf"{re.escape(directory)}(?![\w-])", "<dir>", text)
        text = _DIRECTORIES.sub("<dir>", text)
        for word in sorted(self.words - {""}, key=len, reverse=True):
            text = re.sub(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", "<name>", text)
        return text
