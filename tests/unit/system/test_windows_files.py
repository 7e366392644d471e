"""Windows' way with files, on any system, under rules that stand in for Windows' own."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.strict_windows import strict_rules

from variantkit.archives.compression import ChunkReader
from variantkit.archives.extraction import ArchiveError, Entry, extract
from variantkit.system import files, windows_files
from variantkit.system.link_files import link_bytes, link_target
from variantkit.system.long_paths import with_prefix, without_prefix
from variantkit.system.machine import SYSTEM
from variantkit.system.windows_files import WindowsFiles

OF_WINDOWS = ("replace", "delete", "delete_if_empty", "delete_if_possible", "make_link", "read_link", "flush")


@pytest.fixture(autouse=True)
def _like_windows(monkeypatch):
    for name in (*OF_WINDOWS, "target", "has_symbolic_links"):
        monkeypatch.setattr(type(SYSTEM), name, getattr(WindowsFiles, name))
    monkeypatch.setattr(windows_files, "FOLDER_PATIENCE_SECONDS", 0.1)


def test_a_scanner_only_delays(tmp_path):
    with strict_rules(tmp_path, has_scanner=True) as rules:
        files.write_atomically(tmp_path / "a", b"a")
        files.switch_link(tmp_path / "current", "installs/1")
        assert files.through_link(tmp_path / "current") == tmp_path / "installs/1"
        for name in ("a", "current"):
            files.delete_file(tmp_path / name)
    assert rules.refusals >= 4
    assert list(tmp_path.iterdir()) == []


def test_the_wait_for_a_file_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(windows_files, "FILE_PATIENCE_SECONDS", 0.05)
    (held := tmp_path / "a").write_bytes(b"old")
    with strict_rules(tmp_path, running={held.stat().st_ino}), pytest.raises(PermissionError):
        files.write_atomically(held, b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_running_program_waits_in_the_trash(tmp_path):
    (program := tmp_path / "a.exe").touch()
    with strict_rules(tmp_path, running={program.stat().st_ino}):
        files.delete_file(program, tmp_path / "trash")
        files.remove_temporaries(tmp_path / "trash")
    assert [path.parent.name for path in tmp_path.rglob("*") if path.is_file()] == ["trash"]
    files.remove_temporaries(tmp_path / "trash")
    assert list((tmp_path / "trash").iterdir()) == []


def test_a_folder_in_use_is_moved_file_by_file_after_its_mark(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    (old / "lib").mkdir(parents=True)
    for name in ("lib/a.dll", "pending"):
        (old / name).touch()

    def is_marked(_path):
        assert new.exists() == (new / "pending").exists()

    with strict_rules(tmp_path, folders_are_in_use=True, before_change=is_marked) as rules:
        files.move_directory(old, new, first=["pending"])
    assert rules.refusals
    assert (new / "lib/a.dll").exists()


def test_a_link_is_read_back_until_a_byte_changes(tmp_path):
    @given(st.binary(max_size=40), st.text("aé /\\:", min_size=1), st.integers(0, 99))
    def check(launcher, target, place):
        content = bytearray(link_bytes(target, launcher))
        (tmp_path / "link").write_bytes(content)
        assert link_target(str(tmp_path / "link")) == target
        content[place % len(content)] ^= 1
        (tmp_path / "link").write_bytes(content)
        assert link_target(str(tmp_path / "link")) is None

    check()


@pytest.mark.parametrize(("start", "prefixed"), [("C:", "\\\\?\\C:"), ("\\\\pc\\share", "\\\\?\\UNC\\pc\\share")])
def test_only_a_long_path_gets_the_prefix(start, prefixed):
    assert with_prefix(f"{start}\\a") == f"{start}\\a"
    long = with_prefix(f"{start}/b/../a", room=250)
    assert long == with_prefix(long, room=250) == f"{prefixed}\\a"
    assert without_prefix(long) == f"{start}\\a"


def file(name):
    return Entry(name, "file", 0o644, 4, content=ChunkReader([b"data"]))


def link(name, target):
    return Entry(name, "symlink", 0, target=target)


def test_links_unpack_as_copies(tmp_path):
    chain = [link("lib/a", "b"), link("lib/b", "../alias/c"), link("alias", "lib"), file("lib/c")]
    with strict_rules(tmp_path):
        extract([*chain, link("loop", "loop"), link("lost", "nowhere")], tmp_path / "root", links=True)
    found = {path.name: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert found == dict.fromkeys("abc", b"data")


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ([file("nul.txt")], "for a device"),
        ([file("a/b"), file("A/c")], "does not tell"),
        ([link("a", "../b")], "leads outside"),
        ([link("a", "/etc/hosts")], "leads outside"),
        ([file("a"), link("b", "a"), link("c", "a")], "more bytes"),
    ],
)
def test_an_archive_is_refused_by_windows_rules(tmp_path, entries, said):
    with pytest.raises(ArchiveError, match=said):
        extract(entries, tmp_path / "root", links=True, max_bytes=8)
