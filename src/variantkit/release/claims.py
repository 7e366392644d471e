"""How `prune` and a publish in flight keep out of each other's way, in a repository that has no locks.

Each writes a tag and then looks for the other's, so at least one of them sees the other. The tags say when they lapse.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from variantkit.errors import InputError, IntegrityError, RegistryError
from variantkit.events import Reporter
from variantkit.model.base import Digest, Format, Key, Stored, digest_of, key_of
from variantkit.model.engine import Engine
from variantkit.oci.documents import Release
from variantkit.oci.repository import Repository
from variantkit.oci.spec import EMPTY, MANIFEST, TITLE_NOTE, Manifest, as_note, decode
from variantkit.stopping import sleep

CLAIM = "application/vnd.variantkit.claim.v1"
_CLAIM_NOTE = "io.variantkit.claim"
MARK_TAG = re.compile(r"(?P<kind>claim|pruning)-(?P<until>[0-9]{10,12})-[0-9a-f]{32}")
_DAY = 24 * 60 * 60
_CLAIM_DAYS = 7
"""Longer than any matrix takes, with its failed jobs run again."""
_LEASE_SECONDS = 60


class Claim(Stored):
    format: Format = 1
    release: str
    """The version tag that the publish will write."""
    keys: tuple[Key, ...]
    digest: Digest | None = None
    """Of the release's whole index, once that is known."""

    @classmethod
    def decode(cls, content: bytes) -> "Claim":
        notes = decode(content, Manifest, "A claim").annotations or {}
        return decode(notes.get(_CLAIM_NOTE, ""), cls, "A claim")

    def write(self, repository: Repository, tag: str) -> str:
        """Returns its digest."""
        empty = repository.write_small_blob(b"{}", EMPTY)
        notes = {_CLAIM_NOTE: as_note(self), TITLE_NOTE: tag}
        content = Manifest(artifact_type=CLAIM, config=empty, layers=(empty,), annotations=notes).encode()
        repository.ensure_manifest(content, MANIFEST, tag)
        return digest_of(content)

    def is_met_by(self, release: Release | None) -> bool:
        return release is not None and release.keys.issuperset(self.keys)


def is_in_force(tag: str, kind: str) -> bool:
    mark = MARK_TAG.fullmatch(tag)
    return mark is not None and mark["kind"] == kind and time.time() < int(mark["until"])


def _wait_for_prune(repository: Repository, reporter: Reporter) -> None:
    def is_pruned_now() -> bool:
        return any(is_in_force(tag, "pruning") for tag in repository.tags())

    if is_pruned_now():
        reporter.note(f"Waiting for a prune of {repository.reference}. One that was killed lapses within a minute.")
        while is_pruned_now():
            sleep(1)


def _stake(repository: Repository, wanted: Claim, reporter: Reporter) -> str | None:
    """Returns the claim's digest, or None if the release already lists its parts."""
    with suppress(InputError, IntegrityError):  # whoever goes on to write that tag deals with what it holds
        if wanted.is_met_by(repository.find_release(wanted.release)):
            return None
    until = (int(time.time()) // _DAY + 1 + _CLAIM_DAYS) * _DAY
    digest = wanted.write(repository, f"claim-{until}-{key_of(as_note(wanted))}")
    _wait_for_prune(repository, reporter)
    return digest


def claim(repository: Repository, engine: Engine, keys: Iterable[str], reporter: Reporter) -> None:
    """Keeps `prune` off these parts until the engine's release lists them, or for a week."""
    _stake(repository, Claim(release=engine.tag, keys=tuple(sorted(set(keys)))), reporter)


@contextmanager
def claiming(repository: Repository, release: Release, reporter: Reporter) -> Iterator[None]:
    """For a command that ends by writing the release. If it fails, the claim stays for its repeat."""
    keys = tuple(sorted(release.keys))
    wanted = Claim(release=release.engine.tag, keys=keys, digest=release.subset_of or release.digest)
    digest = _stake(repository, wanted, reporter)
    yield
    if digest:
        with suppress(RegistryError):  # some registries delete nothing, and a claim that is met does no harm
            repository.delete_manifests([digest])


class Lease:
    """Keeps new publishes waiting. It is short and renewed, so that a killed `prune` holds them up only briefly."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._until = 0.0
        self._digests: list[str] = []

    def __enter__(self) -> Self:
        # A registry that deletes nothing says so now, before there is a lease that it would keep.
        self._repository.delete_manifests([digest_of(os.urandom(32))])
        self._write()
        return self

    def __exit__(self, *_: object) -> None:
        self._repository.delete_manifests(self._digests)

    def _write(self) -> None:
        self._until = time.time() + _LEASE_SECONDS
        tag = f"pruning-{int(self._until)}-{os.urandom(16).hex()}"
        self._digests.append(Claim(release="", keys=()).write(self._repository, tag))

    def renew(self) -> None:
        before = self._until
        if before - time.time() < _LEASE_SECONDS * 2 / 3:
            self._write()
        if time.time() >= before - 1:
            raise RegistryError(f"{self._repository.reference} is too slow to prune safely.", "Run this again.")
