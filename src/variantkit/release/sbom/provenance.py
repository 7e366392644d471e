"""Where a release came from, according to its parts, its stored SBOM and the CI environment."""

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
from variantkit.oci.spec import json_object
from variantkit.repo.artifacts import Artifact, PartConfig, read_part
from variantkit.repo.index import Release

_StoredT = TypeVar("_StoredT", bound=Stored)
TOOL = "variantkit"
PREFIX = "variantkit:"
CI_PREFIX = f"{PREFIX}ci:"


class SourcePin(Stored):
    """A recipe's `[source]`. With nothing set, the source was a directory on the builder's machine."""

    git: str | None = None
    commit: str | None = None
    url: str | None = None
    pypi: Name | None = None
    npm: str | None = None
    version: str | None = None
    sha256: str | None = None
    subdirectory: str | None = None
    upstream_commit: str | None = None

    def __str__(self) -> str:
        if self.git:
            place = f"{self.git} at {self.commit}"
        elif self.npm:
            place = f"npm's {self.npm} {self.version} (sha256 {self.sha256})"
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


class BundledPackage(Stored):
    """A conda-forge package whose libraries are in a part."""

    name: Name
    version: Name
    build: Name
    subdir: Name
    sha256: str
    license: Name


class _Tools(Stored):
    toolchain: tuple[str, ...] = ()


class _Packages(Stored):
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
        return _read_if_valid(cls, {field: environment.get(name) or None for field, name in variables.items()})

    @property
    def url(self) -> str:
        return f"{self.server}/{self.repository}/actions/runs/{self.run_id}/attempts/{self.attempt}"


def _read_if_valid(model: type[_StoredT], written: object) -> _StoredT | None:
    """Provenance has no fixed form, so anything that cannot be read is treated as unknown."""
    try:
        return model.model_validate(written)
    except ValidationError:
        return None


@dataclass(frozen=True)
class PartDetails:
    """The facts about a part that are in its config, but not in the index."""

    origin: Provenance | None
    """None for a vendor's part, and for a packed one."""
    tools: tuple[str, ...]
    files: tuple[FileRecord, ...]
    packages: tuple[BundledPackage, ...] = ()

    @classmethod
    def of(cls, config: PartConfig) -> "PartDetails":
        recorded = config.provenance
        return cls(
            origin=_read_if_valid(Provenance, recorded.get("recipe")),
            tools=(_read_if_valid(_Tools, recorded) or _Tools()).toolchain,
            files=tuple(file for layer in config.files.values() for file in layer),
            packages=(_read_if_valid(_Packages, recorded) or _Packages()).packages,
        )


Details = Mapping[str, PartDetails]
"""By the digest of the part's manifest. A partial mirror has only some."""


def read_details(repository: Repository, artifacts: Iterable[Artifact]) -> Details:
    def read(artifact: Artifact) -> tuple[str, PartDetails] | None:
        with suppress(InputError):  # a newer variantkit's config cannot be read, but the part is still copied
            return artifact.manifest.digest, PartDetails.of(read_part(repository, artifact)[1])
        return None

    return dict(filter(None, in_parallel(read, list(artifacts), workers=8)))


def origin_of(release: Release, details: Details) -> Provenance | None:
    """All parts share one source.

    A reused part may describe it in older words, so a core's description is preferred.
    """
    cores_first = sorted(release.artifacts, key=lambda artifact: artifact.part.kind != "core")
    known = (details.get(artifact.manifest.digest) for artifact in cores_first)
    return next((each.origin for each in known if each and each.origin), None)


class _SbomItem(Stored):
    name: str
    value: str = ""


class _SbomHash(Stored):
    content: str


class _SbomComponent(Stored):
    hashes: tuple[_SbomHash, ...]


class _SbomTools(Stored):
    components: tuple[_SbomItem, ...]


class _SbomMetadata(Stored):
    component: _SbomComponent
    tools: _SbomTools
    properties: tuple[_SbomItem, ...] = ()


def _metadata(sbom: bytes) -> _SbomMetadata | None:
    return _read_if_valid(_SbomMetadata, json_object(sbom).get("metadata"))


def is_sbom_of(sbom: bytes, digest: str) -> bool:
    """Whether variantkit made this SBOM for that index. A signature covers this digest, but not the OCI subject."""
    metadata = _metadata(sbom)
    if metadata is None or TOOL not in (tool.name for tool in metadata.tools.components):
        return False
    return digest in (f"sha256:{each.content}" for each in metadata.component.hashes)


def ci_run_in(sbom: bytes) -> CiRun | None:
    properties = metadata.properties if (metadata := _metadata(sbom)) else ()
    return _read_if_valid(CiRun, {each.name.removeprefix(CI_PREFIX): each.value for each in properties})
