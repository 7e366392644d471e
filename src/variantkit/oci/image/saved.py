"""Reads what `docker save` wrote, in its old form or its new, as a layout."""

from pathlib import Path

from pydantic import Field, TypeAdapter, ValidationError

from variantkit.model.base import RelativePath, Stored, canonical_json
from variantkit.oci.image.spec import IMAGE_CONFIG, PLAIN_LAYER, Listed, NotAnImageError
from variantkit.oci.layout import Layout
from variantkit.oci.spec import MAX_DOCUMENT_BYTES
from variantkit.repo.documents import MANIFEST
from variantkit.system.files import file_digest


class _Saved(Stored):
    config: RelativePath = Field(alias="Config")
    layers: Listed[RelativePath] = Field(alias="Layers")


def _listed(directory: Path) -> list[_Saved]:
    listing = directory / "manifest.json"
    if not listing.is_file() or listing.stat().st_size > MAX_DOCUMENT_BYTES:
        return []
    try:
        return TypeAdapter(list[_Saved]).validate_json(listing.read_bytes())
    except ValidationError:
        return []  # many other packages have a file of that name


def saved_as_layout(directory: Path, layout: Layout, name: str) -> bool:
    """False if `directory` is no saved image. The layout must be on the same file system."""
    images = _listed(directory)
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
