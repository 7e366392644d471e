"""link, unlink and upgrade --dry-run."""

import errno
import shlex
import shutil
import sys

import pytest
from support.engines import VERSION
from support.tools import in_mount, run, snapshot, vk, vk_json

from variantkit import api
from variantkit.home.home import Home
from variantkit.manage import link
from variantkit.reporter import SILENT

FEWER = ("whisper-cli", "whisper-bench")
MORE = ("whisper-cli", "whisper-server", "whisper-quantize")


def names_in(directory):
    return {path.name for path in directory.iterdir()}


def test_links_follow_upgrades_and_rollbacks_and_go_with_remove(release, tmp_path, home):
    usual, env = tmp_path / ".local/bin", {"HOME": tmp_path}
    api.install("whisper", source=release.publish(programs=FEWER).ref)

    assert "is not on your PATH" in vk("link", "whisper", env=env).stderr
    assert names_in(usual) == set(FEWER)
    assert "usage" in run("whisper-cli", "--help", env={"PATH": usual}).text

    release.publish(revision=2, programs=MORE)
    api.upgrade("whisper")
    assert names_in(usual) == set(MORE)
    assert (usual / "whisper-cli").resolve().parents[1].name == f"2-{VERSION}-2"
    assert vk_json("gc")["left"] == []

    api.rollback("whisper")
    assert names_in(usual) == set(FEWER)

    assert api.remove("whisper").left == ()
    assert names_in(usual) == set()
    assert names_in(home / "engines") == set()


def test_another_program_is_never_replaced_or_removed(release, tmp_path):
    directory, earlier = tmp_path / "bin", tmp_path / "earlier"
    for folder in (directory, earlier):
        folder.mkdir()
    api.install("whisper", source=release.publish(programs=FEWER).ref)
    (directory / "whisper-bench").write_text("mine")
    (directory / "whisper-server").symlink_to("nowhere")
    shutil.copy(shutil.which("true"), earlier / "whisper-cli")
    before = snapshot(directory)

    said = vk("link", "whisper", "--dir", directory, env={"PATH": f"{earlier}:{directory}"}).stderr
    assert "whisper-bench is something else" in said
    assert f"{earlier}/whisper-cli comes earlier" in said
    release.publish(revision=2, programs=MORE)
    api.upgrade("whisper")
    (directory / "whisper-quantize").unlink()
    (directory / "whisper-quantize").symlink_to("mine")

    assert vk_json("unlink", "whisper") == {"unlinked": [str(directory / "whisper-cli")]}
    assert snapshot(directory) == before | {"whisper-quantize": (directory / "whisper-quantize").readlink()}


def test_a_copy_of_the_home_leaves_the_links_and_a_moved_one_takes_them_over(whisper_parts, tmp_path, home):
    directory, copy, moved = tmp_path / "bin", tmp_path / "copy", tmp_path / "moved"
    api.install("whisper", source=f"oci:{whisper_parts}")
    link.link("whisper", directory, Home(home), SILENT)
    before = snapshot(directory)
    assert "variantkit-selftest" in names_in(home / "engines/whisper/bin") - names_in(directory)

    shutil.copytree(home, copy, symlinks=True)
    with pytest.raises(api.VariantkitError, match="Nothing was linked"):
        link.link("whisper", directory, Home(copy), SILENT)
    api.remove("whisper", home=copy)
    assert snapshot(directory) == before

    home.rename(moved)
    assert link.link("whisper", directory, Home(moved), SILENT).taken == []
    assert (directory / "whisper-cli").resolve().is_relative_to(moved)


def test_a_dry_run_says_what_is_new_and_changes_nothing(release, repository, home, best_level):
    everything = dict(release.artifacts)
    release.keep("core", "x64").publish(programs=FEWER)
    vk("publish", "whisper", repository, "--from", release.ref, "--allow-partial")
    api.install("whisper", source=repository)
    assert api.check_upgrade("whisper") is None
    release.artifacts = everything
    release.publish(revision=2, programs=MORE)
    vk("publish", "whisper", repository, "--from", release.ref, "--allow-partial")
    vk("yank", f"whisper@{VERSION}-1", repository, "--reason", "it mumbles")
    before = snapshot(home)

    said = " ".join(vk("upgrade", "--dry-run").stdout.split())

    assert said.startswith(f"whisper {VERSION}-1 would become {VERSION}-2 yanked {VERSION}-1: it mumbles")
    assert f"new parts {best_level} new programs whisper-server, whisper-quantize" in said
    assert f"dropped programs whisper-bench download {best_level} (" in said
    (plan,) = vk_json("upgrade", "whisper", "--dry-run")
    assert not plan["up_to_date"]
    assert plan["cost"]["download_bytes"] == api.check_upgrade("whisper").download_bytes > 0
    assert snapshot(home) == before


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("full", ["home", "links"])
def test_on_a_full_disk_link_leaves_nothing(home, tmp_path, full):
    (disk := tmp_path / "disk").mkdir()
    # The second has room for the directories and one link.
    mount, used_home, directory = {
        "home": (f"size=40m none {disk} && cp -a {home} {disk} && ! cat /dev/zero > {disk}/zero", disk / "home", ""),
        "links": (f"nr_inodes=4 none {disk}", home, "disk"),
    }[full]
    link = shlex.join([sys.executable, "-m", "variantkit", "link", "whisper", "--dir", f"./{directory}/new/bin"])
    script = f"find . | sort; echo; ! {link} && find . | sort"

    done = in_mount(f"mount -t tmpfs -o {mount}", "sh", "-c", script, env={"VARIANTKIT_HOME": used_home}, cwd=tmp_path)

    before, after = done.stdout.split("\n\n")
    assert after.split() == before.split()
    assert "error:" in done.stderr


def test_links_that_a_switch_cannot_record_are_not_made(release, tmp_path, home, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    api.install("whisper", source=release.publish(programs=FEWER).ref)
    link.link("whisper", tmp_path / "bin", Home(home), SILENT)
    release.publish(revision=2, programs=MORE)
    monkeypatch.setattr("variantkit.home.links.write_checksummed", full_disk)

    api.upgrade("whisper")
    api.remove("whisper")

    assert names_in(tmp_path / "bin") == set()
