r"""Windows refuses a path of over 260 characters unless it starts with `\\?\`. `run` imports this, so it is light."""

import ntpath

_PREFIX, _NETWORK_PREFIX, _DEVICE_PREFIX = "\\\\?\\", "\\\\?\\UNC\\", "\\\\.\\"
_LONGEST_PLAIN_PATH = 247
"""A folder's path must leave room for a name of 12 characters."""


def with_prefix(path: str, room: int = 0) -> str:
    """Adds it only if the path, with `room` more characters, needs it."""
    whole = ntpath.abspath(path)  # after the prefix, Windows reads neither `/` nor `..`
    if len(whole) + room <= _LONGEST_PLAIN_PATH or whole.startswith((_PREFIX, _DEVICE_PREFIX)):
        return path
    return _NETWORK_PREFIX + whole[2:] if whole.startswith("\\\\") else _PREFIX + whole


def without_prefix(path: str) -> str:
    if path.startswith(_NETWORK_PREFIX):
        return "\\\\" + path.removeprefix(_NETWORK_PREFIX)
    has_drive = path[len(_PREFIX) + 1 :].startswith(":")
    return path.removeprefix(_PREFIX) if has_drive else path
