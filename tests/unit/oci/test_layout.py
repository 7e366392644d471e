"""A layout's index.json: when it is parsed, and how large it may be."""

import pytest
from support.small_releases import put_release, releases_in

from variantkit.errors import InputError
from variantkit.oci import layout_index
from variantkit.oci.layout import Layout
from variantkit.oci.layout_index import MAX_INDEX_BYTES, LayoutIndex
from variantkit.oci.repository import TaggedManifest
from variantkit.oci.spec import MANIFEST, MAX_DOCUMENT_BYTES, MAX_TAGS
from variantkit.repo.index import find_release


def test_an_index_is_parsed_once_until_someone_changes_it(tmp_path, monkeypatch):
    put_release(Layout(tmp_path))
    parsed, decode = [], LayoutIndex.decode
    monkeypatch.setattr(LayoutIndex, "decode", lambda *arguments: parsed.append(1) or decode(*arguments))
    layout = Layout(tmp_path)
    put_release(layout, "2")
    assert (releases_in(layout), len(parsed)) == (["1.0-1", "2-1"], 1)
    put_release(Layout(tmp_path), "3")
    assert find_release(layout, "whisper").engine.version == "3"


@pytest.mark.many_files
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
