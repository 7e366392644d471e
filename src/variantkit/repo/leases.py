"""Leases keep `prune` and the commands that write releases apart in a registry, which has no locks.

A lease is a tag whose name has its expiry time. Each command writes its own lease and then looks for the others', so of
two commands at least one sees the other. There are three kinds: `claim-` protects the parts that a publish will need,
`changing-` is a turn to move an engine's tags, and `pruning-` makes other writers wait.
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
from variantkit.model.release.tags import short_digest
from variantkit.net.retries import TransientError
from variantkit.oci.repository import Repository
from variantkit.oci.spec import EMPTY, MANIFEST, TITLE_ANNOTATION, Manifest, compact_json, decode
from variantkit.repo.index import Release, find_release
from variantkit.reporter import Reporter
from variantkit.system.stopping import sleep

CLAIM = "application/vnd.variantkit.claim.v1"
_CLAIM_ANNOTATION = "io.variantkit.claim"
LEASE_TAG = re.compile(
    r"(?P<kind>claim|changing|pruning)-(?P<until>[0-9]{10,12})-"
    r"(?:(?P<version>[0-9a-f]{16})-(?P<build>[0-9a-f]{16})-)?[0-9a-f]{32}"
)
_DAY = 24 * 60 * 60
_CLAIM_DAYS = 7
"""Longer than any CI matrix takes, even if its failed jobs are run again."""
_PRUNE_SECONDS = 60
_TURN_MINUTES = 15
_REQUEST_SECONDS = 300
"""Longer than one request takes, with all its tries."""
_MAX_CONFLICTS = 5


class Claim(Stored):
    format: Format = 1
    release: str
    """The version tag that the publish will write."""
    keys: tuple[Key, ...]
    digest: Digest | None = None
    """The digest of the release's whole index, once that is known."""

    @classmethod
    def decode(cls, content: bytes) -> "Claim":
        annotations = decode(content, Manifest, "A claim").annotations or {}
        return decode(annotations.get(_CLAIM_ANNOTATION, ""), cls, "A claim")

    def write(self, repository: Repository, tag: str) -> str:
        """Returns its digest."""
        empty = repository.write_small_blob(b"{}", EMPTY)
        annotations = {_CLAIM_ANNOTATION: compact_json(self), TITLE_ANNOTATION: tag}
        content = Manifest(artifact_type=CLAIM, config=empty, layers=(empty,), annotations=annotations).encode()
        repository.ensure_manifest(content, MANIFEST, tag)
        return digest_of(content)

    def is_fulfilled_by(self, release: Release | None) -> bool:
        return release is not None and release.keys.issuperset(self.keys)


def is_active(tag: str, kind: str) -> bool:
    lease = LEASE_TAG.fullmatch(tag)
    return lease is not None and lease["kind"] == kind and time.time() < int(lease["until"])


def _wait_for_prune(repository: Repository, reporter: Reporter) -> None:
    def is_pruning() -> bool:
        return any(is_active(tag, "pruning") for tag in repository.tags())

    if is_pruning():
        reporter.note(
            f"Waiting for a prune of {repository.reference}. If that was killed, the wait ends within a minute."
        )
        while is_pruning():
            sleep(1)


def _delete_lease(repository: Repository, digest: str) -> None:
    with suppress(RegistryError):  # some registries do not allow deleting; the lease then just expires
        repository.delete_manifests([digest])


