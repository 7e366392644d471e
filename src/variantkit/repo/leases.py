"""How `prune` and the commands that write releases keep out of each other's way, in a repository that has no locks.

Each writes a tag and then looks for the other's, so at least one of them sees the other. The tags say when they lapse.
"""

import math
import os
import random
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from variantkit.errors import InputError, IntegrityError, RegistryError, VariantkitError
from variantkit.model.base import Digest, Format, Key, Stored, digest_of, key_of
from variantkit.model.release.engine import Engine
from variantkit.net.retries import TransientError
from variantkit.oci.repository import Repository
from variantkit.oci.spec import EMPTY, MANIFEST, TITLE_NOTE, Manifest, as_note, decode
from variantkit.repo.documents import Release
from variantkit.repo.tags import short_digest
from variantkit.reporter import Reporter
from variantkit.system.stopping import sleep

CLAIM = "application/vnd.variantkit.claim.v1"
_CLAIM_NOTE = "io.variantkit.claim"
MARK_TAG = re.compile(
    r"(?P<kind>claim|changing|pruning)-(?P<until>[0-9]{10,12})-"
    r"(?:(?P<version>[0-9a-f]{16})-(?P<build>[0-9a-f]{16})-)?[0-9a-f]{32}"
)
_DAY = 24 * 60 * 60
_CLAIM_DAYS = 7
"""Longer than any matrix takes, with its failed jobs run again."""
_LEASE_SECONDS = 60
_CHANGE_MINUTES = 15
_REQUEST_SECONDS = 300
"""Longer than one request takes, with all its tries."""
_CONTESTS = 5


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


def _withdraw(repository: Repository, digest: str) -> None:
    with suppress(RegistryError):  # some registries delete nothing, and there it lapses
        repository.delete_manifests([digest])


def _stake(repository: Repository, wanted: Claim, reporter: Reporter) -> str | None:
    """Returns the claim's digest, or None if the release already lists its parts."""
    with suppress(InputError, IntegrityError):  # whoever goes on to write that tag deals with what it holds
        if wanted.is_met_by(repository.find_release(wanted.release)):
            return None
    until = (int(time.time()) // _DAY + 1 + _CLAIM_DAYS) * _DAY
    with repository.changing_releases():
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
        _withdraw(repository, digest)


@dataclass(frozen=True)
class Turn:
    """While it lasts, `prune` spares the engine's releases, and no other build can take the version."""

    repository: Repository
    until: float = math.inf

    def require_time(self) -> None:
        """Called before a write that must not arrive after the turn has lapsed."""
        if time.time() + _REQUEST_SECONDS > self.until:
            raise RegistryError(f"{self.repository.reference} is too slow to change safely.", "Run this again.")


def _has_rival(own: str, tags: Iterable[str]) -> bool:
    """Whether another build of the same version has its turn, or asks for it."""
    marks = [MARK_TAG.fullmatch(tag) for tag in (own, *(tag for tag in tags if is_in_force(tag, "changing")))]
    (version, build), *others = [(mark["version"], mark["build"]) for mark in marks if mark]
    return any(other[0] == version and other[1] != build for other in others)


def _take_turn(repository: Repository, release: Release, reporter: Reporter) -> tuple[Turn, str]:
    """Returns its mark's digest too."""
    version, contests = release.engine.tag, 0
    while contests < _CONTESTS:
        until = int(time.time()) + 60 * _CHANGE_MINUTES
        tag = f"changing-{until}-{key_of(version)[:16]}-{short_digest(release.digest)[:16]}-{os.urandom(16).hex()}"
        digest = Claim(release=version, keys=()).write(repository, tag)
        tags = repository.tags_after(tag)
        is_contested = _has_rival(tag, tags)
        if not is_contested and not any(is_in_force(each, "pruning") for each in tags):
            return Turn(repository, until), digest
        _withdraw(repository, digest)
        if is_contested:
            # Both may have stepped back, so each comes again at a time of its own.
            contests += 1
            sleep(random.uniform(0, contests))  # noqa: S311
        _wait_for_prune(repository, reporter)
    raise InputError(
        f"Another build of {version} is being published to {repository.reference}, and a version tag never moves.",
        f"Raise `revision` in the recipe. If that publish was killed, run this again in {_CHANGE_MINUTES} minutes.",
    )


@contextmanager
def changing(repository: Repository, release: Release, reporter: Reporter) -> Iterator[Turn]:
    """For the writes that users can see. Whatever was read before it may be out of date."""
    if repository.is_local:
        with repository.changing_releases():
            yield Turn(repository)
        return
    turn, digest = _take_turn(repository, release, reporter)
    try:
        yield turn
    except VariantkitError as error:
        # A write that got no answer may yet arrive, so then the mark stays, as it does after a kill.
        if not isinstance(error, TransientError):
            _withdraw(repository, digest)
        raise
    _withdraw(repository, digest)


class Lease:
    """Keeps other writers waiting. It is short and renewed, so that a killed `prune` holds them up only briefly."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._until = 0.0
        self.tag = ""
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
        self.tag = f"pruning-{int(self._until)}-{os.urandom(16).hex()}"
        self._digests.append(Claim(release="", keys=()).write(self._repository, self.tag))

    def renew(self) -> None:
        before = self._until
        if before - time.time() < _LEASE_SECONDS * 2 / 3:
            self._write()
        if time.time() >= before - 1:
            raise RegistryError(f"{self._repository.reference} is too slow to prune safely.", "Run this again.")
