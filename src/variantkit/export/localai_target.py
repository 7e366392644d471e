"""Tells a directory from an image in `--out`, and spells an image as LocalAI's gallery does."""

import os
from shlex import quote

from variantkit.errors import InputError
from variantkit.oci.image_name import ImageName

_SCHEMES = ("oci:", "http://", "https://", "docker://")
_GALLERY_SCHEME = "oci://"


def image_reference(out: str) -> str | None:
    """None for a directory. As in Docker, a first component with a dot or a colon, or `localhost`, is a host."""
    first, slash, _ = out.partition("/")
    if out.startswith(_GALLERY_SCHEME) and not out.startswith(f"{_GALLERY_SCHEME}/"):
        return out.removeprefix(_GALLERY_SCHEME)
    if out.startswith(_SCHEMES):
        return out
    names_host = bool(slash) and not first.startswith((".", "~")) and (first == "localhost" or bool({*first} & {*".:"}))
    if not names_host:
        return None
    if os.path.lexists(first):
        message = f"--out may be a registry or a directory, since there is a {first} here."
        raise InputError(message, "Start it with ./ for the directory, or with docker:// for the registry.")
    try:
        ImageName.parse(out, short_names=False)
    except InputError as error:
        raise InputError(error.message, f"For a directory, start it with ./ instead. {error.hint}") from None
    return out


def gallery_uri(name: ImageName) -> tuple[str, str | None]:
    """And what is still to do before LocalAI can fetch it."""
    if name.host is None:
        archive = f"{name.repository.removeprefix('oci:')}-{name.tag}.tar"
        copying = f"skopeo copy {quote(str(name))} {quote(f'docker-archive:{archive}')}"
        return (
            f"ocifile://{archive}",
            f"LocalAI reads no layout, so the entry names an archive. Make it with: {copying}",
        )
    return _GALLERY_SCHEME + str(name).removeprefix("http://"), None
