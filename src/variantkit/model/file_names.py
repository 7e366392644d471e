"""Which paths a system can hold as they are written."""

import re

_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"\\|?*]')
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?")
_ABBREVIATION = re.compile(r"(?=[^.]{3,8}(\.|\Z))[^. ]+~[0-9]+(\.[^. ]{1,3})?")


class FileNames:
    """Checks the paths of one tree, which are relative and use `/`. Here, any will do."""

    def fault(self, path: str) -> str | None:  # noqa: ARG002
        """Why the path cannot join those that were checked before."""
        return None


def _fault_on_windows(name: str) -> str | None:
    if found := _FORBIDDEN.search(name):
        return f"allows no {found[0]!r} in a name"
    if name.endswith((".", " ")):
        return "drops a dot or a space at the end of a name"
    if _DEVICE.fullmatch(name):
        return f"takes '{name}' for a device"
    return f"may take '{name}' for the short name of another file" if _ABBREVIATION.fullmatch(name) else None


class WindowsFileNames(FileNames):
    def __init__(self) -> None:
        self._spellings: dict[tuple[int, str], tuple[int, str]] = {}
        """By a folder's number and a name in upper case: that entry's own number, and its name as first written."""

    def fault(self, path: str) -> str | None:
        folder = 0
        for name in (name for name in path.split("/") if name not in ("", ".")):
            if fault := _fault_on_windows(name):
                return f"'{path}' cannot exist on Windows, which {fault}"
            folder, first = self._spellings.setdefault((folder, name.upper()), (len(self._spellings) + 1, name))
            if first != name:
                return f"'{path}' cannot exist on Windows, which does not tell '{name}' from '{first}'"
        return None
