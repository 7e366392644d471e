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
from variantkit.oci.image.name import ImageName
from variantkit.oci.image.writing import Base, Layer, write_image_blobs
from variantkit.oci.repository import Repository
from variantkit.oci.spec import MANIFEST, STANDARD_PREFIX, TITLE_ANNOTATION, Descriptor
from variantkit.repo.index import is_release_index
from variantkit.reporter import Reporter

EXPORT_ANNOTATION = "io.variantkit.image"
"""Marks a manifest that an export wrote. Its value is the version of the format."""


def standard_labels(engine: Engine) -> dict[str, str]:
    return {TITLE_ANNOTATION: engine.name, f"{STANDARD_PREFIX}version": engine.release}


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

    def write(
        self, platform: str, layers: Sequence[Layer], settings: Mapping[str, Any], base: Base | None = None
    ) -> Descriptor:
        """`settings` are Entrypoint, Env, Labels and so on. The tag is written last."""
        repository, labels = self.repository, settings.get("Labels", {})
        manifest = write_image_blobs(repository, platform, layers, settings=settings, base=base, reporter=self.reporter)
        standard = {key: value for key, value in labels.items() if key.startswith(STANDARD_PREFIX)}
        content = manifest.model_copy(update={"annotations": {EXPORT_ANNOTATION: "1"} | standard}).encode()
        with repository.locking_tags():
            # A release may have been published there while the image was built.
            self._require_free_tag()
            repository.ensure_manifest(content, MANIFEST, self.tag)
        return Descriptor.of(content, MANIFEST)
