"""Where a release came from, as its parts and the CI's environment tell it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from pydantic import ValidationError

from variantkit.errors import InputError
from variantkit.model.base import Name, Stored
from variantkit.model.release.part import FileRecord
from variantkit.net.parallel import in_parallel
from variantkit.oci.repository import Repository
from variantkit.repo.documents import PartConfig, Release
from variantkit.repo.entries import Artifact

_StoredT = TypeVar("_StoredT", bound=Stored)


class SourcePin(Stored):
    """A recipe's `[source]`. With nothing set, the source was a directory on the builder's machine."""

    git: str | None = None
    commit: str | None = None
    url: str | None = None
    pypi: Name | None = None
    version: str | None = None
    sha256: str | None = None
    subdirectory: str | None = None
    upstream_commit: str | None = None

    def __str__(self) -> str:
        if self.git:
            place = f"{self.git} at {self.commit}"
        elif self.pypi or self.url:
            archive = f"PyPI's {self.pypi} {self.version}" if self.pypi else self.url
            place = f"{archive} (sha256 {self.sha256})"
        else:
            place = "a source with no recorded pin"
        return f"{self.subdirectory} in {place}" if self.subdirectory else place


class Provenance(Stored):
    """What a part's copy of its recipe says of the source."""

    source: SourcePin = SourcePin()
    upstream: str | None = None
    patches: tuple[str, ...] = ()
    description: str = ""


class _Toolchain(Stored):
    toolchain: tuple[str, ...] = ()


class BundledPackage(Stored):
    """One of conda-forge's, whose libraries a part carries."""

    name: Name
    version: Name
    build: Name
    subdir: Name
    sha256: str
    license: Name


class _Bundled(Stored):
    packages: tuple[BundledPackage, ...] = ()


class CiRun(Stored):
    server: str
    repository: str
    run_id: str
    attempt: str
    commit: str

    @classmethod
    def of_environment(cls, environment: Mapping[str, str]) -> "CiRun | None":
        variables = {
            "server": "GITHUB_SERVER_URL",
            "repository": "GITHUB_REPOSITORY",
            "run_id": "GITHUB_RUN_ID",
            "attempt": "GITHUB_RUN_ATTEMPT",
            "commit": "GITHUB_SHA",
        }
        return read_if_sound(cls, {field: environment.get(name) or None for field, name in variables.items()})

    @property
    def url(self) -> str:
        return f"{self.server}/{self.repository}/actions/runs/{self.run_id}/attempts/{self.attempt}"


def read_if_sound(model: type[_StoredT], written: object) -> _StoredT | None:
    """Provenance has no fixed form, so what cannot be read is only unknown."""
    try:
        return model.model_validate(written)
    except ValidationError:
        return None


@dataclass(frozen=True)
class PartDetails:
    """What only a part's config tells."""

    origin: Provenance | None
    """None for a vendor's part, and for a packed one."""
    tools: tuple[str, ...]
    files: tuple[FileRecord, ...]
    packages: tuple[BundledPackage, ...] = ()

    @classmethod
    def of(cls, config: PartConfig) -> "PartDetails":
        recorded = read_if_sound(_Toolchain, config.provenance) or _Toolchain()
        files = tuple(file for layer in config.files.values() for file in layer)
        bundled = read_if_sound(_Bundled, config.provenance) or _Bundled()
        return cls(
            read_if_sound(Provenance, config.provenance.get("recipe")), recorded.toolchain, files, bundled.packages
        )


Details = Mapping[str, PartDetails]
"""By the digest of the part's manifest. A partial mirror has only some."""


def read_details(repository: Repository, artifacts: Iterable[Artifact]) -> Details:
    def read(artifact: Artifact) -> tuple[str, PartDetails] | None:
        with suppress(InputError):  # a later variantkit's config, which is copied all the same
            return artifact.manifest.digest, PartDetails.of(repository.contents(artifact)[1])
        return None

    return dict(filter(None, in_parallel(read, list(artifacts), workers=8)))


def origin_of(release: Release, details: Details) -> Provenance | None:
    """All its parts share one source, but a reused part may have an older description, so a core is asked first."""
    cores_first = sorted(release.artifacts, key=lambda artifact: artifact.part.kind != "core")
    known = (details.get(artifact.manifest.digest) for artifact in cores_first)
    return next((each.origin for each in known if each and each.origin), None)
