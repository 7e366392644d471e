"""Finds the image for a platform: in a registry, in a layout, or in what `docker save` wrote."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, TypeAdapter, ValidationError

from variantkit.config.settings import load_settings
from variantkit.errors import NotFoundError, NothingFitsError
from variantkit.model.base import RelativePath, Stored, canonical_json, digest_of, suggest, version_key
from variantkit.oci.connect import open_registry
from variantkit.oci.credentials import Credentials, from_environment
from variantkit.oci.image.config import (
    CONFIG_TYPES,
    IMAGE_CONFIG,
    LAYER_TYPES,
    PLAIN_LAYER,
    Image,
    ImageConfig,
    ImageManifest,
    Listed,
    NotAnImageError,
)
from variantkit.oci.image.name import DOCKER_HUB, ImageName
from variantkit.oci.layout import Layout
from variantkit.oci.reference import RegistryName, registry_host
from variantkit.oci.repository import Repository
from variantkit.oci.spec import MANIFEST, MAX_DOCUMENT_BYTES, Index, StoredT, json_object, oci_platform
from variantkit.reporter import Reporter
from variantkit.system.files import file_digest

_USUAL_TAG = "latest"
_MAX_MANIFESTS = 64
_NO_PLATFORM = "unknown/unknown"
"""Docker lists its attestations in an index under this."""


def _decode(content: bytes, model: type[StoredT], name: ImageName) -> StoredT:
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise NotAnImageError(name, f"{'.'.join(map(str, fault['loc'])) or 'its JSON'}: {fault['msg']}.") from None


def _roots(repository: Repository, name: ImageName) -> list[str]:
    """The tags or digests to search. If the name has neither, a layout's only image is taken, whatever its tag."""
    if named := name.digest or name.tag:
        return [named]
    if not repository.is_local or _USUAL_TAG in (tags := repository.tags()):
        return [_USUAL_TAG]
    if len(set(map(repository.tagged_digest, tags))) > 1:
        raise NotAnImageError(name, "it holds several.", f"Name one, as in {name}:{tags[0]}. {suggest('', tags)}")
    return tags[:1] or repository.untagged_manifests()


def _read_root(repository: Repository, name: ImageName, root: str) -> bytes:
    if content := repository.find_manifest(root):
        return content
    hint = suggest(root, repository.tags()) if repository.is_local else ""
    raise NotFoundError(f"{name.repository} has no {root}.", hint or "Check the image's name and its tag.")


def _generality(platform: dict[str, Any] | None) -> tuple[int, ...]:
    """Of amd64, amd64/v2 and amd64/v3, the first runs on the most machines."""
    return version_key(str((platform or {}).get("variant") or ""))


class _Search:
    def __init__(self, repository: Repository, name: ImageName, platform: str | None) -> None:
        self._repository, self._name, self._platform = repository, name, platform
        self._count = 0
        self.other_platforms: set[str] = set()

    def _suits(self, platform: str) -> bool:
        if platform == _NO_PLATFORM:
            return False
        if self._platform in (None, platform):
            return True
        self.other_platforms.add(platform)
        return False

    def _image(self, content: bytes) -> Image:
        manifest = _decode(content, ImageManifest, self._name)
        if manifest.config.media_type not in CONFIG_TYPES:
            raise NotAnImageError(self._name, f"its config is of the type {manifest.config.media_type:.100}.")
        config = _decode(self._repository.small_blob(manifest.config), ImageConfig, self._name)
        return Image(digest_of(content), manifest.layers, config)

    def images(self, content: bytes) -> Iterator[Image]:
        """The images for the platform, the best first."""
        self._count += 1
        fields = json_object(content)
        if self._count > _MAX_MANIFESTS:
            raise NotAnImageError(self._name, "its indexes list too many others.")
        if "manifests" in fields and (artifact_type := fields.get("artifactType")):
            raise NotAnImageError(self._name, f"it is an artifact of the type {artifact_type!s:.100}.")
        if fields.get("schemaVersion") == 1:
            raise NotAnImageError(self._name, "it has Docker's schema 1, which Docker itself no longer supports.")
        if "manifests" not in fields:
            image = self._image(content)
            yield from [image] if self._suits(image.platform) else []
            return
        for entry in sorted(_decode(content, Index, self._name).manifests, key=lambda each: _generality(each.platform)):
            stated = entry.platform
            if not stated or self._suits(oci_platform(f"{stated.get('os')}/{stated.get('architecture')}")):
                yield from self.images(self._repository.described_manifest(entry))


