"""A layer is a tar file in zstd, and nothing else."""

import gzip
import io
import lzma
import tarfile

import pytest
import zstandard

from variantkit.archives.extraction import ArchiveError
from variantkit.home.store import _unpack
from variantkit.model.base import digest_of
from variantkit.model.release.part import FileRecord

CONTENT = bytes(range(256)) * 40
FILES = [FileRecord(path="lib/a", size=len(CONTENT), digest=digest_of(CONTENT))]


def tar():
    stream, member = io.BytesIO(), tarfile.TarInfo("lib/a")
    member.size = len(CONTENT)
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(member, io.BytesIO(CONTENT))
    return stream.getvalue()


def with_huge_window(content):
    parameters = zstandard.ZstdCompressionParameters(window_log=28)
    compressor = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    return compressor.compress(content) + compressor.flush()


def test_several_frames_in_small_chunks_unpack(tmp_path):
    layer = zstandard.compress(tar()[:1000]) + zstandard.compress(tar()[1000:])
    _unpack((layer[start : start + 3] for start in range(0, len(layer), 3)), FILES, tmp_path)
    assert (tmp_path / "lib/a").read_bytes() == CONTENT


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, lzma.compress, with_huge_window, lambda content: zstandard.compress(content)[:-20]]
)
def test_anything_else_is_refused(tmp_path, pack):
    with pytest.raises(ArchiveError, match="does not decompress"):
        _unpack(iter([pack(tar())]), FILES, tmp_path)
