"""Parses a REF, which is `oci:DIR` or the name of a repository in a registry."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from variantkit.errors import InputError
from variantkit.system.files import user_path
from variantkit.system.machine import SYSTEM

_COMPONENT = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_REGISTRY = re.compile(
    rf"(?:(?P<scheme>https?)://)?(?P<host>localhost(?::[0-9]+)?|\[[0-9a-f:]+\](?::[0-9]+)?|[A-Za-z0-9-]+"
    rf"(?:(?:\.[A-Za-z0-9-]+)+(?::[0-9]+)?|:[0-9]+))/(?P<path>{_COMPONENT}(?:/{_COMPONENT})*)/?"
)
_LONGEST_NAME = 255


@dataclass(frozen=True)
class RegistryName:
    host: str
    path: str
    plain_http: bool

    @classmethod
    def parse(cls, text: str) -> "RegistryName":
        found = _REGISTRY.fullmatch(text) if len(text) <= _LONGEST_NAME else None
        if found is None:
            shown = re.sub(r"[^/]*:[^/]*@", "", text)
            hint = "Give oci:DIR, or a lowercase repository with no tag or password, such as quay.io/org/engines."
            is_directory = len(text) <= _LONGEST_NAME and Path(text).is_dir()
            raise InputError(
                f"'{shown}' is not a REF.", f"For a directory, write oci:{shown}" if is_directory else hint
            )
        host = found["host"].lower().removesuffix(":80" if found["scheme"] == "http" else ":443")
        return cls(host, found["path"], found["scheme"] == "http")

    @property
    def api_host(self) -> str:
        return "registry-1.docker.io" if self.host == "docker.io" else self.host

    def __str__(self) -> str:
        return f"{'http://' if self.plain_http else ''}{self.host}/{self.path}"


def canonical_reference(reference: str) -> str:
    """A spelling of the REF that is the same from any working directory."""
    if reference.startswith("oci:") and reference != "oci:":
        real = Path(os.path.realpath(user_path(reference.removeprefix("oci:"))))
        return f"oci:{SYSTEM.plain_path(real)}"
    return str(RegistryName.parse(reference))


def registry_host(reference: str) -> str | None:
    """None if the text does not name a repository in a registry."""
    return RegistryName.parse(reference).host if _REGISTRY.fullmatch(reference) else None
