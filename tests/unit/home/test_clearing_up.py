"""What counts as a leftover, and who may clear the cache when."""

import threading

import pytest

from variantkit.cli.app import app
from variantkit.config.cache_lock import cache_alone, using_cache
from variantkit.config.settings import cache_directory
from variantkit.home.home import Home
from variantkit.manage.cache_cleanup import clear_cache
from variantkit.reporter import SILENT, Reporter
from variantkit.system.files import is_temporary, locked, remove_temporaries, replacing, scratch_directory


def cached(name):
    path = cache_directory() / name
    with locked(path.with_suffix(".lock")):
        path.touch()
    return path


@pytest.mark.parametrize("name", [".tmp-my_notes", ".backup.202612291200.tmp", ".scratch.tmp"])
@pytest.mark.parametrize("folder", ["", "tmp", "engines/whisper"])
def test_a_users_hidden_folder_is_no_leftover(home, folder, name):
    notes = home / folder / name / "notes.txt"
    notes.parent.mkdir(parents=True)
    notes.touch()
    with Home(home).changing(SILENT):
        assert notes.exists()


def test_leftovers_go_and_a_live_scratch_directory_stays(tmp_path):
    with replacing(tmp_path / "any name") as temporary:
        temporary.touch()
        assert is_temporary(temporary)
    with scratch_directory(tmp_path) as killed:
        pass
    for directory in (killed, tmp_path / ".scratch.0123456789ab.tmp"):
        directory.mkdir()

    with scratch_directory(tmp_path) as live:
        remove_temporaries(tmp_path)
        assert set(tmp_path.iterdir()) == {live, tmp_path / "any name"}


def test_a_users_folder_named_parts_is_no_layout():
    index = cache_directory() / "parts/index.json"
    with locked(index.with_name(".lock")):
        index.touch()
    assert index in clear_cache(everything=True).left
    assert index.exists()


@pytest.mark.parametrize("everything", [False, True])
def test_the_cache_stays_until_its_last_user_has_ended(everything):
    blob = cached(f"blobs/{'0' * 64}")
    with using_cache(SILENT):
        with using_cache(SILENT):
            pass
        assert clear_cache(everything=everything).is_busy
        assert blob.exists()
    assert not clear_cache(everything=everything).is_busy
    assert not blob.exists()


def test_a_command_holds_the_cache(monkeypatch):
    seen = []
    monkeypatch.setattr("variantkit.cli.commands.list.show_json", lambda _: seen.append(clear_cache(everything=True)))
    app(["list", "--from", "source", "--json"], standalone_mode=False)
    assert [each.is_busy for each in seen] == [True]


def test_a_command_waits_for_gc():
    is_waiting, has_started = threading.Event(), threading.Event()

    class Watching(Reporter):
        def note(self, _message):
            is_waiting.set()

    def command():
        with using_cache(Watching()):
            has_started.set()

    thread = threading.Thread(target=command)
    with cache_alone():
        thread.start()
        assert is_waiting.wait(60)
        assert not has_started.is_set()
    thread.join()
    assert has_started.is_set()


def test_a_command_that_writes_nothing_makes_no_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VARIANTKIT_CACHE", str(tmp_path / "new/cache"))
    with using_cache(SILENT):
        pass
    assert list(tmp_path.iterdir()) == []
