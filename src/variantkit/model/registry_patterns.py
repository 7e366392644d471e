"""Which repositories a setting applies to. No spelling of a REF may escape the key that was set for it."""

import re
from fnmatch import fnmatchcase
from glob import escape

DIRECTORY = "oci:"
_DOCKER_HUB = re.compile(r"^(index|registry-1)\.docker\.io$")
_REGISTRY = re.compile(
    r"(?:(?:https?|docker|oci)://)?"
    r"(?P<host>[a-z0-9.*-]+|\[[0-9a-f:]+\])(?::(?P<port>[0-9]+|\*))?"
    r"(?:/v2(?=/?$)|(?P<path>(?:/[a-z0-9._*-]+)+)(?::[\w.*-]+)?(?:@sha256:[0-9a-f]{64})?)?/?"
)


def is_directory(text: str) -> bool:
    return text.startswith(DIRECTORY) and not text.startswith("oci://")


def registry_pattern(text: str) -> str:
    """`HOST[:PORT][/PATH]`, in one spelling. A scheme, a tag and a digest narrow nothing, so they are dropped."""
    found = _REGISTRY.fullmatch(text.strip().lower())
    if not found or not (found["port"] or found["host"] == "localhost" or re.search(r"[.*\[]", found["host"])):
        raise ValueError("is not a REF or the start of one; write it as in quay.io/org, or oci:DIR")
    host = _DOCKER_HUB.sub("docker.io", found["host"].rstrip("."))
    port = "" if found["port"] in (None, "80", "443") else f":{found['port']}"
    return host + port + re.sub(r"(/\*+)+$", "", found["path"] or "")


def covers(pattern: str, repository: str) -> bool:
    """A pattern covers what it names and all below it. Only `*` is special."""
    glob = "*".join(map(escape, pattern.split("*")))
    return fnmatchcase(repository, glob) or fnmatchcase(repository, f"{glob.rstrip('/')}/*")
