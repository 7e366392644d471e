"""The manifest and config of a container image, as any tool writes them. Pure."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from variantkit.errors import InputError
from variantkit.model.base import Digest, Stored
from variantkit.oci.spec import MAX_ENTRIES, Descriptor, oci_platform

IMAGE_CONFIG = "application/vnd.oci.image.config.v1+json"
CONFIG_TYPES = (IMAGE_CONFIG, "application/vnd.docker.container.image.v1+json")
PLAIN_LAYER = "application/vnd.oci.image.layer.v1.tar"
GZIP_LAYER = f"{PLAIN_LAYER}+gzip"
WHITEOUT = ".wh."
"""A layer's file whose name has this prefix deletes that file from the layers below."""
MAX_LAYERS = 125
"""Docker refuses a deeper image."""

_LAYER_STEMS = (
    PLAIN_LAYER,
    "application/vnd.oci.image.layer.nondistributable.v1.tar",
    "application/vnd.docker.image.rootfs.diff.tar",
    "application/vnd.docker.image.rootfs.foreign.diff.tar",
)
_COMPRESSIONS = {"": "", "+gzip": "+gzip", ".gzip": "+gzip", "+zstd": "+zstd", ".zstd": "+zstd"}
LAYER_TYPES = {stem + end: PLAIN_LAYER + own for stem in _LAYER_STEMS for end, own in _COMPRESSIONS.items()}
"""For each kind of layer that can be read, the name that OCI gives to the same bytes."""

ItemT = TypeVar("ItemT")
# Go writes an empty list or map as null.
Listed = Annotated[tuple[ItemT, ...], BeforeValidator(lambda value: () if value is None else value)]
Mapped = Annotated[dict[str, ItemT], BeforeValidator(lambda value: {} if value is None else value)]


class ImageManifest(Stored):
    config: Descriptor
    layers: Listed[Descriptor] = Field(default=(), max_length=MAX_ENTRIES)


class RunSettings(Stored):
    """The settings that an image passes on to images built on it. The others describe its own program."""

    env: Listed[str] = Field(default=(), alias="Env")
    labels: Mapped[str] = Field(default={}, alias="Labels")
    volumes: Mapped[Any] = Field(default={}, alias="Volumes")

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, _, value in (setting.partition("=") for setting in self.env)}


class RootFileSystem(Stored):
    diff_ids: Listed[Digest] = ()


class ImageConfig(Stored):
    os: str
    architecture: str
    variant: str | None = None
    config: RunSettings | None = None
    rootfs: RootFileSystem
    history: Listed[dict[str, Any]] = ()


@dataclass(frozen=True)
class Image:
    """A container image for one platform."""

    digest: str
    layers: tuple[Descriptor, ...]
    config: ImageConfig

    @property
    def platform(self) -> str:
        return oci_platform(f"{self.config.os}/{self.config.architecture}")

    @property
    def settings(self) -> RunSettings:
        return self.config.config or RunSettings()


class NotAnImageError(InputError):
    def __init__(self, name: object, fault: str, hint: str = "Name another image.") -> None:
        super().__init__(f"{name} is not a container image that can be read: {fault}", hint)
