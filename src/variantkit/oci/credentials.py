"""Finds a registry's credentials where Docker and Podman keep them."""

import base64
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from variantkit.config.reader import parse, read_text
from variantkit.errors import InputError, RegistryError
from variantkit.processes import run

IDENTITY_TOKEN_USER = "<token>"  # noqa: S105 - Docker's marker, not a secret
_DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")
_HELPER_SECONDS = 60


@dataclass(frozen=True)
class Credentials:
    username: str
    secret: str = field(repr=False)

    @property
    def basic(self) -> str:
        return "Basic " + base64.b64encode(f"{self.username}:{self.secret}".encode()).decode()


def from_environment() -> Credentials | None:
    username, password = os.environ.get("VARIANTKIT_USERNAME"), os.environ.get("VARIANTKIT_PASSWORD")
    return Credentials(username, password) if username and password else None


def _files() -> list[Path]:
    def under(variable: str, default: Path | None, name: str) -> list[Path]:
        root = os.environ.get(variable) or default
        return [Path(root, name)] if root else []

    home = Path(os.path.expanduser("~"))  # noqa: PTH111 - a user with no home simply has no such files
    return [
        *(under("REGISTRY_AUTH_FILE", None, "") or under("XDG_RUNTIME_DIR", None, "containers/auth.json")),
        *under("XDG_CONFIG_HOME", home / ".config", "containers/auth.json"),
        *under("DOCKER_CONFIG", home / ".docker", "config.json"),
    ]


def _normal(key: str) -> str:
    host, _, path = re.sub(r"^https?://|/v[12]/?$|/$", "", key).partition("/")
    return "/".join(filter(None, ("docker.io" if host in _DOCKER_HUB else host, path)))


def _from_helper(helper: str, host: str) -> Credentials | None:
    program = f"docker-credential-{helper}"
    outcome = run(
        [program, "get"], stdin="https://index.docker.io/v1/" if host == "docker.io" else host, timeout=_HELPER_SECONDS
    )
    if outcome.ok:
        answer = json.loads(outcome.stdout)
        return Credentials(answer["Username"], answer["Secret"]) if answer["Secret"] else None
    if "credentials not found" in outcome.stdout + outcome.stderr:
        return None
    raise RegistryError(
        f"{program} {outcome.ending}.", "Repair it, or set VARIANTKIT_USERNAME and VARIANTKIT_PASSWORD."
    )


def _from_config(config: dict[str, Any], repository: str) -> Credentials | None:
    host = repository.partition("/")[0]
    helpers = {_normal(key): name for key, name in config.get("credHelpers", {}).items()}
    if (helper := helpers.get(host) or config.get("credsStore")) and (found := _from_helper(helper, host)):
        return found
    entries = {_normal(key): entry for key, entry in config.get("auths", {}).items()}
    for key in sorted((key for key in entries if f"{repository}/".startswith(f"{key}/")), key=len, reverse=True):
        if token := entries[key].get("identitytoken"):
            return Credentials(IDENTITY_TOKEN_USER, token)
        if encoded := entries[key].get("auth"):
            username, _, password = base64.b64decode(encoded).decode().partition(":")
            return Credentials(username, password)
    return None


def from_files(repository: str) -> Credentials | None:
    """`repository` is `HOST/PATH`."""
    for path in filter(os.path.isfile, _files()):
        try:
            if found := _from_config(parse(read_text(path), path, "JSON"), _normal(repository)):
                return found
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"The credentials in {path} are not in Docker's form.", "Log in again.") from None
    return None
