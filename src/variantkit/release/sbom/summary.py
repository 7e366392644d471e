"""Reads back the little that variantkit needs from a stored SBOM, without CycloneDX's library. Pure."""

from dataclasses import dataclass

from variantkit.model.base import Stored
from variantkit.oci.spec import as_written
from variantkit.release.sbom.provenance import CiRun, read_if_sound

TOOL = "variantkit"
PREFIX = "variantkit:"
CI_PREFIX = f"{PREFIX}ci:"


class _Named(Stored):
    name: str
    value: str = ""


class _Hash(Stored):
    content: str


class _Component(Stored):
    hashes: tuple[_Hash, ...]


class _Tools(Stored):
    components: tuple[_Named, ...]


class _Metadata(Stored):
    component: _Component
    tools: _Tools
    properties: tuple[_Named, ...] = ()


@dataclass(frozen=True)
class SbomSummary:
    run: CiRun | None


def claims_about(digest: str, sbom: bytes) -> SbomSummary | None:
    """None unless it is variantkit's SBOM of that index. A signature covers this digest, and not the OCI subject."""
    metadata = read_if_sound(_Metadata, as_written(sbom).get("metadata"))
    if metadata is None or TOOL not in (tool.name for tool in metadata.tools.components):
        return None
    if digest not in (f"sha256:{each.content}" for each in metadata.component.hashes):
        return None
    properties = {each.name.removeprefix(CI_PREFIX): each.value for each in metadata.properties}
    return SbomSummary(read_if_sound(CiRun, properties))
