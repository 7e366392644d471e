"""Writes an ordinary container image to a layout or a registry, with no daemon."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from variantkit.config.settings import cache_directory, load_settings
from variantkit.errors import InputError
from variantkit.model.base import canonical_json
from variantkit.model.release.engine import Engine
from variantkit.net.parallel import in_parallel
from variantkit.oci.copying import copy_blob
from variantkit.oci.credentials import Credentials
from variantkit.oci.image.layers import Layer, write_layer
from variantkit.oci.image.name import ImageName
from variantkit.oci.image.spec import IMAGE_CONFIG, LAYER_TYPES, Image, image_platform
from variantkit.oci.inventory import Node
from variantkit.oci.reference import open_destination
from variantkit.oci.repository import Repository
from variantkit.oci.spec import MANIFEST, TITLE_NOTE, Descriptor, Manifest, as_written
from variantkit.repo.documents import is_release_index
from variantkit.repo.tags import PART_TAG, is_reserved, releases_by_engine
from variantkit.reporter import Reporter
from variantkit.system.files import scratch_directory

IMAGE_NOTE = "io.variantkit.image"
"""Marks a manifest that an export wrote. Its value is the version of the format."""
STANDARD_NOTES = "org.opencontainers.image."
_CREATED = "1970-01-01T00:00:00Z"


def standard_labels(engine: Engine) -> dict[str, str]:
    return {TITLE_NOTE: engine.name, f"{STANDARD_NOTES}version": engine.release}


@dataclass(frozen=True)
class Base:
    repository: Repository
    image: Image


def _history(image: Image) -> list[dict[str, Any]]:
    """Tools expect one step for each layer, but a base need not list any."""
    steps = list(image.config.history)
    is_whole = sum(not step.get("empty_layer") for step in steps) == len(image.layers)
    return steps if is_whole else [{"created": _CREATED, "comment": "base"} for _ in image.layers]


def _config(platform: str, settings: Mapping[str, Any], added: Sequence[tuple[str, str]], base: Image | None) -> bytes:
    """`added` has the title of each new layer, and the digest of its tar."""
    system, _, architecture = image_platform(platform).partition("/")
    diff_ids = [*(base.config.rootfs.diff_ids if base else ()), *(diff_id for _, diff_id in added)]
    steps = [{"created": _CREATED, "created_by": f"variantkit export: {title}"} for title, _ in added]
    fields = {
        "created": _CREATED,
        "os": system,
        "architecture": architecture,
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": diff_ids},
        "history": [*(_history(base) if base else ()), *steps],
    }
    if base and base.config.variant:
        fields["variant"] = base.config.variant
    return canonical_json(fields)


@dataclass(frozen=True)
class ImageDestination:
    name: ImageName
    repository: Repository
    engines: Collection[str]
    """Those whose releases may come to share the repository."""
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
        """Writes nothing, and raises now if the image could not go there."""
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
        content = self.repository.find_sound_manifest(self.tag)
        holds_parts = any(map(PART_TAG.fullmatch, tags))
        is_release = content is not None and is_release_index(content)
        if is_release or (holds_parts and is_reserved(self.tag, {*self.engines, *releases_by_engine(tags)})):
            example = f"{reference}:{next(iter(self.engines), 'my')}-image"
            raise InputError(
                f"{reference} holds variantkit's releases, and the tag {self.tag} is kept for them.",
                f"Use a repository of its own, or another tag, such as --out {example}",
            )
        if content and not self.force and Node(content, as_written(content)).note(IMAGE_NOTE) is None:
            raise InputError(
                f"{self.name} holds something that variantkit did not export.",
                "Use another tag, or add --force to replace it.",
            )

    def _copy_base(self, base: Base) -> list[Descriptor]:
        distinct = {layer.digest: layer for layer in base.image.layers}.values()
        in_parallel(lambda each: copy_blob(base.repository, self.repository, each, "the base", self.reporter), distinct)
        return [layer.model_copy(update={"media_type": LAYER_TYPES[layer.media_type]}) for layer in base.image.layers]

    def _add_layer(self, layer: Layer) -> tuple[Descriptor, str]:
        with scratch_directory(cache_directory() / "tmp") as scratch:
            with self.reporter.task(f"Compressing {layer.title}", "bytes") as progress:
                blob, diff_id = write_layer(layer, scratch / "layer", progress)
            if not self.repository.has_blob(blob):
                with self.reporter.task(f"Copying {layer.title}", "bytes") as progress:
                    self.repository.write_blob(blob, scratch / "layer", progress)
        return blob, diff_id

    def write(
        self, platform: str, layers: Sequence[Layer], settings: Mapping[str, Any], base: Base | None = None
    ) -> Descriptor:
        """`settings` is the `config` of the image's config: Entrypoint, Env, Labels and so on. The tag moves last."""
        inherited = self._copy_base(base) if base else []
        written = in_parallel(self._add_layer, layers)
        added = [(layer.title, diff_id) for layer, (_, diff_id) in zip(layers, written, strict=True)]
        config = _config(platform, settings, added, base.image if base else None)
        labels = settings.get("Labels", {})
        content = Manifest(
            config=self.repository.write_small_blob(config, IMAGE_CONFIG),
            layers=(*inherited, *(blob for blob, _ in written)),
            annotations={IMAGE_NOTE: "1"} | {key: labels[key] for key in labels if key.startswith(STANDARD_NOTES)},
        ).encode()
        with self.repository.changing_releases():
            # A release may have been published there while this was built.
            self._require_free_tag()
            self.repository.ensure_manifest(content, MANIFEST, self.tag)
        return Descriptor.of(content, MANIFEST)
