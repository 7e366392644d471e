"""`mirror` and `publish` beside other writers, after a destination has lost files, and beside other tools' images."""

import json
import shutil
from itertools import count

import pytest
from support.small_releases import (
    FAMILY,
    LEVELS,
    MemoryRegistry,
    Recorder,
    default_release,
    engine_of,
    names_in,
    packed,
    part_named,
    put_release,
    run_mirror,
    run_publish,
)

from variantkit.errors import InputError, IntegrityError, RegistryError
from variantkit.model.base import key_of
from variantkit.model.install.settings import Trust
from variantkit.oci.graph import Inventory
from variantkit.oci.layout import Layout
from variantkit.oci.spec import INDEX, MANIFEST, TAG_ANNOTATION, Index
from variantkit.parts.packer import add_to_release
from variantkit.repo.artifacts import find_part, read_part
from variantkit.repo.lookup import default_releases, resolve
from variantkit.repo.signatures import MAX_SIGNATURES, read_signatures, write_signatures

SIGNATURE = b"a signature"
PARTIAL, OTHER_PARTIAL, WHOLE = ("core", "x64", "sse42"), ("core", "x64", "haswell"), ()


class StandInSigner:
    key = "a key"

    def has_signed(self, _index, bundles):
        return SIGNATURE in bundles

    def sign(self, _index, **_options):
        return SIGNATURE


@pytest.fixture
def source():
    repository = MemoryRegistry()
    write_signatures(repository, put_release(repository, levels=LEVELS[:4]).content, [SIGNATURE])
    return repository


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "layout")


def mirror_overtaken(source, own, rival, step):
    """The rival's whole mirror runs just before this one's write number `step`, if there is one."""
    destination, writes = MemoryRegistry(), count()
    destination.before_write = lambda _tag: next(writes) == step and run_mirror(source, destination, *rival)
    run_mirror(source, destination, *own)
    return destination if next(writes) > step else None


@pytest.mark.parametrize(("own", "rival"), [(PARTIAL, OTHER_PARTIAL), (PARTIAL, WHOLE), (WHOLE, PARTIAL)])
def test_a_mirror_that_is_overtaken_at_any_write_loses_nothing(source, own, rival):
    expected = {*own, *rival} if own and rival else names_in(default_release(source))
    for step in count():
        destination = mirror_overtaken(source, own, rival, step)
        if destination is None:
            break
        found = resolve(destination, "whisper", None, Trust())
        assert names_in(found.available) == expected
        assert found.signatures(destination) == [SIGNATURE]
        assert len({destination.tagged[tag] for tag in ("whisper", "whisper.newest", "whisper-1.0-1")}) == 1
    assert step > 6


def test_a_partial_mirror_does_not_list_what_another_release_brought(source):
    destination = MemoryRegistry()
    run_mirror(source, destination)
    write_signatures(source, put_release(source, "1.1", LEVELS[:4]).content, [SIGNATURE])
    assert names_in(run_mirror(source, destination, *PARTIAL)) == set(PARTIAL)


def test_a_mirror_never_moves_a_parts_tag(source, layout):
    standing = packed(layout, part_named("core", toolchain="other"))
    release = run_mirror(source, layout)
    assert find_part(layout, key_of("core")) == standing
    assert all(read_part(layout, artifact) for artifact in release.artifacts)


@pytest.mark.parametrize("frozen", ["whisper", "whisper.newest", "whisper-1.0-1", "sha256-"])
def test_a_tag_that_does_not_keep_what_is_written_fails(source, frozen, monkeypatch):
    monkeypatch.setattr("variantkit.oci.repository.sleep", lambda _: None)

    class Forgetful(MemoryRegistry):
        def write_manifest(self, content, media_type, tag):
            if tag != frozen and not (frozen.endswith("-") and tag.startswith(frozen)):
                super().write_manifest(content, media_type, tag)

    with pytest.raises(RegistryError, match="does not keep"):
        run_mirror(source, Forgetful())


def reachable(repository):
    """A list of referrers that has grown leaves its earlier self behind, and nothing needs that."""
    inventory = Inventory.read(repository, repository.tags())
    return {*inventory.nodes, *inventory.blobs_of(inventory.nodes)}


def stored(layout):
    blobs = (layout.root / "blobs" / digest.replace(":", "/") for digest in reachable(layout))
    files = [layout.root / "index.json", *blobs]
    return {path: path.read_bytes() for path in files}


COPIES = {
    "mirror": run_mirror,
    "partial mirror": lambda source, destination: run_mirror(source, destination, *PARTIAL),
    "publish": lambda source, destination: run_publish(source, destination, signer=StandInSigner()),
}


@pytest.mark.parametrize("how", COPIES)
@pytest.mark.parametrize("harm", ["lose", "flip"])
@pytest.mark.many_files
def test_a_repeat_restores_each_file_of_a_layout(source, layout, how, harm):
    COPIES[how](source, layout)
    sound = stored(layout)
    for path in sound:
        if harm == "lose":
            path.unlink()
        elif path.name != "index.json":
            path.write_bytes(b"!" + sound[path][1:])
        COPIES[how](source, Layout(layout.root))
        assert stored(layout) == sound


