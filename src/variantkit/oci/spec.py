"""OCI descriptors, manifests and indexes, and the size limits on reading them. Pure."""

from typing import Any, TypeVar

from pydantic import ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import from_json

from variantkit.errors import InputError, IntegrityError
from variantkit.model.base import Digest, Stored, canonical_json, digest_of

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
EMPTY = "application/vnd.oci.empty.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+zstd"
MANIFEST_TYPES = (MANIFEST, "application/vnd.docker.distribution.manifest.v2+json")
INDEX_TYPES = (INDEX, "application/vnd.docker.distribution.manifest.list.v2+json")

STANDARD_PREFIX = "org.opencontainers.image."
TAG_ANNOTATION = "org.opencontainers.image.ref.name"
TITLE_ANNOTATION = "org.opencontainers.image.title"

MAX_DOCUMENT_BYTES = 4 << 20
MAX_ENTRIES = 4096
MAX_TAGS = 1_000_000
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
StoredT = TypeVar("StoredT", bound=Stored)


class _Document(Stored):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    def encode(self) -> bytes:
        return canonical_json(self.to_json())


class Descriptor(_Document):
    media_type: str
    digest: Digest
    size: int = Field(ge=0)
    artifact_type: str | None = None
    platform: dict[str, Any] | None = None
    annotations: dict[str, str] | None = None

    @classmethod
    def of(cls, content: bytes, media_type: str) -> "Descriptor":
        return cls(media_type=media_type, digest=digest_of(content), size=len(content))

    @property
    def is_manifest(self) -> bool:
        """Also true of an index. Anything else is a blob."""
        return self.media_type in (*MANIFEST_TYPES, *INDEX_TYPES)

    def annotation(self, name: str) -> str | None:
        return (self.annotations or {}).get(name)

    def check(self, digest: str, size: int) -> None:
        if (digest, size) != (self.digest, self.size):
            raise IntegrityError(
                f"Expected {self.digest} ({self.size} bytes) but got {digest} ({size} bytes).",
                "Nothing of it was kept. Try again; if it persists, the copy at the source is damaged.",
            )


class Manifest(_Document):
    schema_version: int = 2
    media_type: str = MANIFEST
    artifact_type: str | None = None
    config: Descriptor
    layers: tuple[Descriptor, ...] = Field(max_length=MAX_ENTRIES)
    subject: Descriptor | None = None
    annotations: dict[str, str] | None = None


class Index(_Document):
    schema_version: int = 2
    media_type: str = INDEX
    artifact_type: str | None = None
    manifests: tuple[Descriptor, ...]
    annotations: dict[str, str] | None = None


def decode(content: bytes | str, model: type[StoredT], what: str, limit: int = MAX_DOCUMENT_BYTES) -> StoredT:
    if len(content) > limit:
        raise too_large(what, limit)
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        raise unreadable(what, error) from None


def json_object(content: bytes | str) -> dict[str, Any]:
    """A document with all its keys, known or not. It is empty if the content is not a JSON object."""
    try:
        fields = from_json(content)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def unreadable(what: str, error: ValidationError) -> InputError:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"])) or "the document"
    return InputError(
        f"{what} cannot be read: {place}: {fault['msg'].removeprefix('Value error, ')}.",
        "If a newer variantkit wrote it, upgrade. Otherwise check the repository's name.",
    )


def too_large(what: str, limit: int = MAX_DOCUMENT_BYTES) -> InputError:
    return InputError(f"{what} is larger than the limit of {limit >> 20} MiB.", "Check the repository's name.")


def compact_json(value: Stored) -> str:
    return canonical_json(value.model_dump(mode="json", exclude_none=True)).decode()


def too_many_tags(reference: str) -> InputError:
    return InputError(f"{reference} may have at most {MAX_TAGS} tags.", "Use a repository of its own.")


def oci_platform(platform: str) -> str:
    """The OCI name of a platform: `linux/amd64` for `linux/x86_64`."""
    system, _, architecture = platform.partition("/")
    return f"{system}/{_ARCHITECTURES.get(architecture, architecture)}"
