"""Finds a registry's credentials where Docker and Podman keep them."""

import base64
import json
import os
import re
import shutil
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from variantkit.config.reader import parse, read_text
from variantkit.errors import InputError, RegistryError, VariantkitError
from variantkit.system.machine import SYSTEM
from variantkit.system.processes import run

IDENTITY_TOKEN_USER = "<token>"  # noqa: S105 - Docker's marker, not a secret
_DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")
_HELPER_SECONDS = 60
_USE_VARIABLES = "set VARIANTKIT_USERNAME and VARIANTKIT_PASSWORD"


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
    def folder(variable: str, default: Path) -> Path:
        return Path(os.environ.get(variable) or default)

    home = Path(os.path.expanduser("~"))  # noqa: PTH111 - a user with no home simply has no such files
    runtime = os.environ.get("XDG_RUNTIME_DIR")  # sudo unsets it
    podman = Path(runtime, "containers") if runtime else Path("/run/containers", SYSTEM.user_id())
    return [
        folder("REGISTRY_AUTH_FILE", podman / "auth.json"),
        folder("XDG_CONFIG_HOME", home / ".config") / "containers/auth.json",
        folder("DOCKER_CONFIG", home / ".docker") / "config.json",
    ]


def _normal(key: str) -> str:
    host, _, path = re.sub(r"^https?://|/v[12]/?$|/$", "", key).partition("/")
    return "/".join(filter(None, ("docker.io" if host in _DOCKER_HUB else host, path)))


def _from_helper(config: dict[str, Any], repository: str) -> Credentials | None:
    host = repository.partition("/")[0]
    helpers = {_normal(key): name for key, name in config.get("credHelpers", {}).items()}
    helper = helpers.get(host) or config.get("credsStore")
    if not helper:
        return None
    program = f"docker-credential-{helper}"
    outcome = run(
        [program, "get"], stdin="https://index.docker.io/v1/" if host == "docker.io" else host, timeout=_HELPER_SECONDS
    )
    if outcome.ok:
        answer = json.loads(outcome.stdout)
        return Credentials(answer["Username"], answer["Secret"]) if answer["Secret"] else None
    if "credentials not found" in outcome.stdout + outcome.stderr:
        return None
    ending = outcome.ending if shutil.which(program) else "is not installed"
    raise RegistryError(f"The credential helper {program} {ending}.", f"Repair it, or {_USE_VARIABLES}.")


def _from_entries(config: dict[str, Any], repository: str) -> Credentials | None:
    entries = {_normal(key): entry for key, entry in config.get("auths", {}).items()}
    for key in sorted((key for key in entries if f"{repository}/".startswith(f"{key}/")), key=len, reverse=True):
        if token := entries[key].get("identitytoken"):
            return Credentials(IDENTITY_TOKEN_USER, token)
        if encoded := entries[key].get("auth"):
            username, _, password = base64.b64decode(encoded).decode().partition(":")
            return Credentials(username, password)
    return None


def from_files(repository: str) -> tuple[Credentials | None, VariantkitError | None]:
    """The login for `HOST/PATH`. If there is none, the first error that may have hidden it."""
    faults: list[VariantkitError] = []
    for path, find in product(filter(os.path.isfile, _files()), (_from_helper, _from_entries)):
        try:
            if found := find(parse(read_text(path), path, "JSON"), _normal(repository)):
                return found, None
        except VariantkitError as error:
            faults.append(error)
        except (ValueError, KeyError, TypeError, AttributeError):
            faults.append(InputError(f"The credentials in {path} are not in Docker's form.", "Log in again."))
    return None, next(iter(faults), None)


def refused(host: str) -> RegistryError:
    return RegistryError(f"It refused the login that is stored for {host}.", f"Log in again, or {_USE_VARIABLES}.")
