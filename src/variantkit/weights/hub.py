"""Files from the Hugging Face hub: of the revision that was asked for, and with the digest that the hub gives."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from variantkit.errors import InputError, IntegrityError, VariantkitError
from variantkit.model.recipe.models import HubBlob, HubFile
from variantkit.reporter import Reporter
from variantkit.system.files import delete_file, flush, move
from variantkit.system.machine import SYSTEM
from variantkit.weights.hub_cache import HubCache, has_digest

if TYPE_CHECKING:
    from variantkit.weights.hub_client import HubClient

_PULL_ONCE = "Run `variantkit pull` once with a network, or give a file."


def is_cached(file: HubFile) -> bool:
    return HubCache(file.repository).find(file) is not None


def fetch(file: HubFile, reporter: Reporter, *, is_offline: bool) -> Path:
    """The hub is not asked about a cached file, so that an engine starts without waiting for the network."""
    if fault := SYSTEM.target.file_names().fault(f"{file.revision}/{file.path}"):
        raise InputError(f"Cannot store {file}: {fault}.", "Download it yourself under another name, and give that.")
    cache, offline_by = HubCache(file.repository), "--offline" if is_offline else _offline_variable()
    found = cache.find(file)
    damaged = found and _first_damaged(cache, found, reporter)
    if found and not damaged:
        _check_plain_files(cache, found, reporter, is_offline=bool(offline_by))
        cache.note_commit(file, found.revision)
    elif offline_by:
        raise _offline_error(cache, file, damaged, offline_by)
    else:
        if damaged:
            reporter.note(f"{cache.path(damaged)} is damaged, so it is downloaded again.")
        found = _download(cache, file, reporter)
    return SYSTEM.plain_path(cache.path(found.shards()[0]))


def _offline_variable() -> str | None:
    """Read at each call, which huggingface_hub does not do."""
    names = ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")
    name = next(filter(os.environ.get, names), names[0])
    return name if os.environ.get(name, "").lower() in ("1", "on", "yes", "true") else None


def _offline_error(cache: HubCache, file: HubFile, damaged: HubFile | None, cause: str) -> VariantkitError:
    if damaged:
        return IntegrityError(f"{cache.path(damaged)} is damaged, and {cause} fetches nothing.", _PULL_ONCE)
    others = " or ".join(map(str, cache.at_any_commit(file)[:3]))
    hint = f"{_PULL_ONCE} You can also name a commit that is here: {others}" if others else _PULL_ONCE
    return VariantkitError(f"{cause} fetches nothing, and {file} is not in {cache.root}.", hint)


def _first_damaged(cache: HubCache, found: HubFile, reporter: Reporter) -> HubFile | None:
    for shard in found.shards():
        if (digest := cache.digest_of(shard)) and not cache.is_checked(shard):
            if not has_digest(cache.path(shard), digest, shard.name, reporter):
                return shard
            cache.note_checked(shard)
    return None


def _check_plain_files(cache: HubCache, found: HubFile, reporter: Reporter, *, is_offline: bool) -> None:
    """A cached file that is not a link does not carry its digest, so the hub is asked for it."""
    if all(cache.digest_of(shard) or cache.is_checked(shard) for shard in found.shards()):
        return
    if not is_offline:
        from variantkit.weights.hub_client import UnreachableError  # noqa: PLC0415 - as in `_download`

        try:
            _download(cache, found, reporter)
        except UnreachableError:
            pass
        else:
            return
    reporter.warn(f"{cache.path(found)} is used unchecked, since the cache lacks its digest. {_PULL_ONCE}")


def _download(cache: HubCache, file: HubFile, reporter: Reporter) -> HubFile:
    """Returns the file at the commit that its revision stands for."""
    import requests  # noqa: PLC0415 - slow to import, and a model that is here needs neither

    from variantkit.weights.hub_client import HubClient  # noqa: PLC0415

    with requests.Session() as session:
        client = HubClient(session, reporter)
        first = client.describe(file.shards()[0])
        # A branch may move meanwhile, so everything else is asked for by commit.
        blobs = [first, *map(client.describe, first.file.shards()[1:])]
        try:
            for blob in blobs:
                _store(cache, client, blob, reporter)
            cache.move_ref(file, first.file.revision)
        except OSError as error:
            message = f"Cannot store {file} in {cache.root}: {error.strerror or error}."
            raise VariantkitError(message, "Check that place, or set HF_HOME to another.") from None
    return first.file


def _store(cache: HubCache, client: "HubClient", blob: HubBlob, reporter: Reporter) -> None:
    file, target = blob.file, cache.blob_path(blob)
    if not cache.digest_of(file) and has_digest(cache.path(file), blob.digest, file.name, reporter):
        cache.note_checked(file)
        return
    with cache.writing(blob, reporter):
        if cache.is_checked(file) and cache.digest_of(file) == blob.digest:
            return
        is_new = not has_digest(target, blob.digest, file.name, reporter)
        if is_new:
            _transfer(client, blob, target, reporter)
        cache.link(blob, is_new=is_new)
        cache.note_checked(file)


def _transfer(client: "HubClient", blob: HubBlob, target: Path, reporter: Reporter) -> None:
    """A partial download is kept for the next try, under a name that `hf cache prune` knows."""
    partial = target.with_suffix(".incomplete")
    partial.parent.mkdir(parents=True, exist_ok=True)
    while True:
        partial.touch()
        with partial.open("r+b") as stream, reporter.task(f"Downloading {blob.file.name}", "bytes") as progress:
            start = stream.seek(0, os.SEEK_END)
            progress(min(start, blob.size), blob.size)
            for piece in client.content(blob, start):
                stream.write(piece)
                progress(stream.tell(), blob.size)
        if has_digest(partial, blob.digest, blob.file.name, reporter):
            flush(partial)
            move(partial, target)
            return
        delete_file(partial)
        if not start:
            message = f"What {client.name} sent for {blob.file} does not have the digest that it gives."
            raise IntegrityError(message, "Try again. If it goes on, check HF_ENDPOINT and any proxy.")
        reporter.note(f"What an earlier download left of {blob.file.name} was damaged, so it starts again.")