def _require_readable(image: Image, name: ImageName) -> None:
    for layer in image.layers:
        if layer.media_type not in LAYER_TYPES:
            raise NotAnImageError(name, f"it has a layer of the type {layer.media_type:.100}.")
    if len(image.layers) != len(image.config.rootfs.diff_ids):
        raise NotAnImageError(name, "its manifest and its config disagree on its layers.")


def open_image_repository(
    name: ImageName, login: Credentials | None, others: Sequence[str], reporter: Reporter
) -> Repository:
    """`others` are the command's other REFs. If any is a registry, the password is meant for the first such one."""
    if name.host is None:
        layout = Layout(Path(name.repository.removeprefix("oci:")), reporter)
        layout.require_existing(f"Put an image there with: skopeo copy docker://IMAGE {layout.reference}:TAG")
        return layout
    owner = next(filter(None, map(registry_host, others)), None)
    # A short name means Docker Hub, though the user never typed that host.
    is_meant = name.host == owner if owner else name.host != DOCKER_HUB
    given = (login or from_environment()) if is_meant else None
    return open_registry(RegistryName.parse(name.repository), load_settings(), given, reporter)


def read_image(repository: Repository, name: ImageName, platform: str | None) -> Image:
    """`platform` is a name such as `linux/x86_64`. None takes the first that is listed."""
    wanted = oci_platform(platform) if platform else None
    search = _Search(repository, name, wanted)
    roots = dict.fromkeys(_roots(repository, name))
    best_of_each = (next(search.images(_read_root(repository, name, root)), None) for root in roots)
    found = [image for image in best_of_each if image]
    if len(found) > 1:
        raise NotAnImageError(
            name, "it holds several, and none has a tag.", f"Name one, as in {name}@{found[0].digest}"
        )
    if found:
        _require_readable(found[0], name)
        return found[0]
    if not search.other_platforms:
        raise NotAnImageError(name, "it holds none.")
    offered = ", ".join(sorted(search.other_platforms))
    raise NothingFitsError(f"{name} has no image for {wanted}, only for {offered:.300}.", f"Name one for {wanted}.")


class _SavedImage(Stored):
    config: RelativePath = Field(alias="Config")
    layers: Listed[RelativePath] = Field(alias="Layers")


def _saved_images(directory: Path) -> list[_SavedImage]:
    listing = directory / "manifest.json"
    if not listing.is_file() or listing.stat().st_size > MAX_DOCUMENT_BYTES:
        return []
    try:
        return TypeAdapter(list[_SavedImage]).validate_json(listing.read_bytes())
    except ValidationError:
        return []  # many other packages have a file of that name


def saved_as_layout(directory: Path, layout: Layout, name: str) -> bool:
    """Puts a saved image into the layout, which must be on the same file system. False if `directory` holds none."""
    images = _saved_images(directory)
    if len(images) > 1:
        raise NotAnImageError(name, "it holds several.", "Save one image at a time.")
    if not images:
        return False
    blobs = layout.root / "blobs" / "sha256"

    def described(path: str, media_type: str) -> dict[str, object]:
        file = (directory / path).resolve()
        if not file.is_file():
            raise NotAnImageError(name, f"it lacks {path}.", "Save it again.")
        digest = file_digest(file)
        blobs.mkdir(parents=True, exist_ok=True)
        if not (blob := blobs / digest.removeprefix("sha256:")).exists():
            blob.hardlink_to(file)
        return {"mediaType": media_type, "digest": digest, "size": file.stat().st_size}

    config, layers = (
        described(images[0].config, IMAGE_CONFIG),
        [described(each, PLAIN_LAYER) for each in images[0].layers],
    )
    manifest = {"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers}
    layout.write_manifest(canonical_json(manifest), MANIFEST, "latest")
    return True
