"""A damaged package of any form is read or refused, and never crashes the reader."""

import bz2
import io
import lzma
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from support import images

from variantkit.archives.packages import unpack
from variantkit.errors import InputError

TAR = images.tar_of({"usr": None, "usr/lib/a.so.1": bytes(range(256)), "usr/lib/a.so": images.Link("a.so.1")})


def deb(data):
    members = {b"debian-binary": b"2.0\n", b"control.tar": b"odd", b"data.tar.xz": data}
    entries = (
        b"%-48s%-10d`\n%s%s" % (name, len(each), each, b"\n" * (len(each) % 2)) for name, each in members.items()
    )
    return b"!<arch>\n" + b"".join(entries)


def conda(data):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as package:
        package.writestr(zipfile.ZipInfo("pkg-a-1-0.tar.zst"), data)
    return stream.getvalue()


COMPRESSED = [compress(TAR) for compress in (*images.COMPRESS.values(), bz2.compress, lzma.compress)]
PACKAGES = st.sampled_from([*COMPRESSED, deb(lzma.compress(TAR)), conda(images.COMPRESS["zstd"](TAR))])


def unpacked(content):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "package").write_bytes(content)
        unpack(Path(scratch, "package"), Path(scratch, "tree"))
        return {path.name: path.read_bytes() for path in Path(scratch, "tree").rglob("*") if path.is_file()}


@given(PACKAGES)
def test_every_form_gives_the_same_files(package):
    assert unpacked(package) == dict.fromkeys(("a.so", "a.so.1"), bytes(range(256)))


def test_a_zstd_stream_may_have_several_frames_and_skippable_ones():
    skippable = b"\x50\x2a\x4d\x18\x02\0\0\0ok"
    assert unpacked(zstandard.compress(TAR[:700]) + skippable + zstandard.compress(TAR[700:])) == unpacked(TAR)


def test_a_zstd_window_over_128_mib_is_refused():
    parameters = zstandard.ZstdCompressionParameters(window_log=28)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    with pytest.raises(InputError, match="too much memory"):
        unpacked(stream.compress(TAR) + stream.flush())


@given(PACKAGES, st.integers(0, 2000), st.binary(max_size=4), st.booleans())
def test_damage_is_bad_input(package, place, noise, is_cut):
    place %= len(package)
    with suppress(InputError):
        unpacked(package[:place] + noise + (b"" if is_cut else package[place + len(noise) :]))