def _write_claim(repository: Repository, wanted: Claim, reporter: Reporter) -> str | None:
    """Returns the claim's digest, or None if the release already lists its parts."""
    with suppress(InputError, IntegrityError):  # the command that writes that tag will report what is wrong
        if wanted.is_fulfilled_by(find_release(repository, wanted.release)):
            return None
    until = (int(time.time()) // _DAY + 1 + _CLAIM_DAYS) * _DAY
    with repository.locking_tags():
        digest = wanted.write(repository, f"claim-{until}-{key_of(compact_json(wanted))}")
    _wait_for_prune(repository, reporter)
    return digest


def claim_parts(repository: Repository, engine: Engine, keys: Iterable[str], reporter: Reporter) -> None:
    """Keeps `prune` off these parts until the engine's release lists them, or for a week."""
    _write_claim(repository, Claim(release=engine.tag, keys=tuple(sorted(set(keys)))), reporter)


@contextmanager
def claiming_parts(repository: Repository, release: Release, reporter: Reporter) -> Iterator[None]:
    """Claims the release's parts until the block has written it. After a failure, the claim stays for the next try."""
    keys = tuple(sorted(release.keys))
    wanted = Claim(release=release.engine.tag, keys=keys, digest=release.whole_digest)
    digest = _write_claim(repository, wanted, reporter)
    yield
    if digest:
        _delete_lease(repository, digest)


@dataclass(frozen=True)
class Turn:
    """During a turn, `prune` keeps all the engine's releases, and no other build can publish the same version."""

    repository: Repository
    until: float = math.inf

    def require_time(self) -> None:
        """Raises if a write that starts now could arrive after the turn has expired."""
        if time.time() + _REQUEST_SECONDS > self.until:
            raise RegistryError(f"{self.repository.reference} is too slow to change safely.", "Run this again.")


def _has_rival(own: str, tags: Iterable[str]) -> bool:
    """Whether another build of the same version has a turn, or is asking for one."""
    leases = [LEASE_TAG.fullmatch(tag) for tag in (own, *(tag for tag in tags if is_active(tag, "changing")))]
    (version, build), *others = [(lease["version"], lease["build"]) for lease in leases if lease]
    return any(other[0] == version and other[1] != build for other in others)


def _take_turn(repository: Repository, release: Release, reporter: Reporter) -> tuple[Turn, str]:
    """Returns the turn and the digest of its lease."""
    version, conflicts = release.engine.tag, 0
    while conflicts < _MAX_CONFLICTS:
        until = int(time.time()) + 60 * _TURN_MINUTES
        tag = f"changing-{until}-{key_of(version)[:16]}-{short_digest(release.digest)[:16]}-{os.urandom(16).hex()}"
        digest = Claim(release=version, keys=()).write(repository, tag)
        tags = repository.tags_after(tag)
        has_rival = _has_rival(tag, tags)
        if not has_rival and not any(is_active(each, "pruning") for each in tags):
            return Turn(repository, until), digest
        _delete_lease(repository, digest)
        if has_rival:
            # Both may have backed off, so each waits for a random time.
            conflicts += 1
            sleep(random.uniform(0, conflicts))  # noqa: S311
        _wait_for_prune(repository, reporter)
    raise InputError(
        f"Another build of {version} is being published to {repository.reference}, and a version tag never moves.",
        f"Raise `revision` in the recipe. If that publish was killed, run this again in {_TURN_MINUTES} minutes.",
    )


@contextmanager
def taking_turn(repository: Repository, release: Release, reporter: Reporter) -> Iterator[Turn]:
    """Surrounds the writes that users can see. Anything that was read before the turn may be out of date."""
    if repository.is_local:
        with repository.locking_tags():
            yield Turn(repository)
        return
    turn, digest = _take_turn(repository, release, reporter)
    try:
        yield turn
    except VariantkitError as error:
        # A write that got no answer may still arrive. In that case the lease stays, as it does after a kill.
        if not isinstance(error, TransientError):
            _delete_lease(repository, digest)
        raise
    _delete_lease(repository, digest)


class PruneLease:
    """Makes other writers wait. It is short and often renewed, so that a killed `prune` delays them only briefly."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._until = 0.0
        self.tag = ""
        self._digests: list[str] = []

    def __enter__(self) -> Self:
        # Fail now if the registry does not allow deleting, before there is a lease that could not be removed.
        self._repository.delete_manifests([digest_of(os.urandom(32))])
        self._write()
        return self

    def __exit__(self, *_: object) -> None:
        self._repository.delete_manifests(self._digests)

    def _write(self) -> None:
        self._until = time.time() + _PRUNE_SECONDS
        self.tag = f"pruning-{int(self._until)}-{os.urandom(16).hex()}"
        self._digests.append(Claim(release="", keys=()).write(self._repository, self.tag))

    def renew(self) -> None:
        before = self._until
        if before - time.time() < _PRUNE_SECONDS * 2 / 3:
            self._write()
        if time.time() >= before - 1:
            raise RegistryError(f"{self._repository.reference} is too slow to prune safely.", "Run this again.")
