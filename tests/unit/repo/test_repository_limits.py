"""The stated limits hold for readers, bind writers, and cost work in proportion."""

import sys
from pathlib import Path

import pytest
from support.hosts import HASWELL, host
from support.small_releases import PROJECT, MemoryRegistry, engine_of, part_named, put_release, releases_in

from variantkit.errors import InputError
from variantkit.model.base import key_of
from variantkit.model.install.preferences import Preferences
from variantkit.model.install.settings import Settings
from variantkit.model.release.part import MAX_FILES, FileRecord, with_runtimes
from variantkit.oci import layout_index
from variantkit.oci.layout import Layout
from variantkit.oci.layout_index import MAX_INDEX_BYTES, LayoutIndex
from variantkit.oci.repository import TaggedManifest
from variantkit.oci.spec import INDEX, MANIFEST, MAX_DOCUMENT_BYTES, MAX_ENTRIES, MAX_TAGS, Descriptor, compact_json
from variantkit.parts import layers
from variantkit.parts.layers import QUICKEST, pack_part
from variantkit.repo.access import open_source
from variantkit.repo.artifacts import MAX_CONFIG_BYTES, Artifact, read_part
from variantkit.repo.index import Release, find_release
from variantkit.repo.lookup import default_releases, engines_in
from variantkit.select import Selector

BLOB = Descriptor.of(b"", MANIFEST)
FILE = Path(__file__)


def lines_run(work):
    lines = 0

    def trace(*_):
        nonlocal lines
        lines += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return lines


def assert_linear(prepare):
    """Four times the input is about four times the work, and not sixteen."""
    small, large = (lines_run(prepare(size)) for size in (100, 400))
    assert large < 5 * small


def test_listing_is_linear_in_engines_and_tags(tmp_path):
    def prepare(size):
        manifests = []
        for engine in (engine_of("1rc1", f"engine{number}") for number in range(size)):
            content = Release.assemble(engine, ()).content
            tags = (engine.name, engine.tag, f"part-{key_of(engine.name)}")
            manifests += [TaggedManifest(content, INDEX, tag) for tag in tags]
        Layout(tmp_path / str(size)).write_manifests(manifests)
        layout = Layout(tmp_path / str(size))
        assert len(default_releases(layout)) == size
        return lambda: (engines_in(layout), default_releases(layout))

    assert_linear(prepare)


def test_an_index_is_parsed_once_until_someone_changes_it(tmp_path, monkeypatch):
    put_release(Layout(tmp_path))
    parsed, decode = [], LayoutIndex.decode
    monkeypatch.setattr(LayoutIndex, "decode", lambda *arguments: parsed.append(1) or decode(*arguments))
    layout = Layout(tmp_path)
    put_release(layout, "2")
    assert (releases_in(layout), len(parsed)) == (["1.0-1", "2-1"], 1)
    put_release(Layout(tmp_path), "3")
    assert find_release(layout, "whisper").engine.version == "3"


def test_selecting_is_linear_in_parts():
    def prepare(size):
        chain = [part_named(f"r{number}", kind="runtime", uses=[key_of(f"r{number + 1}")]) for number in range(size)]
        levels = [part_named(f"level{number}", uses=[key_of("r0")]) for number in range(size)]
        parts = [part_named("core"), part_named("x64"), *levels, *chain]
        selector = Selector("whisper", host(HASWELL), parts, PROJECT.variants, Preferences())
        return lambda: (selector.select(), with_runtimes(levels, parts))

    assert_linear(prepare)


def test_a_layouts_index_may_be_far_larger_than_a_manifest(tmp_path):
    tags = [f"{number:0128}" for number in range(16_000)]
    Layout(tmp_path).write_manifests([TaggedManifest(b"{}", MANIFEST, tag) for tag in tags])
    size = (tmp_path / "index.json").stat().st_size
    assert Layout(tmp_path).tags() == tags
    assert MAX_DOCUMENT_BYTES < size < MAX_INDEX_BYTES * len(tags) / MAX_TAGS


@pytest.mark.parametrize(("limit", "value"), [("MAX_TAGS", 1), ("MAX_INDEX_BYTES", 400)])
def test_a_layout_is_not_written_beyond_what_can_be_read(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(layout_index, limit, value)
    layout = Layout(tmp_path)
    layout.write_manifest(b"{}", MANIFEST, "one")
    with pytest.raises(InputError):
        layout.write_manifest(b"{ }", MANIFEST, "two")
    assert layout.tags() == ["one"]
    assert len(list(tmp_path.glob("blobs/*/*"))) == 1


def test_a_config_may_be_far_larger_than_a_manifest():
    repository = MemoryRegistry()
    artifact = pack_part(part_named("core"), {"lib/a": FILE}, {"a": "b" * MAX_DOCUMENT_BYTES}, repository, QUICKEST)
    assert read_part(repository, artifact)[1].part == artifact.part
    assert len(compact_json(FileRecord(path="a" * 500, size=10**10, digest=BLOB.digest))) * MAX_FILES < MAX_CONFIG_BYTES


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_ENTRIES", "MAX_CONFIG_BYTES", "MAX_DOCUMENT_BYTES"])
def test_a_part_beyond_a_limit_is_refused_before_anything_is_written(monkeypatch, limit):
    monkeypatch.setattr(layers, limit, 0)
    repository = MemoryRegistry()
    with pytest.raises(InputError, match="`install` reads at most"):
        pack_part(part_named("core"), {"lib/a": FILE}, {}, repository, QUICKEST)
    assert not repository.blobs


@pytest.mark.parametrize("name", ["lib/a\nb", "lib/\udcff"])
def test_a_file_name_that_cannot_be_read_back_is_refused(name):
    with pytest.raises(InputError, match="cannot hold a file named"):
        pack_part(part_named("core"), {name: FILE}, {}, MemoryRegistry(), QUICKEST)


def test_an_index_is_not_written_beyond_what_can_be_read():
    small = Artifact(part_named("core"), BLOB)
    large = Artifact(part_named("core", uses=["0" * 32] * 1000), BLOB)
    assert len(Release.assemble(engine_of(), [small] * MAX_ENTRIES).parts) == MAX_ENTRIES
    for artifacts in ([small] * (MAX_ENTRIES + 1), [large] * 200):
        with pytest.raises(InputError, match="an index may have"):
            Release.assemble(engine_of(), artifacts)


@pytest.mark.parametrize("reference", ["oci:~no-such-user/x", "oci:a\0b"])
def test_a_directory_that_cannot_be_named_is_bad_input(reference):
    with pytest.raises(InputError):
        open_source(reference, Settings())
