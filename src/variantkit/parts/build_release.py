"""The release in a build directory, which gathers parts over several builds."""

from collections.abc import Sequence

from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.oci.layout import Layout
from variantkit.oci.repository import TaggedManifest
from variantkit.oci.spec import INDEX
from variantkit.repo.documents import Release
from variantkit.repo.entries import Artifact, IndexEntry
from variantkit.repo.tagging import require_own_tags


def _gathered(out: Layout, family: str, old: Sequence[IndexEntry], new: Sequence[IndexEntry]) -> list[IndexEntry]:
    earlier = {entry.key: entry for entry in old if entry.key}

    def keeping_later_keys(entry: IndexEntry) -> IndexEntry:
        return earlier.get(entry.key or "", entry).pointing_at(entry)

    members = [*old, *map(keeping_later_keys, new)]
    named = {entry.label: entry for entry in members if isinstance(entry.part, Part) and entry.part.family == family}
    skipped = [entry for entry in old if entry.is_skipped and (not entry.part or entry.part.family in (None, family))]
    used = {key for entry in (*named.values(), *skipped) for key in entry.uses}
    used |= {entry.part.key for entry in new if isinstance(entry.part, Part) and entry.part.kind == "runtime"}
    # A core uses the modules that it links, which are listed already.
    used -= {entry.key for entry in (*named.values(), *skipped)}
    # From the layout, since another build or another engine may have put them there.
    runtimes = map(keeping_later_keys, filter(None, map(out.find_entry, sorted(used))))
    return sorted([*named.values(), *runtimes, *skipped], key=lambda entry: entry.order)


def add_to_release(out: Layout, engine: Engine, family: str, new: Sequence[Artifact]) -> Release:
    """A build directory gathers parts over several builds, as long as they belong together."""
    with out.changing_releases():
        require_own_tags(out, engine)
        content = out.find_sound_manifest(engine.tag)
        before = Release.decode(content) if content else Release.assemble(engine, ())
        added = [IndexEntry.from_manifest(out.described_manifest(each.manifest)) for each in new]
        release = before.listing(_gathered(out, family, before.entries, added), engine=engine)
        # The engine's own tag is on what was built last, pre-release or not, since `publish` takes that.
        out.write_manifests([TaggedManifest(release.content, INDEX, tag) for tag in (engine.tag, engine.name)])
    return release
