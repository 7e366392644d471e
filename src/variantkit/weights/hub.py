"""Files from the Hugging Face hub: of the revision that was asked for, and with the digest that the hub gives."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from variantkit.errors import InputError, IntegrityError, VariantkitError
from variantkit.model.recipe.models import HubBlob, HubFile, HubQuant
from variantkit.reporter import Reporter
from variantkit.system.files import delete_file, flush, move
from variantkit.system.machine import SYSTEM
from variantkit.weights import quants
from variantkit.weights.hub_cache import HubCache, cache_root, has_digest
from variantkit.weights.room import check_room

if TYPE_CHECKING:
    from variantkit.weights.hub_client import HubClient

_PULL_ONCE = "Run `variantkit pull` once with a network, or give a file."


def is_cached(file: HubFile) -> bool:
    return HubCache(file.repository).find(file) is not None


def files_meant_by(wanted: HubQuant, reporter: Reporter, *, is_offline: bool) -> list[HubFile]:
    """The model, and then any projector. The hub is asked once, and with no hub the cache's files are the choice."""
    cache, offline_by = HubCache(wanted.repository), "--offline" if is_offline else _offline_variable()
    noted = list(map(wanted.file, cache.choice(wanted)))
    if noted and cache.find(noted[0]):
        return noted
    here = [file.path for file in cache.files() if cache.find(wanted.file(file.path))]
    failure = VariantkitError(f"{offline_by} fetches nothing, and {wanted} is not in {cache.root}.", _PULL_ONCE)
    if not offline_by:
        from variantkit.weights.hub_client import UnreachableError  # noqa: PLC0415 - as in `_connected`

        try:
            with _connected(reporter) as client:
                paths = quants.files_among(client.files_of(wanted), wanted)
        except UnreachableError as error:
            failure = error
        else:
            cache.note_choice(wanted, paths)
            return list(map(wanted.file, paths))
    try:
        return list(map(wanted.file, quants.files_among(here, wanted)))
    except InputError:
        raise failure from None


def _cached(file: HubFile, reporter: Reporter, offline_by: str | None) -> HubFile | None:
    """The file at its commit, or None if it must be downloaded."""
    if fault := SYSTEM.target.file_names().fault(f"{file.revision}/{file.path}"):
        raise InputError(f"Cannot store {file}: {fault}.", "Download it yourself under another name, and give that.")
    cache = HubCache(file.repository)
    found = cache.find(file)
    damaged = found and _first_damaged(cache, found, reporter)
    if found and not damaged:
        _check_plain_files(cache, found, reporter, is_offline=bool(offline_by))
        cache.note_commit(file, found.revision)
        return found
    if offline_by:
        raise _offline_error(cache, file, damaged, offline_by)
    if damaged:
        reporter.note(f"{cache.path(damaged)} is damaged, so it is downloaded again.")
    return None


def fetch(files: Sequence[HubFile], reporter: Reporter, *, is_offline: bool, gpu: str) -> dict[HubFile, Path]:
    """The files of one model, for the runtime `gpu`.

    The hub is not asked about a cached file, so that an engine starts without waiting for the network.
    """
    offline_by = "--offline" if is_offline else _offline_variable()
    found = {file: cached for file in files if (cached := _cached(file, reporter, offline_by))}
    if missing := [file for file in files if file not in found]:
        found |= _download(missing, reporter, gpu)
    return {file: SYSTEM.plain_path(HubCache(file.repository).path(at.shards()[0])) for file, at in found.items()}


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
        from variantkit.weights.hub_client import UnreachableError  # noqa: PLC0415 - as in `_connected`

        try:
            _download([found], reporter, "none")
        except UnreachableError:
            pass
        else:
            return
    reporter.warn(f"{cache.path(found)} is used unchecked, since the cache lacks its digest. {_PULL_ONCE}")


@contextmanager
def _connected(reporter: Reporter) -> Iterator["HubClient"]:
    import requests  # noqa: PLC0415 - slow to import, and a model that is here needs neither

    from variantkit.weights.hub_client import HubClient  # noqa: PLC0415

    with requests.Session() as session:
        yield HubClient(session, reporter)


def _described(client: "HubClient", file: HubFile) -> list[HubBlob]:
    first = client.describe(file.shards()[0])
    # A branch may move meanwhile, so everything else is asked for by commit.
    return [first, *map(client.describe, first.file.shards()[1:])]


def _partial(target: Path) -> Path:
    """A partial download is kept for the next try, under a name that `hf cache prune` knows."""
    return target.with_suffix(".incomplete")


def _missing_bytes(blob: HubBlob) -> int:
    cache = HubCache(blob.file.repository)
    places = (cache.path(blob.file), cache.blob_path(blob), _partial(cache.blob_path(blob)))
    return max(0, blob.size - max((place.stat().st_size for place in places if place.is_file()), default=0))


def _download(files: Sequence[HubFile], reporter: Reporter, gpu: str) -> dict[HubFile, HubFile]:
    """Returns each file at the commit that its revision stands for."""
    with _connected(reporter) as client:
        described = {file: _described(client, file) for file in files}
        blobs = [blob for shards in described.values() for blob in shards]
        if missing := sum(map(_missing_bytes, blobs)):
            name = " and ".join(file.name for file in files)
            check_room(name, sum(blob.size for blob in blobs), missing, cache_root(), gpu, reporter)
        for file, shards in described.items():
            cache = HubCache(file.repository)
            try:
                for blob in shards:
                    _store(cache, client, blob, reporter)
                cache.move_ref(file, shards[0].file.revision)
            except OSError as error:
                message = f"Cannot store {file} in {cache.root}: {error.strerror or error}."
                raise VariantkitError(message, "Check that place, or set HF_HOME to another.") from None
    return {file: shards[0].file for file, shards in described.items()}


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
    partial = _partial(target)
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
