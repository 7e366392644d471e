"""The one way into a layout, for parts from a recipe, a vendor or someone else's build: audit, then pack."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from variantkit.model.release.part import Part
from variantkit.oci.copying import find_complete_part
from variantkit.oci.layout import Layout
from variantkit.parts.checks import PartChecks
from variantkit.parts.layers import Files, pack_part
from variantkit.repo.entries import Artifact
from variantkit.reporter import Reporter


@dataclass(frozen=True)
class UnpackedPart:
    gate: PartChecks
    files: Files
    provenance: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Packer:
    out: Layout
    compression: int
    reporter: Reporter

    def existing(self, part: Part) -> Artifact | None:
        if self.out.tags():
            self.out.keep_parts()
        return find_complete_part(self.out, part.key)

    def pack(self, unpacked: Sequence[UnpackedPart]) -> list[Artifact]:
        """Nothing is written unless all of them pass."""
        parts = [each.gate.measured() for each in unpacked]
        self.out.keep_parts()
        artifacts = []
        for part, each in zip(parts, unpacked, strict=True):
            with self.reporter.task(f"Packing {part.name}"):
                artifacts.append(
                    self.existing(part) or pack_part(part, each.files, each.provenance, self.out, self.compression)
                )
        return artifacts
