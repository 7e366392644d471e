import io
import os
import struct
import tarfile
import tempfile
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tools import needs_symbolic_links, not_on_windows

from variantkit.archives.extraction import ArchiveError, extract, tar_entries, write_tar
from variantkit.archives.unzip import zip_entries


def member(name, kind=tarfile.REGTYPE, target="", mode=0o644, size=0):
    made = tarfile.TarInfo(name)
    made.type, made.linkname, made.mode, made.size = kind, target, mode, size
    return made


def link(name, target):
    return member(name, tarfile.SYMTYPE, target)


def tar(*members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for each in members:
            archive.addfile(each, io.BytesIO(b"x" * each.size))
    return buffer.getvalue()


def unpack(content, parent, **limits):
    (parent / "root").mkdir()
    extract(tar_entries(io.BytesIO(content)), parent / "root", **limits)
    return parent / "root"


@pytest.mark.parametrize(
    ("members", "limits", "message"),
    [
        ([member("../out")], {}, "leads outside"),
        ([member("/out")], {}, "leads outside"),
        ([link("a", "..")], {"links": True}, "leads outside"),
        ([link("a/.", "..")], {"links": True}, "leads outside"),
        ([link("a", "/etc")], {"links": True}, "leads outside"),
        pytest.param([link("a", "."), link("a/b", "..")], {"links": True}, "leads outside", marks=needs_symbolic_links),
        ([link("a", ".."), member("a/out")], {"links": True}, "leads outside"),
        ([link("a", ".."), link("a/out", "x")], {"links": True}, "leads outside"),
        ([link("a", "b"), member("a/file")], {"links": True}, "conflict"),
        ([member("a", tarfile.LNKTYPE, "../x")], {"links": True}, "leads outside"),
        ([link("a", "b")], {}, "link or a device"),
        ([member("a", tarfile.CHRTYPE)], {"links": True}, "link or a device"),
        ([member("a", mode=0o4755)], {}, "setuid"),
        ([member("a"), member("a")], {}, "conflict"),
        ([member("a", size=6), member("b", size=6)], {"max_bytes": 10}, "more bytes"),
        ([member("a"), member("b")], {"max_entries": 1}, "more entries"),
        ([member("a" * (2 << 20))], {}, "header is larger"),
    ],
)
def test_refusals(tmp_path, members, limits, message):
    with pytest.raises(ArchiveError, match=message):
        unpack(tar(*members), tmp_path, **limits)
    assert os.listdir(tmp_path) == ["root"]  # noqa: PTH208


@needs_symbolic_links
def test_a_link_cannot_climb_out_through_another(tmp_path):
    root = unpack(tar(link("b", "a/.."), link("a", ".")), tmp_path, links=True)
    assert (root / "b").resolve() == root.resolve()


def test_a_zip_goes_through_the_same_checks(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../out", "x")
    with pytest.raises(ArchiveError, match="leads outside"):
        extract(zip_entries(tmp_path / "a.zip"), tmp_path / "root")


def zip_of(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, "")
    return path


def test_backslashes_part_the_names_in_a_zip(tmp_path):
    extract(zip_entries(zip_of(tmp_path / "a.zip", "lib\\", "lib\\cpu\\a.so", "lib/b.so")), tmp_path / "root")
    found = {path.relative_to(tmp_path / "root").as_posix(): path.is_dir() for path in tmp_path.glob("root/**/*")}
    assert found == {"lib": True, "lib/cpu": True, "lib/cpu/a.so": False, "lib/b.so": False}


@pytest.mark.parametrize("name", ["..\\a", "lib\\..\\..\\a", "lib/..\\../a", "C:\\a", "c:/a", "ROOTED"])
def test_a_backslash_is_no_way_out(tmp_path, name):
    name = name.replace("ROOTED", str(tmp_path / "a").replace("/", "\\"))
    with pytest.raises(ArchiveError, match="leads outside"):
        extract(zip_entries(zip_of(tmp_path / "a.zip", name)), tmp_path / "root")
    assert list(tmp_path.iterdir()) == [tmp_path / "a.zip"]


METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
CONTENT = bytes(range(256)) * 8


def zipped(method, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        archive.writestr("file", content)
    return bytearray(buffer.getvalue())


def unzip(content, parent):
    (parent / "a.whl").write_bytes(content)
    (parent / "root").mkdir()
    extract(zip_entries(parent / "a.whl"), parent / "root")
    return [path.read_bytes() for path in (parent / "root").iterdir()]


@pytest.mark.parametrize("method", METHODS)
def test_each_compression_is_read(tmp_path, method):
    assert unzip(zipped(method, CONTENT), tmp_path) == [CONTENT]


def test_a_python_that_cannot_limit_a_method_refuses_it(tmp_path, monkeypatch):
    monkeypatch.setattr("variantkit.archives.unzip._LIMITS_EVERY_METHOD", False)
    with pytest.raises(ArchiveError, match="newer Python"):
        unzip(zipped(zipfile.ZIP_LZMA, CONTENT), tmp_path)


@given(st.sampled_from(METHODS), st.integers(0, 999), st.integers(1, 255))
def test_a_damaged_zip_is_refused_or_gives_the_same_bytes(method, place, flip):
    content = zipped(method, CONTENT)
    content[place % len(content)] ^= flip
    with tempfile.TemporaryDirectory() as scratch, suppress(ArchiveError):
        assert unzip(content, Path(scratch)) in ([CONTENT], [])


@pytest.mark.parametrize(("stated", "message"), [(80 << 20, "times its size"), (10, "damaged"), (0, "damaged")])
def test_a_zip_bomb_is_refused_in_little_memory_whatever_size_it_states(tmp_path, stated, message):
    bomb = zipped(zipfile.ZIP_BZIP2, bytes(80 << 20))
    struct.pack_into("<I", bomb, bomb.rindex(b"PK\1\2") + 24, stated)
    tracemalloc.start()
    with pytest.raises(ArchiveError, match=message):
        unzip(bomb, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20


def test_a_source_may_hold_inner_links(tmp_path):
    root = unpack(
        tar(link("d/l", "../f"), member("f", size=2), member("h", tarfile.LNKTYPE, "f")), tmp_path, links=True
    )
    assert (root / "d/l").read_text() == (root / "h").read_text() == "xx"


@not_on_windows(reason="its files have no modes")
def test_the_same_files_make_the_same_tar(tmp_path):
    def packed(mode, time, order):
        for name in "ab":
            (tmp_path / name).write_text(name)
            (tmp_path / name).chmod(mode)
            os.utime(tmp_path / name, (time, time))
        write_tar([(tmp_path / name, name) for name in order], buffer := io.BytesIO())
        return buffer.getvalue()

    assert packed(0o700, 1, "ab") == packed(0o775, 99999, "ba") != packed(0o644, 1, "ab")


PATHS = st.lists(st.sampled_from(["a", "b", ".", ".."]), min_size=1, max_size=3).map("/".join)
MEMBERS = st.builds(
    member, PATHS, st.sampled_from([tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE]), PATHS
)


@given(st.lists(MEMBERS, max_size=4), st.integers(0, 4000))
def test_nothing_ever_lands_or_points_outside(members, length):
    with tempfile.TemporaryDirectory() as scratch:
        with suppress(ArchiveError):
            root = unpack(tar(*members)[:length], Path(scratch), links=True)
            assert all(Path(os.path.realpath(path)).is_relative_to(root.resolve()) for path in root.rglob("*"))
        assert [path.name for path in Path(scratch).iterdir()] == ["root"]
