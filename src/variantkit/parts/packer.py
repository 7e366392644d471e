"""Audits parts, packs them into a layout, and lists them in its release. Every part goes through here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.oci.layout import Layout
from variantkit.oci.repository import TaggedManifest
from variantkit.oci.spec import INDEX
from variantkit.parts.checks import PartChecks
from variantkit.parts.layers import Files, pack_part
from variantkit.repo.artifacts import Artifact, IndexEntry, find_entry, find_part
from variantkit.repo.index import Release
from variantkit.repo.tagging import require_own_tags
from variantkit.reporter import Reporter


@dataclass(frozen=True)
class UnpackedPart:
    checks: PartChecks
    files: Files
    provenance: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Packer:
    out: Layout
    compression: int
    reporter: Reporter

    def existing(self, part: Part) -> Artifact | None:
        if self.out.tags():
            self.out.prevent_collection()
        return find_part(self.out, part.key)

    def pack(self, unpacked: Sequence[UnpackedPart]) -> list[Artifact]:
        """Nothing is written unless every part passes its checks."""
        parts = [each.checks.measured() for each in unpacked]
        self.out.prevent_collection()
        artifacts = []
        for part, each in zip(parts, unpacked, strict=True):
            with self.reporter.task(f"Packing {part.name}"):
                artifacts.append(
                    self.existing(part) or pack_part(part, each.files, each.provenance, self.out, self.compression)
                )
        return artifacts


def _merged_entries(out: Layout, family: str, old: Sequence[IndexEntry], new: Sequence[IndexEntry]) -> list[IndexEntry]:
    earlier = {entry.key: entry for entry in old if entry.key}

    def with_unknown_keys(entry: IndexEntry) -> IndexEntry:
        return earlier.get(entry.key or "", entry).pointing_at(entry)

    members = [*old, *map(with_unknown_keys, new)]
    named = {entry.label: entry for entry in members if isinstance(entry.part, Part) and entry.part.family == family}
    skipped = [entry for entry in old if entry.is_skipped and (not entry.part or entry.part.family in (None, family))]
    used = {key for entry in (*named.values(), *skipped) for key in entry.uses}
    used |= {entry.part.key for entry in new if isinstance(entry.part, Part) and entry.part.kind == "runtime"}
    # A core may use the modules that it links, and those are already listed.
    used -= {entry.key for entry in (*named.values(), *skipped)}
    # Runtime parts are looked up in the layout, because another build or engine may have put them there.
    runtimes = map(with_unknown_keys, filter(None, (find_entry(out, key) for key in sorted(used))))
    return sorted([*named.values(), *runtimes, *skipped], key=lambda entry: entry.order)


def add_to_release(out: Layout, engine: Engine, family: str, new: Sequence[Artifact]) -> Release:
    """Adds parts to a build directory's release. Parts from earlier builds stay if they are of the same family."""
    with out.locking_tags():
        require_own_tags(out, engine)
        content = out.find_intact_manifest(engine.tag)
        before = Release.decode(content) if content else Release.assemble(engine, ())
        added = [IndexEntry.from_manifest(out.described_manifest(each.manifest)) for each in new]
        release = before.with_entries(_merged_entries(out, family, before.entries, added), engine=engine)
        # The engine's tag is on the last build, even a pre-release, because `publish` takes what is under that tag.
        out.write_manifests([TaggedManifest(release.content, INDEX, tag) for tag in (engine.tag, engine.name)])
    return release
