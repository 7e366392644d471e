"""Only what variantkit made is deleted, and pinned bytes stay pinned."""

import os
import shutil
from pathlib import Path

import pytest
from support.tools import KEPT, run, vk, vk_json

from variantkit import api
from variantkit.reporter import Reporter
from variantkit.system.files import locked

pytestmark = pytest.mark.long

NOTES = ("notes.txt", ".notes.tmp", ".tmp-my_notes", ".notes.202612291200.tmp")


def install(release, *extra, **options):
    return vk("install", "whisper", "--from", release.ref, *extra, **options)


def plant(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return set(paths)


def files_in(root):
    return {Path(directory, name) for directory, _, names in os.walk(root) for name in names}


def plant_everywhere(root):
    return plant(*[Path(directory, name) for directory, _, _ in os.walk(root) for name in NOTES])


def test_a_home_that_was_the_users_folder_keeps_its_files(release, home):
    mine = plant(
        home / "tmp/notes.txt",
        home / "store/notes.txt",
        home / "store" / ("a" * 64) / "lib/notes.txt",
        home / "engines/diesel/notes.txt",
        home / "engines/diesel/current/notes.txt",
        home / "engines/diesel/installs/1-2026-12/notes.txt",
    )

    install(release)
    left = vk("gc", "--cache").stdout

    assert mine <= files_in(home)
    for name in ("tmp/notes.txt", "store/notes.txt", "engines/diesel/notes.txt"):
        assert f"Left {home / name}, as it is or holds a file" in left
    assert [each["engine"] for each in vk_json("list")["installed"]] == ["whisper"]
    vk("remove", "diesel", status=2)


@pytest.mark.parametrize("records", ["whole", "damaged"])
def test_a_file_in_every_directory_outlives_every_command(release, home, records):
    install(release, "--cpu", "sse42")
    mine = plant_everywhere(home)
    for revision in (2, 3):
        install(release.publish(revision=revision))
    mine |= plant_everywhere(home)
    (home / "engines/whisper/current/lib/whisper-cli").unlink()
    vk("verify", "whisper", "--repair")
    for record in home.glob("engines/whisper/installs/*/install.json") if records == "damaged" else ():
        record.write_text("{")

    vk("gc")
    removed = vk_json("remove", "whisper")

    assert files_in(home) == mine | {home / "lock"}
    assert str(home / "engines/whisper/notes.txt") in removed["left"]
    assert vk_json("list")["installed"] == []
    assert vk_json("install", "whisper", "--from", release.ref)["live"]


def test_what_is_in_the_way_of_a_link_is_moved_aside(release, home, launcher):
    plant(launcher, launcher.with_name("bin") / "tool")

    assert "is now" in install(release).stderr

    assert launcher.with_name("run.sh.kept-1").read_text() == "mine"
    assert (home / "engines/whisper/bin.kept-1/tool").read_text() == "mine"
    vk("verify", "whisper")


@pytest.mark.usefixtures("installed")
def test_a_copy_that_followed_links_is_upgraded_and_removed_around_a_model(release, home, tmp_path):
    copy = shutil.copytree(home, tmp_path / "copy", copy_function=shutil.copy)
    env = {"VARIANTKIT_HOME": copy}
    plant(copy / "engines/whisper/current/model.bin")

    install(release.publish(revision=2), env=env)
    vk("rollback", "whisper", env=env)
    vk("remove", "whisper", env=env)

    assert files_in(copy) == {copy / "lock", copy / "engines/whisper/current.kept-1/model.bin"}


@pytest.mark.usefixtures("installed")
def test_a_launcher_that_the_user_edited_is_kept(release, home, launcher):
    edited = launcher.read_text().replace("set -f", "set -f; ulimit -c 0")
    launcher.unlink()  # as `sed -i` does
    copy = (home / "engines/whisper/current/bin").resolve() / "my-whisper"
    for path in (launcher, copy):
        path.write_text(edited)

    api.install("whisper", source=release.publish(revision=2).ref)
    (copy.parents[1] / "install.json").write_text("{")
    api.remove("whisper")

    assert {path: path.read_text() for path in files_in(home / "engines")} == dict.fromkeys(
        (launcher.with_name("run.sh.kept-1"), copy), edited
    )


def test_gc_in_the_middle_of_an_export_leaves_the_cache(whisper_parts, tmp_path):
    reports = []

    class Collecting(Reporter):
        def task(self, label, unit="steps"):
            if label.startswith("Writing"):
                reports.append(vk("gc", "--cache").stdout)
            return super().task(label, unit)

    out = tmp_path / "out"
    api.export("whisper", format="dir", out=out, source=f"oci:{whisper_parts}", reporter=Collecting())

    assert "usage" in run(out / "run.sh", "--help").text
    assert ["Kept the cache, which another variantkit is using" in each for each in reports] == [True]
    assert vk_json("gc", "--cache")["cache_in_use"] is False


def test_the_cache_loses_only_what_variantkit_put_there(whisper_parts, tmp_path):
    cache = tmp_path / "cache"
    made = [f"blobs/{'0' * 64}", f"builds/whisper-{'1' * 12}", f"sources/{'2' * 32}", f"toolchains/{'3' * 12}"]
    for name in made:
        with locked(cache / f"{name}.lock"):
            plant(cache / name if name.startswith("blobs") else cache / name / "file")
    (cache / "logs").mkdir()
    shutil.copy(next(KEPT.glob("cache/logs/whisper-core-*.log")), cache / "logs")
    vk("mirror", f"oci:{whisper_parts}", f"oci:{cache / 'parts'}")
    folders = ("blobs", "builds", "logs", "parts", "parts/blobs/sha256", "sources", "tmp", "toolchains")
    mine = plant(*(cache / folder / "notes.txt" for folder in folders), cache / "blobs" / ("f" * 64))
    mine |= plant(cache / "logs/my-server-20261229.log")

    with locked(cache / f"{made[1]}.lock"):
        vk("gc", "--cache")
        assert (cache / made[1] / "file").exists()
    freed = vk_json("gc", "--cache")

    assert files_in(cache) == mine
    assert all(any(path.is_relative_to(left) for left in freed["left"]) for path in mine)


def test_a_lock_file_keeps_its_comments_and_its_link(release, tmp_path):
    (tmp_path / "real.lock").write_text("# reviewed\nformat = 1\n[engines]\n")
    (tmp_path / "engines.lock").symlink_to("real.lock")

    install(release, "--write-lock", tmp_path / "engines.lock")

    assert (tmp_path / "real.lock").read_text().startswith("# reviewed\n")
    assert vk_json("install", "whisper", "--locked", tmp_path / "real.lock")["changed"] is False


def test_repair_and_tune_refuse_other_bytes_under_the_same_version(release, home, tmp_path):
    install(release, "--write-lock", tmp_path / "engines.lock")
    pinned = vk_json("install", "whisper", "--locked", tmp_path / "engines.lock")
    artifacts = dict(release.artifacts)
    release.keep("core", "x64")
    (home / "engines/whisper/current/lib/whisper-cli").write_text("damaged")

    for command in (["verify", "whisper", "--repair"], ["tune", "whisper"]):
        assert f"the install was made from {pinned['digest']}" in vk(*command, status=4).stderr

    release.artifacts = artifacts
    release.publish()
    repaired = vk_json("verify", "whisper", "--repair")
    assert (repaired["digest"], repaired["parts"]) == (pinned["digest"], pinned["parts"])
