"""Damaged homes, full disks and unfit file systems: each command repairs, or names the file and a way out."""

import json
import os
import shutil
import sys

import pytest
from support.engines import VERSION
from support.hosts import SSE42, host_file
from support.tools import compile_c, in_mount, nightly, run, vk, vk_json
from typer.testing import CliRunner

from variantkit.cli.app import app
from variantkit.errors import VariantkitError, explaining_os_errors
from variantkit.home.home import Home

pytestmark = pytest.mark.long

VARIANTKIT = [sys.executable, "-m", "variantkit"]
ENGINE = "engines/whisper"


@pytest.fixture
def two_installs(release, home):
    for revision in (1, 2):
        vk("install", "whisper", "--from", release.keep("core", "x64").publish(revision=revision).ref)
    Home(home).remember("somewhere whisper", f"{VERSION}-2")
    return home / ENGINE / f"installs/1-{VERSION}-1", home / ENGINE / f"installs/2-{VERSION}-2"


def in_process(*arguments):
    """The error, if any, and all that was said. Starting Python for each of hundreds of commands is too slow."""
    try:
        with explaining_os_errors():
            done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    except VariantkitError as error:
        return error, f"{error.message} {error.hint}"
    assert done.exit_code == 0, done.output
    return None, done.output


def change_a_digit(path):
    content = bytearray(path.read_bytes() or b"0")
    place = max(0, content.rfind(b"1", 0, len(content) // 2))
    content[place] ^= 2
    path.write_bytes(content)


def replace_link(path):
    path.unlink()
    path.symlink_to("nowhere")


def stored_files(home):
    """One of each kind: all but the other programs, libraries and licences."""
    installs = [f"{ENGINE}/installs/{name}" for name in (f"1-{VERSION}-1", f"2-{VERSION}-2")]
    names = ("install.json", "run.sh", "bin/whisper-cli", "lib/variantkit.conf", "lib/libggml-cpu-x64.so")
    layer = next(home.glob("store/*/lib/whisper-cli")).relative_to(home)
    links = [f"{ENGINE}/{name}" for name in ("current", "run.sh", "bin")]
    return ["lock", "seen.json", str(layer), *links, *(f"{install}/{name}" for install in installs for name in names)]


DAMAGE = {
    "deleted": os.unlink,
    "cut short": lambda path: replace_link(path) if path.is_symlink() else os.truncate(path, path.stat().st_size // 2),
    "changed": lambda path: (path.unlink(), path.write_text("junk")) if path.is_symlink() else change_a_digit(path),
}


@pytest.mark.usefixtures("two_installs")
@pytest.mark.parametrize("damage", ["deleted", *nightly(*sorted(DAMAGE.keys() - {"deleted"}))])
def test_every_stored_file_may_be_damaged(release, home, launcher, tmp_path, damage):
    sound = home.rename(tmp_path / "sound")
    for name in stored_files(sound):
        shutil.rmtree(home, ignore_errors=True)
        run("cp", "-a", sound, home)
        DAMAGE[damage](home / name)

        for command in (["list"], ["gc"], ["verify", "whisper"], ["verify", "whisper", "--repair"]):
            error, said = in_process(*command)
            assert not error or (name.rpartition("/")[2] in error.message and "variantkit " in error.hint), (name, said)
        assert len(list(home.glob(f"{ENGINE}/installs/*/lib/whisper-cli"))) >= 2, name
        if error:
            assert name.endswith((f"2-{VERSION}-2/install.json", "current")), (name, said)
            assert in_process("rollback", "whisper")[0] is None, name
        assert "usage" in run(launcher, "--help").text, name

        assert in_process("install", "whisper", "--from", release.ref)[0] is None, name
        assert in_process("remove", "whisper")[0] is None, name
        assert not list(home.rglob("whisper-cli")), name


def edit_record(install, edit, *, keep_checksum):
    fields = json.loads((install / "install.json").read_text())
    edit(fields)
    if not keep_checksum:
        del fields["checksum"]
    (install / "install.json").write_text(json.dumps(fields))


@pytest.mark.parametrize("keep_checksum", [True, False], ids=["checksum", "none, as release 0.1 wrote it"])
@pytest.mark.parametrize(
    "edit",
    [
        lambda fields: fields.update(id=f"7-{VERSION}-2"),
        lambda fields: fields["launch"].update(cpus=["0" * 32]),
        lambda fields: fields["launch"].update(cpus=[]),
        lambda fields: fields["engine"].update(name="whispes"),
    ],
    ids=["id", "key", "no level", "name"],
)
def test_a_record_that_still_parses_is_seen_to_be_damaged(two_installs, edit, keep_checksum):
    earlier, live = two_installs
    edit_record(live, edit, keep_checksum=keep_checksum)

    assert vk_json("gc")["installs"] == []
    assert f"{live}/install.json is damaged" in vk("list").stderr
    assert "install.json is damaged" in vk("doctor").stdout
    assert "variantkit rollback whisper" in vk("upgrade", status=4).stderr
    assert vk_json("rollback", "whisper")["id"] == earlier.name


def test_a_wrong_previous_does_not_cost_the_earlier_install(two_installs):
    earlier, live = two_installs
    edit_record(live, lambda fields: fields.update(previous=f"7-{VERSION}-1"), keep_checksum=False)
    assert vk_json("gc")["installs"] == []
    assert vk_json("rollback", "whisper")["id"] == earlier.name


@pytest.mark.parametrize("name", ["run.sh", "bin", "current"])
def test_repair_mends_a_link_with_no_source_at_hand(release, home, name):
    vk("install", "whisper", "--from", release.ref)
    shutil.rmtree(release.layout.root)
    (home / ENGINE / name).unlink()

    assert name in vk("verify", "whisper", status=4).stderr
    assert vk_json("verify", "whisper", "--repair")["repaired"] == [name]
    assert "usage" in run(home / ENGINE / "bin/whisper-cli", "--help").text


@pytest.mark.usefixtures("two_installs")
@pytest.mark.parametrize("command", ["gc --cache", "remove whisper"])
def test_space_can_be_freed_on_a_disk_with_no_block_and_no_inode_left(release, home, tmp_path, command):
    vk("install", "whisper", "--from", release.publish(revision=3).ref)
    (disk := tmp_path / "disk").mkdir()
    fill = "{ cat /dev/zero > zero; i=0; while touch $i; do i=$((i+1)); done; } 2>/dev/null; ! mkdir more 2>/dev/null"
    mount = (
        f"mount -t tmpfs -o size=40m,nr_inodes=1000 none {disk} && cp -a {home} {disk} && cd {disk} && {{ {fill}; }}"
    )
    env = {"VARIANTKIT_HOME": disk / "home", "VARIANTKIT_CACHE": disk / "cache"}

    freed = json.loads(in_mount(mount, *VARIANTKIT, *command.split(), "--json", env=env).stdout)

    assert f"whisper 1-{VERSION}-1" in freed["installs"]
    assert freed["bytes"] > 0


def test_a_read_only_home_says_that_it_cannot_record_the_test(release, tmp_path):
    vk("install", "whisper", "--from", release.ref, "--host", host_file(tmp_path / "host.json", SSE42))
    read_only = 'mount --bind -o ro "$VARIANTKIT_HOME" "$VARIANTKIT_HOME"'

    done = in_mount(read_only, *VARIANTKIT, "verify", "whisper", "--json")

    assert "cannot be written, so that is not recorded" in done.stderr
    assert json.loads(done.stdout)["recorded"] is False
    assert vk_json("verify", "whisper")["recorded"] is True


@pytest.mark.parametrize("error", ["ENOSYS", "ENOLCK", "EOPNOTSUPP"])
def test_a_file_system_with_no_locks_is_named(release, home, tmp_path, error):
    source = f"#include <errno.h>\nint flock(int file, int how) {{ errno = {error}; return -1; }}"
    env = {"LD_PRELOAD": compile_c(tmp_path / "no-locks.so", source, "-shared", "-fPIC")}
    done = vk("install", "whisper", "--from", release.ref, env=env, status=1, timeout=120)
    assert f"{home} is on a file system that does not support locks" in done.stderr
