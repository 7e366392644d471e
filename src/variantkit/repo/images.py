"""Writes an exported container image to a repository, without taking a tag that releases need."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from variantkit.config.settings import load_settings
from variantkit.errors import InputError
from variantkit.model.release.engine import Engine
from variantkit.model.release.tags import PART_TAG, is_reserved, releases_by_engine
from variantkit.oci.connect import open_destination
from variantkit.oci.credentials import Credentials
from variantkit.oci.graph import Node
from variantkit.oci.image.config import ImageConfig
from variantkit.oci.image.name import ImageName
from variantkit.oci.image.writing import Base, Layer, write_image_blobs
from variantkit.oci.repository import Repository
from variantkit.oci.spec import (
    INDEX,
    MANIFEST,
    STANDARD_PREFIX,
    TITLE_ANNOTATION,
    Descriptor,
    Index,
    Manifest,
    decode,
    oci_platform,
)
from variantkit.repo.index import is_release_index
from variantkit.reporter import Reporter

EXPORT_ANNOTATION = "io.variantkit.image"
"""Marks a manifest that an export wrote. Its value is the version of the format."""
_VERSION_LABEL = f"{STANDARD_PREFIX}version"


def standard_labels(*engines: Engine) -> dict[str, str]:
    names, releases = (", ".join(words) for words in zip(*((each.name, each.release) for each in engines), strict=True))
    return {TITLE_ANNOTATION: names, _VERSION_LABEL: releases}


@dataclass(frozen=True)
class ImagePlan:
    platform: str
    layers: Sequence[Layer]
    settings: Mapping[str, Any]
    """Entrypoint, Env, Labels and so on."""
    base: Base | None = None


def _identity(content: bytes) -> dict[str, str]:
    """The annotations that the images of one export have in common."""
    node = Node(content)
    return {
        name: value
        for name in (EXPORT_ANNOTATION, TITLE_ANNOTATION, _VERSION_LABEL)
        if (value := node.annotation(name))
    }


def _entry(content: bytes, platform: str) -> Descriptor:
    system, _, architecture = oci_platform(platform).partition("/")
    return Descriptor.of(content, MANIFEST).model_copy(
        update={"platform": {"os": system, "architecture": architecture}}
    )


def _platform_of(entry: Descriptor) -> str:
    return "/".join(str((entry.platform or {}).get(key)) for key in ("os", "architecture"))


@dataclass(frozen=True)
class ImageDestination:
    name: ImageName
    repository: Repository
    engines: Collection[str]
    """The engines whose releases may one day share the repository."""
    force: bool
    reporter: Reporter

    @classmethod
    def open(  # noqa: PLR0913
        cls,
        out: str,
        default_tag: str,
        engines: Collection[str],
        *,
        login: Credentials | None,
        force: bool,
        reporter: Reporter,
    ) -> "ImageDestination":
        """Writes nothing yet, but raises at once if the image could not be written there."""
        name = ImageName.to_write(out, default_tag)
        repository = open_destination(name.repository, load_settings(), login, reporter=reporter)
        destination = cls(name, repository, engines, force, reporter)
        destination._require_free_tag()
        return destination

    @property
    def tag(self) -> str:
        return str(self.name.tag)

    def _require_free_tag(self) -> None:
        reference, tags = self.repository.reference, self.repository.tags()
        content = self.repository.find_intact_manifest(self.tag)
        holds_parts = any(map(PART_TAG.fullmatch, tags))
        is_release = content is not None and is_release_index(content)
        if is_release or (holds_parts and is_reserved(self.tag, {*self.engines, *releases_by_engine(tags)})):
            example = f"{reference}:{next(iter(self.engines), 'my')}-image"
            raise InputError(
                f"{reference} holds variantkit's releases, and the tag {self.tag} is kept for them.",
                f"Use a repository of its own, or another tag, such as --out {example}",
            )
        if content and not self.force and Node(content).annotation(EXPORT_ANNOTATION) is None:
            raise InputError(
                f"{self.name} holds something that variantkit did not export.",
                "Use another tag, or add --force to replace it.",
            )

    def _write_blobs(self, image: ImagePlan) -> bytes:
        """Returns the image's manifest."""
        manifest = write_image_blobs(
            self.repository,
            image.platform,
            image.layers,
            settings=image.settings,
            base=image.base,
            reporter=self.reporter,
        )
        labels = image.settings.get("Labels", {})
        standard = {key: value for key, value in labels.items() if key.startswith(STANDARD_PREFIX)}
        return manifest.model_copy(update={"annotations": {EXPORT_ANNOTATION: "1"} | standard}).encode()

    def _earlier_images(self, identity: Mapping[str, str]) -> list[Descriptor]:
        """Those under the tag, if they are of the same engines and releases."""
        content, what = self.repository.find_intact_manifest(self.tag), str(self.name)
        if content is None or _identity(content) != identity:
            return []
        if Node(content).is_index:
            return list(decode(content, Index, what).manifests)
        config = decode(self.repository.small_blob(decode(content, Manifest, what).config), ImageConfig, what)
        return [_entry(content, f"{config.os}/{config.architecture}")]

    def write(self, *images: ImagePlan) -> Descriptor:
        """The tag is written last. It keeps its images for other platforms, so that each machine can export its own."""
        manifests = {image.platform: self._write_blobs(image) for image in images}
        entries = [_entry(content, platform) for platform, content in manifests.items()]
        content, media_type = next(iter(manifests.values())), MANIFEST
        with self.repository.locking_tags():
            # A release may have been published there while the image was built.
            self._require_free_tag()
            written = set(map(_platform_of, entries))
            kept = [each for each in self._earlier_images(_identity(content)) if _platform_of(each) not in written]
            if kept or len(entries) > 1:
                for each in manifests.values():
                    self.repository.write_listed_manifest(each)
                index = Index(
                    manifests=tuple(sorted([*entries, *kept], key=_platform_of)), annotations=_identity(content)
                )
                content, media_type = index.encode(), INDEX
            self.repository.ensure_manifest(content, media_type, self.tag)
        for entry in kept:
            self.reporter.note(f"{self.name} also keeps its earlier image for {_platform_of(entry)}.")
        return Descriptor.of(content, media_type)
