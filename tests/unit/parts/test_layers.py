"""A part is packed only if readers can take it."""

from pathlib import Path

import pytest
from support.small_releases import MemoryRegistry, part_named

from variantkit.errors import InputError
from variantkit.model.release.part import MAX_FILES, FileRecord
from variantkit.oci.spec import MANIFEST, MAX_DOCUMENT_BYTES, Descriptor, compact_json
from variantkit.parts import layers
from variantkit.parts.layers import QUICKEST, pack_part
from variantkit.repo.artifacts import MAX_CONFIG_BYTES, read_part

BLOB = Descriptor.of(b"", MANIFEST)
FILE = Path(__file__)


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
