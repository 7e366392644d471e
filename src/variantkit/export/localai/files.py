"""The text of a LocalAI backend's run.sh, its JSON files and its gallery entry, and the name of its image."""

import json
import os
import re
from collections.abc import Mapping
from shlex import quote

from variantkit.errors import InputError
from variantkit.launcher.script import EXIT_UNAVAILABLE, MARK
from variantkit.model.recipe.localai import LocalAI
from variantkit.model.release.engine import Engine
from variantkit.oci.image.name import ImageName

RUN = "run.sh"
METADATA = "metadata.json"
_SETTINGS = "localai.json"

# It sets no variable and no search path, since the engine inherits its environment.
_LAUNCHER = """\
#!/bin/sh
{mark}. LocalAI starts it as: run.sh --addr HOST:PORT
case $0 in /*) vk_self=$0 ;; *) vk_self=$PWD/${{0#./}} ;; esac
while [ ! -f "${{vk_self%/*}}/{python}" ]; do
  if ! vk_link=$(PATH=$PATH:/usr/bin:/bin readlink "$vk_self"); then
    echo "variantkit: this backend has lost {python}. Copy its whole directory, or export it again." >&2
    exit {unavailable}
  fi
  case $vk_link in /*) vk_self=$vk_link ;; *) vk_self=${{vk_self%/*}}/$vk_link ;; esac
done
vk_root=${{vk_self%/*}}
set -f
# shellcheck disable=SC2086 # the runner is a list of words
exec ${{VARIANTKIT_RUNNER-}} "$vk_root/{python}" -I -B -X utf8 ${{LC_CTYPE+"-Xlc_ctype=$LC_CTYPE"}} \\
  -m bridge --root "$vk_root" "$@"
"""


def own_name(table: LocalAI) -> str:
    """Not one of LocalAI's: it looks a backend's name up in its gallery, and would upgrade ours to its own."""
    return f"variantkit-{table.backend}"


def backend_files(engine: Engine, table: LocalAI, python: str) -> dict[str, str]:
    """`python` is the interpreter's path in the folder."""
    metadata = {"name": own_name(table), "alias": table.backend, "version": engine.release}
    settings = {"format": 1, "engine": engine.name, "localai": table.model_dump(mode="json")}
    return {
        RUN: _LAUNCHER.format(mark=MARK, python=python, unavailable=EXIT_UNAVAILABLE),
        METADATA: json.dumps(metadata, indent=1) + "\n",
        _SETTINGS: json.dumps(settings, indent=1) + "\n",
    }


def gallery_entry(engine: Engine, table: LocalAI, uri: str) -> dict[str, str]:
    """With no version, so that LocalAI finds a new export of the same release by its digest."""
    description = f"{engine.name} {engine.release}, exported by variantkit"
    return {"name": own_name(table), "alias": table.backend, "uri": uri, "description": description}


def _quoted(text: str) -> str:
    """JSON's strings will not do: YAML has no surrogate pairs."""
    escaped = re.sub(r'[^ -~]|["\\]', lambda found: f"\\U{ord(found[0]):08x}", text)
    return f'"{escaped}"'


def as_gallery(entry: Mapping[str, str]) -> str:
    """A YAML list of one, which can be appended to another."""
    return "- " + "\n  ".join(f"{key}: {_quoted(value)}" for key, value in entry.items())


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