@pytest.mark.parametrize("how", COPIES)
@pytest.mark.many_files
def test_a_repeat_restores_each_blob_and_tag_of_a_registry(source, how):
    destination = MemoryRegistry()
    COPIES[how](source, destination)
    for table, names in ((destination.blobs, reachable(destination)), (destination.tagged, destination.tags())):
        sound = {name: table[name] for name in names}
        for name in sound:
            del table[name]
            COPIES[how](source, destination)
            assert table.items() >= sound.items()


def test_publish_says_what_it_restores_and_what_it_cannot(source, layout):
    run_publish(source, layout, signer=StandInSigner())
    assert not run_publish(source, layout).changed
    for path, content in stored(layout).items():
        if content == SIGNATURE or b"lib/core" in content:
            path.unlink()
    reporter = Recorder()
    assert run_publish(source, layout, reporter).copied == ["core (linux/x86_64)"]
    assert any("has lost a signature" in message for message in reporter.messages)


def test_a_lost_signature_leaves_the_list_when_a_new_one_comes(source):
    release = default_release(source)
    del source.blobs[next(digest for digest, content in source.blobs.items() if content == SIGNATURE)]
    write_signatures(source, release.content, [b"another"])
    assert read_signatures(source, release.digest) == [b"another"]


def test_no_more_signatures_are_written_than_are_read(source):
    with pytest.raises(InputError, match="32 signatures"):
        write_signatures(source, default_release(source).content, [b"%d" % number for number in range(MAX_SIGNATURES)])


def test_a_broken_part_that_the_source_cannot_restore_is_not_published(source, layout):
    standing = packed(layout, part_named("core", toolchain="other"))
    layout.blob_file(read_part(layout, standing)[0].config).unlink()
    assert find_part(layout, standing.part.key) is None
    with pytest.raises(IntegrityError, match="has lost some of core"):
        run_publish(source, layout)


WRITERS = {
    "mirror": run_mirror,
    "publish": run_publish,
    "build": lambda _, out: add_to_release(out, engine_of(), FAMILY, [packed(out, part_named("core"))]),
}
SUFFIX = ".0123456789ab.tmp"


@pytest.mark.parametrize("how", WRITERS)
def test_leftovers_are_cleared_and_others_files_stay(source, layout, how):
    WRITERS[how](source, layout)
    own = [layout.root / f".index.json{SUFFIX}", layout.root / f"blobs/sha256/.{'a' * 64}{SUFFIX}"]
    others = [layout.root / name for name in (f".notes{SUFFIX}", ".index.json.tmp", ".tmp-abcdefgh", "blobs/.a.tmp")]
    for path in (*own, *others):
        path.touch()
    WRITERS[how](source, Layout(layout.root))
    assert [path for path in (*own, *others) if path.exists()] == others


def test_a_file_that_is_being_written_is_no_leftover(source, layout, tmp_path):
    blob = MemoryRegistry().write_small_blob(b"content", "text/plain")
    (tmp_path / "file").write_bytes(b"content")
    layout.write_blob(blob, tmp_path / "file", lambda *_: run_mirror(source, Layout(layout.root)))
    assert layout.has_blob(blob)


def foreign_entry(tag, digest="sha256:" + "e" * 64):
    return {
        "mediaType": MANIFEST,
        "digest": digest,
        "size": 1,
        "urls": None,
        "annotations": {TAG_ANNOTATION: tag, "a": "b"},
    }


def foreign_layout(layout, *entries):
    shutil.rmtree(layout.root, ignore_errors=True)
    layout.root.mkdir()
    (layout.root / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    index = {"schemaVersion": 2, "annotations": {"by": "another tool"}, "later": None, "manifests": entries}
    (layout.root / "index.json").write_text(json.dumps(index))


@pytest.mark.parametrize("how", WRITERS)
def test_another_tools_entries_survive(source, layout, how):
    entries = [foreign_entry("alpine", "sha512:" + "e" * 128), foreign_entry("twice"), foreign_entry("twice"), {"a": 1}]
    foreign_layout(layout, *entries)
    WRITERS[how](source, layout)
    index = json.loads((layout.root / "index.json").read_text())
    assert [entry for entry in index["manifests"] if entry in entries] == [entries[3], *entries[:3]]
    assert (index["annotations"], index["later"]) == ({"by": "another tool"}, None)


@pytest.mark.parametrize("how", WRITERS)
@pytest.mark.parametrize("tag", ["whisper", "whisper.newest", "whisper-1.0-1"])
def test_a_tag_on_someone_elses_image_is_not_taken(source, layout, how, tag):
    image = Index(manifests=()).encode()
    layout.write_manifest(image, INDEX, tag)
    with pytest.raises(InputError, match="variantkit did not write"):
        WRITERS[how](source, layout)
    assert layout.manifest(tag) == image


def test_nor_is_one_whose_image_is_kept_elsewhere(source, layout):
    foreign_layout(layout, foreign_entry("whisper"))
    with pytest.raises(InputError, match="variantkit did not write"):
        run_mirror(source, layout)


def test_someone_elses_image_is_never_taken_for_a_release(source, layout):
    for tag in ("whisper-9-1", "alpine", "alpine-3.20-1"):
        layout.write_manifest(Index(manifests=()).encode(), INDEX, tag)
    run_mirror(source, layout)
    assert [release.engine.tag for release in default_releases(layout)] == ["whisper-1.0-1"]
