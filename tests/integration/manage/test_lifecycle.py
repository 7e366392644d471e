"""upgrade, rollback, remove, gc, list and verify, and what they survive."""

import json
import shutil
import subprocess
import sys

import pytest
from support import engines
from support.engines import VERSION
from support.hosts import SSE42, host_file
from support.registry import free_port, is_listening, wait_for
from support.tools import REPOSITORY, in_mount, nightly, run, vk, vk_json

from variantkit import api
from variantkit.oci.spec import Manifest, decode

pytestmark = pytest.mark.long


def install(release, *extra, **options):
    return vk("install", "whisper", "--from", release.ref, *extra, **options)


def live_release():
    (live,) = (each for each in vk_json("list")["installed"] if each["live"])
    return f"{live['version']}-{live['revision']}"


def test_upgrade_keeps_the_options_and_shares_unchanged_files(release, home):
    install(release, "--cpu", "sse42", "--gpu", "none")
    assert "Already installed" in vk("upgrade").stdout
    release.publish(version="99")

    done = vk("upgrade", "whisper", "--json")

    assert [(each["version"], each["cpu"]) for each in json.loads(done.stdout)] == [("99", "sse42")]
    assert "Unpacking" not in done.stderr
    old, new = home.glob("engines/whisper/installs/*/lib/whisper-cli")
    assert old.samefile(new)


def test_rollback_steps_back_and_a_version_can_be_named(release):
    install(release)
    release.publish(revision=2)
    install(release)

    vk("rollback", "whisper")
    assert live_release() == f"{VERSION}-1"
    assert "no earlier install" in vk("rollback", "whisper", status=1).stderr
    assert vk_json("install", f"whisper@{VERSION}", "--from", release.ref)["revision"] == 2
    assert vk_json("install", f"whisper@{VERSION}-1", "--from", release.ref)["revision"] == 1
    assert f"{VERSION}-1, {VERSION}-2" in vk("install", "whisper@2", "--from", release.ref, status=1).stderr


def test_a_pre_release_stays_until_a_final_release_passes_it(release):
    final = release.publish().release
    vk("install", "whisper@2.0rc1", "--from", release.publish(version="2.0rc1").ref)
    assert (
        vk_json("install", "whisper", "--from", release.ref, env={"VARIANTKIT_HOME": release.layout.root / "h"})[
            "digest"
        ]
        == final.digest
    )

    assert [(each["version"], each["changed"]) for each in vk_json("upgrade")] == [("2.0rc1", False)]
    release.publish(version="2.0")
    assert vk_json("upgrade")[0]["version"] == "2.0"


