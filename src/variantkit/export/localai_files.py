"""The text of a LocalAI backend's run.sh, its two JSON files and its gallery entry. Pure."""

import json
import re
from collections.abc import Mapping

from variantkit.install.launcher import EXIT_UNAVAILABLE, MARK
from variantkit.model.engine import Engine
from variantkit.model.localai import LocalAI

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
