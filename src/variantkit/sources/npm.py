"""Downloads a package with npm, which knows the user's registry, proxy and login. None of the package's code is run."""

import os
import shutil
import ssl
from pathlib import Path
from typing import Protocol

from variantkit.errors import BuildError
from variantkit.model.install.cost import Cost
from variantkit.reporter import Reporter
from variantkit.system.files import scratch_directory
from variantkit.system.processes import run

_SECONDS = 900
_WITHOUT_NPM = "name another source with --source, such as a tag of the engine's repository."


class Node(Protocol):
    """A Node.js that can be fetched."""

    def cost(self) -> Cost: ...

    def programs(self, reporter: Reporter) -> Path: ...


def client_cost(node: Node | None) -> Cost:
    return node.cost() if node and not shutil.which("npm") else Cost()


def trust_variables() -> dict[str, str]:
    """Node.js has its own list of authorities, and reads neither the system's nor SSL_CERT_FILE."""
    trusted = os.environ.get("NODE_EXTRA_CA_CERTS") or ssl.get_default_verify_paths().cafile
    return {"NODE_EXTRA_CA_CERTS": trusted} if trusted else {}


def _search_path(package: str, node: Node | None, reporter: Reporter) -> str:
    path = os.environ.get("PATH", os.defpath)
    if shutil.which("npm"):
        return path
    message, hint = f"This machine has no npm to download {package} with.", f"Install npm, or {_WITHOUT_NPM}"
    if node is None:
        raise BuildError(message, hint)
    try:
        return f"{node.programs(reporter)}{os.pathsep}{path}"
    except BuildError as error:
        raise BuildError(f"{message} {error.message}", hint) from None


def download(name: str, version: str | None, target: Path, reporter: Reporter, node: Node | None = None) -> str:
    """Returns the version that it got, which by default is the newest."""
    package = f"{name}@{version or 'latest'}"
    path = _search_path(package, node, reporter)
    with scratch_directory(target.parent) as scratch, reporter.task(f"Downloading {package}"):
        options = ["--ignore-scripts", "--no-update-notifier", "--loglevel=error", f"--cache={scratch / 'cache'}"]
        command = [shutil.which("npm", path=path) or "npm", "pack", *options, package]
        outcome = run(command, env=os.environ | trust_variables() | {"PATH": path}, cwd=scratch, timeout=_SECONDS)
        archive = next(scratch.glob("*.tgz"), None)
        if not outcome.ok or archive is None:
            cause = " ".join(outcome.stderr.split("\n")[:3]).strip()[:400]
            hint = f"Check the network and npm's registry, or {_WITHOUT_NPM}"
            raise BuildError(f"npm {outcome.ending} for {package}: {cause}", hint)
        archive.rename(target)
    return archive.stem.removeprefix(f"{name.removeprefix('@').replace('/', '-')}-")