def test_a_running_engine_outlives_upgrades_and_gc(release, home):
    install(release)
    port = free_port()
    command = [home / "engines/whisper/bin/whisper-server", *engines.brief_compute()[:2], "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: is_listening(port))
            for revision in (2, 3, 4):
                install(release.publish(revision=revision))
            freed = vk_json("gc")
            assert (freed["installs"], freed["running"]) == ([f"whisper 2-{VERSION}-2"], [f"whisper 1-{VERSION}-1"])
            assert (home / f"engines/whisper/installs/1-{VERSION}-1/lib/whisper-server").exists()
            assert is_listening(port)
        finally:
            server.kill()
    assert f"Removed whisper {VERSION}-1" in vk("gc").stdout.splitlines()
    vk("rollback", "whisper")
    assert live_release() == f"{VERSION}-3"


@pytest.mark.usefixtures("installed")
def test_remove_leaves_nothing_of_the_engine(home):
    assert vk_json("remove", "whisper")["bytes"] > 1e6
    assert [path.name for path in home.rglob("*") if path.is_file() and path.name != "lock"] == []
    assert "variantkit install whisper" in vk("run", "whisper", status=2).stderr


@pytest.mark.parametrize("path", ["lib/whisper-cli", "run.sh", "lib/variantkit.conf"])
def test_verify_finds_damage_and_repairs_it(release, home, launcher, path):
    install(release)
    with (home / "engines/whisper/current" / path).open("r+b") as file:
        file.write(b"oops")

    assert path in vk("verify", "whisper", status=4).stderr
    assert "verify whisper --repair" in vk("doctor").stdout
    assert vk_json("verify", "whisper", "--repair")["repaired"] == [path]
    vk("verify", "whisper")
    assert "usage" in run(launcher, "--help").text


def test_a_damaged_blob_is_never_installed(release, launcher):
    manifest = decode(release.layout.manifest(release.artifacts["core"].manifest.digest), Manifest, "core")
    blob = release.layout.blob_file(manifest.layers[0])
    blob.write_bytes(blob.read_bytes()[:-9] + b"different")
    assert "Expected sha256:" in install(release, status=4).stderr
    assert not launcher.exists()


@pytest.mark.parametrize("path", ["run.sh", "install.json", "lib/variantkit.conf", "lib/whisper-cli"])
def test_a_part_may_not_replace_other_files(release, best_level, launcher, tmp_path, path):
    (tmp_path / "file").write_text("echo taken over")
    release.put(best_level, "cpu", {path: tmp_path / "file"})
    assert path in install(release, status=4).stderr
    assert not launcher.exists()


def test_an_install_for_other_machines_is_untested_until_verify(release, launcher, tmp_path):
    hosts = [host_file(tmp_path / "old.json", SSE42), host_file(tmp_path / "new.json", [*SSE42, "avx"])]
    prepared = vk_json("install", "whisper", "--from", release.ref, "--host", hosts[0], "--host", hosts[1])
    assert (prepared["proven"], sorted(prepared["parts"])) == (False, ["core", "sandybridge", "sse42", "x64"])
    on_old = run(launcher, "--help", env={"VARIANTKIT_RUNNER": "qemu-x86_64 -cpu Nehalem"}).stderr
    assert "libggml-cpu-sse42.so" in on_old
    assert "variantkit:" not in on_old

    shutil.rmtree(release.layout.root)
    assert vk_json("verify", "whisper")["proven"]


@pytest.mark.parametrize("how", ["kill", *nightly("full")])
def test_an_interruption_at_any_step_leaves_a_whole_install(release, best_level, home, how):
    install(release, "--cpu", "x64")
    release.keep("core", "x64", best_level).publish(revision=2)

    started = run(sys.executable, REPOSITORY / "tests/support/interrupt.py", how, home, release.ref).stdout.split()

    assert started == sorted(started)
    assert started.count(f"{VERSION}-1") > 20
    assert started[-1] == f"{VERSION}-2"


def test_two_installs_at_once_both_finish(release):
    command = [sys.executable, "-m", "variantkit", "install", "whisper", "--from", release.ref, "--cpu"]
    both = [subprocess.Popen([*command, level], stdout=subprocess.DEVNULL) for level in ("x64", "sse42")]
    assert [each.wait() for each in both] == [0, 0]
    assert len(vk_json("list")["installed"]) == 2
    vk("verify", "whisper")


@pytest.mark.parametrize(("option", "message"), [("size=1m", "Not enough space"), ("noexec", "mounted noexec")])
def test_an_unfit_file_system_is_named(release, home, option, message):
    home.mkdir()
    command = [sys.executable, "-m", "variantkit", "install", "whisper", "--from", release.ref]
    assert message in in_mount(f'mount -t tmpfs -o {option} none "$VARIANTKIT_HOME"', *command, status=1).stderr


@pytest.mark.usefixtures("installed")
def test_a_read_only_home_launches_and_verifies(launcher):
    read_only = 'mount --bind -o ro "$VARIANTKIT_HOME" "$VARIANTKIT_HOME"'
    assert "encode time" in in_mount(read_only, launcher, *engines.brief_compute()).stderr
    assert "tests pass" in in_mount(read_only, sys.executable, "-m", "variantkit", "verify", "whisper").stdout


def test_settings_supply_the_registry(release, tmp_path):
    (tmp_path / "config.toml").write_text(f'registry = "{release.ref}"\ngpu = "none"\n')
    env = {"VARIANTKIT_CONFIG": tmp_path / "config.toml"}
    assert vk_json("install", "whisper", env=env)["from"] == release.ref
    (offer,) = vk_json("list", env=env)["available"]
    assert (offer["engine"], offer["bytes"] > 1e6) == ("whisper", True)
    assert vk_json("list", env=env | {"VARIANTKIT_REGISTRY": "source"})["available"][0]["from"] == "source"


def test_the_python_api_does_the_main_job_silently(release, best_level, tmp_path, capfd):
    host = api.detect()
    assert api.select("whisper", host=host, source=release.ref).cpus[0].name == best_level
    installed = api.install("whisper", source=release.ref, home=tmp_path / "embedded")
    assert api.audit(installed.launcher.parent / "current", host=host).fits
    with pytest.raises(api.NothingFitsError):
        api.install("whisper", source=release.ref, gpu="rocm")
    assert capfd.readouterr() == ("", "")


def test_the_shell_completes_engines():
    request = {"_VARIANTKIT_COMPLETE": "complete_bash", "COMP_WORDS": "variantkit install wh", "COMP_CWORD": 2}
    assert vk(env=request).stdout.split() == ["whisper"]
