"""The name of an ordinary container image: a REF, and a tag or a digest in it."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from variantkit.errors import InputError
from variantkit.oci.reference import RegistryName, canonical_reference, registry_host
from variantkit.system.files import user_path

DOCKER_HUB = "docker.io"
_HUB_HOSTS = (DOCKER_HUB, "index.docker.io", "registry-1.docker.io")
_TAG = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,127}")
_BY_DIGEST = re.compile(r"(?P<name>.*)@(?P<digest>sha256:[0-9a-f]{64})", re.DOTALL)
_OTHER_TRANSPORTS = ("docker-archive:", "oci-archive:", "docker-daemon:", "containers-storage:")
_EXAMPLES = "Give oci:DIR, oci:DIR:TAG, or a lowercase name with no password, such as quay.io/org/images:TAG."


def _bad_name(text: str, hint: str = _EXAMPLES) -> InputError:
    shown = re.sub(r"[^/]*:[^/]*@(?!sha256:)", "", text)
    return InputError(f"'{shown:.300}' is not the name of an image.", hint)


def _is_layout(directory: str | Path) -> bool:
    return os.path.isfile(Path(directory, "oci-layout"))  # noqa: PTH113 - it takes a name of any length


def _in_layout(text: str) -> tuple[str, str | None]:
    """Splits `DIR:TAG`. Both halves may contain colons, so a directory that exists decides where to split."""
    colons = [place for place, character in enumerate(text) if character == ":"]
    if not colons or os.path.isdir(user_path(text)):  # noqa: PTH112
        return text, None
    for place in colons:
        if _is_layout(user_path(text[:place])):
            return text[:place], text[place + 1 :]
    directory, _, tag = text.rpartition(":")
    return (text, None) if "/" in tag or os.sep in tag else (directory, tag)


def names_host(name: str) -> bool:
    """Whether the name starts with a registry's host, by Docker's rule."""
    first, slash, _ = name.partition("/")
    return bool(slash) and (first == "localhost" or "." in first or ":" in first)


def _in_registry(text: str, *, short_names: bool) -> tuple[str, str | None]:
    name, colon, tag = text.rpartition(":")
    if not colon or "/" in tag:
        name = text
    if _is_layout(name) or _is_layout(text):
        raise _bad_name(text, f"For a directory, write oci:{text}")
    if not names_host(name):
        if not short_names:
            raise _bad_name(
                text, "For a directory, write oci:DIR. For a registry, start with its host: quay.io/org/images."
            )
        name = f"{DOCKER_HUB}/{name}"
    try:
        parsed = RegistryName.parse(name)
    except InputError:
        raise _bad_name(text) from None
    if parsed.host in _HUB_HOSTS:
        parsed = replace(parsed, host=DOCKER_HUB, path=parsed.path if "/" in parsed.path else f"library/{parsed.path}")
    return str(parsed), tag if colon and "/" not in tag else None


@dataclass(frozen=True)
class ImageName:
    repository: str
    """A canonical REF."""
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str, *, short_names: bool = True) -> "ImageName":
        """With `short_names`, a name with no host is on Docker Hub, as it is for Docker."""
        if text.startswith(_OTHER_TRANSPORTS):
            raise _bad_name(text, f"Copy it to a layout first: skopeo copy {text} oci:DIR:TAG")
        pinned = _BY_DIGEST.fullmatch(text)
        name, digest = (pinned["name"], pinned["digest"]) if pinned else (text, None)
        if name.startswith("oci:"):
            directory, tag = _in_layout(name.removeprefix("oci:"))
            if not directory or tag == "":
                raise _bad_name(text)
            return cls(canonical_reference(f"oci:{directory}"), tag, digest)
        repository, tag = _in_registry(name.removeprefix("docker://"), short_names=short_names)
        if tag is not None and not _TAG.fullmatch(tag):
            raise _bad_name(text)
        return cls(repository, tag, digest)

    @classmethod
    def to_write(cls, text: str, default_tag: str) -> "ImageName":
        """The name of a new image. A registry must be named in full, so that a typo cannot publish to Docker Hub."""
        name = cls.parse(text, short_names=False)
        if name.digest:
            raise _bad_name(text, "A new image's digest follows from its bytes. Give a tag instead.")
        if name.tag and not _TAG.fullmatch(name.tag):
            raise _bad_name(text, "A tag has up to 128 letters, digits, dots, dashes and underscores.")
        return replace(name, tag=name.tag or default_tag)

    @property
    def host(self) -> str | None:
        return registry_host(self.repository)

    def __str__(self) -> str:
        return self.repository + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")
