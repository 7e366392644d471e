"""Files from the Hugging Face hub, in huggingface_hub's cache."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from huggingface_hub import constants

from variantkit.errors import InputError, RegistryError, VariantkitError
from variantkit.events import Reporter
from variantkit.model.base import suggest
from variantkit.model.models import DEFAULT_REVISION, HubFile
from variantkit.processes import started

_LOG_IN = "set HF_TOKEN or run `hf auth login`"


def _snapshots(file: HubFile) -> list[Path]:
    """Those that may hold it, best first, by the cache's documented layout: its own look-up takes 0.3 s to import."""
    folder = Path(constants.HF_HUB_CACHE, f"models--{file.repository.replace('/', '--')}").absolute()
    reference = folder / "refs" / file.revision
    commit = reference.read_text(errors="replace").strip() if reference.is_file() else file.revision
    snapshots = sorted(folder.glob("snapshots/*"), key=lambda path: path.stat().st_mtime, reverse=True)
    current = [snapshot for snapshot in snapshots if snapshot.name == commit]
    # Pulling a second file moves `main` to a later commit, which must not hide the first.
    return [*current, *snapshots] if file.revision == DEFAULT_REVISION else current


def cached(file: HubFile) -> Path | None:
    paths = [shard.path for shard in file.shards()]
    whole = (snapshot for snapshot in _snapshots(file) if all((snapshot / path).is_file() for path in paths))
    return next((snapshot / paths[0] for snapshot in whole), None)


def _offline(file: HubFile, cause: str) -> VariantkitError:
    message = f"{cause} fetches nothing, and {file} is not in {constants.HF_HUB_CACHE}."
    return VariantkitError(message, "Run `variantkit pull` once with a network, or give a file.")


def _hub_name() -> str:
    with suppress(ValueError):
        return urlsplit(os.environ.get("HF_ENDPOINT") or constants.ENDPOINT).hostname or "the hub"
    return "the hub"


def _explained(file: HubFile, event: dict[str, Any]) -> VariantkitError:
    hub, repository, path = _hub_name(), file.repository, event["path"]
    alike = [name for name in event["files"] if PurePosixPath(name).suffix == PurePosixPath(path).suffix]
    known = {
        "gated": InputError(
            f"{repository} is gated, and you have not been given access.",
            f"Accept its terms on its page at {hub}, and {_LOG_IN}.",
        ),
        "no repository": InputError(
            f"{hub} has no repository {repository} that you may read.", f"Check the name. If it is private, {_LOG_IN}."
        ),
        "no revision": InputError(f"{repository} has no revision {file.revision}.", "Name a branch, tag or commit."),
        "no file": InputError(
            f"{repository} has no file {path}.", suggest(path, alike or event["files"]) or "Check the name."
        ),
        "offline": _offline(file, "HF_HUB_OFFLINE"),
        "disk": VariantkitError(
            f"Cannot store {file} in {constants.HF_HUB_CACHE}: {event['detail']}.",
            "Check that place, or set HF_HOME to another.",
        ),
    }
    is_refused = event["status"] in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    hint = f"Check the name and your token: {_LOG_IN}." if is_refused else "Check the network and HF_ENDPOINT."
    message = f"Cannot download {replace(file, path=path)} from {hub}: {event['detail']}."
    return known.get(event["fault"], RegistryError(message, hint))


def _events(file: HubFile, lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Raises at a fault, or if the worker ends while more is expected of it."""
    last_words = "it said nothing"
    for line in filter(str.strip, lines):
        if not line.startswith('{"'):
            last_words = line.strip()[:200]
            continue
        event = json.loads(line)
        if "fault" in event:
            raise _explained(file, event)
        yield event
    raise RegistryError(f"The download of {file} broke off: {last_words}", "Try again.")


def _follow(events: Iterator[dict[str, Any]], reporter: Reporter) -> Path:
    """One file's download."""
    start = next(events)
    with reporter.task(f"Downloading {start['start']}", "bytes") as progress:
        progress(0, start["size"])
        event = next(events)
        while "done" in event:
            progress(min(event["done"], start["size"] or event["done"]), start["size"])
            event = next(events)
    return Path(event["file"])


def _download(file: HubFile, reporter: Reporter) -> Path:
    paths, cache = [shard.path for shard in file.shards()], str(Path(constants.HF_HUB_CACHE).absolute())
    request = {"repository": file.repository, "revision": file.revision, "paths": paths, "cache": cache}
    # With this process's search path, less the working directory, which a model's folder may be.
    command = [sys.executable, "-P", "-m", "variantkit.net.hub_worker", json.dumps(request)]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with started(command, env=env, errors="replace", **streams) as worker:
        events = _events(file, worker.stdout or ())
        files = [_follow(events, reporter) for _ in paths]
    return files[0]


def fetch(file: HubFile, reporter: Reporter, *, is_offline: bool) -> Path:
    """One that is in the cache is not asked for again, so that an engine starts with no wait for the network."""
    if path := cached(file):
        return path
    if is_offline:
        raise _offline(file, "--offline")
    return _download(file, reporter)
