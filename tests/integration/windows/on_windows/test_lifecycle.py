"""A real whisper through its whole life, under Windows' rules for files."""

import ctypes
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.engines import JFK, VERSION
from support.strict_windows import strict_rules
from support.tools import run

from variantkit import api
from variantkit.home.home import Home
from variantkit.home.logins import remember_login
from variantkit.manage import cleanup, link, tune
from variantkit.oci.credentials import Credentials
from variantkit.reporter import SILENT
from variantkit.system import windows_files
from variantkit.system.machine import SYSTEM
from variantkit.system.processes import run as run_program


@pytest.fixture(autouse=True)
def _soon_out_of_patience(monkeypatch):
    monkeypatch.setattr(windows_files, "FOLDER_PATIENCE_SECONDS", 0.3)


def started_install(launcher):
    """The program names itself in its help."""
    outcome = run_program([launcher, "--help"])
    assert outcome.ok, outcome
    program = outcome.stderr.partition("usage: ")[2].partition(" [options]")[0]
    return json.loads((SYSTEM.long_path(Path(program)).parents[1] / "install.json").read_bytes())["id"]


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_the_whole_life_in_a_long_home_beside_a_scanner(first_install, files, tmp_path, monkeypatch):
    root = tmp_path.joinpath(*["Zoë 日本 " * 10 + "x"] * 4)
    monkeypatch.setenv("VARIANTKIT_HOME", str(root))
    monkeypatch.setenv("VARIANTKIT_CACHE", str(root / "cache"))
    home, source = Home.default(), f"oci:{first_install.with_name('layout')}"
    home.root.mkdir(parents=True)
    try:
        os.path.realpath(home.root)
    except OSError:  # Wine cannot resolve a long path
        monkeypatch.setattr(os.path, "realpath", lambda path, **_: os.path.abspath(path))  # noqa: PTH100
    model = root / "model.bin"
    with strict_rules(tmp_path, has_scanner=True, folders_are_in_use=True) as rules:
        first = api.install(f"whisper@{VERSION}-1", source=source, gpu="none")
        shutil.copyfile(files / "model.bin", SYSTEM.long_path(model))
        assert api.verify("whisper", models=[model]).repaired == ()
        linked = link.link("whisper", tmp_path / "on path", home, SILENT).directory / "whisper-cli.exe"

        assert api.upgrade("whisper").install.release == f"{VERSION}-2"
        assert started_install(first.launcher) == started_install(linked) == f"2-{VERSION}-2"
        assert api.rollback("whisper").release == f"{VERSION}-1"
        assert started_install(linked) == f"1-{VERSION}-1"
        assert [each.is_live for each in api.list_installed()] == [True, False]

        assert [path.name for path in cleanup.collect_garbage(home, SILENT, whole_cache=True).installs] == [
            f"2-{VERSION}-2"
        ]
        assert api.remove("whisper").left == ()
    assert rules.refusals > 50
    assert files_in(home.root) == ["lock", "model.bin"]
    assert files_in(linked.parent) == []


def test_a_running_engine_outlives_an_upgrade_and_its_removal(installed, running_engine, files, tmp_path):
    home = Home(installed)
    linked = link.link("whisper", tmp_path / "on path", home, SILENT).directory / "whisper-cli.exe"
    old = home.directory("whisper", f"1-{VERSION}-1")
    in_use = {path.stat().st_ino for path in (linked, *old.rglob("*.exe"), *old.rglob("*.dll"))}
    with running_engine(linked) as engine, strict_rules(tmp_path, running=in_use, folders_are_in_use=True):
        assert api.upgrade("whisper").changed
        assert not api.upgrade("whisper").changed
        assert started_install(linked) == f"2-{VERSION}-2"
        # The newer install shares its files with the running one, and goes all the same.
        assert api.remove("whisper").still_running == (f"whisper 1-{VERSION}-1",)
        assert (home.installs("whisper"), home.engines(), files_in(linked.parent)) == ([old], [], [])
        assert JFK in engine.communicate((files / "speech.wav").read_bytes())[0].decode()
    assert cleanup.collect_garbage(home, SILENT, whole_cache=False).left == []
    assert files_in(installed) == ["lock"]


@pytest.mark.parametrize("path", ["run.exe", "bin/whisper-cli.exe", f"installs/1-{VERSION}-1/lib/variantkit.launch"])
def test_verify_finds_and_repairs_a_damaged_launcher(installed, path):
    file = installed / "engines/whisper" / path
    file.write_bytes(file.read_bytes().replace(b"a", b"b", 1))
    with pytest.raises(api.IntegrityError, match="missing or changed"):
        api.verify("whisper")
    verified = api.verify("whisper", repair=True)
    assert verified.repaired
    assert started_install(verified.install.programs[0])


def test_a_level_that_is_gone_falls_back_and_none_is_exit_69(installed):
    lib, launcher = installed / f"engines/whisper/installs/1-{VERSION}-1/lib", installed / "engines/whisper/run.exe"
    assert "variantkit: " not in run(launcher, "--help").stderr
    (lib / "ggml-cpu-haswell.dll").unlink()
    assert "Using x64" in run(launcher, "--help").stderr
    (lib / "ggml-cpu-x64.dll").unlink()
    run(launcher, "--help", status=69)


def test_link_leaves_another_program_alone(installed, tmp_path):
    (tmp_path / "whisper-bench.exe").write_bytes(b"the user's")
    assert link.link("whisper", tmp_path, Home(installed), SILENT).taken == ["whisper-bench"]
    assert len(link.unlink("whisper", Home(installed), SILENT)) == 3
    assert [path.read_bytes() for path in tmp_path.glob("*.exe")] == [b"the user's"]


def test_tune_times_each_level(installed):
    tuned = tune.tune("whisper", Home(installed), SILENT, models=[], runs=1, levels=2, is_offline=False)
    assert [(timing.cpu, timing.failure) for timing in tuned.timings] == [("haswell", None), ("x64", None)]


def test_an_export_is_replaced_while_it_runs(files, running_engine, tmp_path):
    export = {"format": "dir", "out": tmp_path / "out", "source": f"oci:{files / 'layout'}", "gpus": ["none"]}
    launcher = api.export("whisper", **export).launcher
    with running_engine(launcher) as engine:
        api.export("whisper", **export)
        assert engine.poll() is None
    assert "haswell" in run(launcher, "--help").stderr


def test_a_layout_is_mirrored_and_published_to(files, tmp_path):
    variantkit, copy, public = [sys.executable, "-m", "variantkit"], f"oci:{tmp_path / 'a'}", f"oci:{tmp_path / 'b'}"
    run(*variantkit, "mirror", f"oci:{files / 'layout'}", copy, "--engine", "whisper")
    run(*variantkit, "publish", "whisper", public, "--from", copy, "--allow-partial")
    assert "haswell" in run(*variantkit, "select", "whisper", "--from", public).stdout


def test_the_file_of_logins_has_an_access_list_of_its_own(home):
    remember_login(Home(home), "registry.invalid/org/engines", Credentials("user", "secret"))
    library, descriptor, text = ctypes.windll.advapi32, ctypes.create_string_buffer(4096), ctypes.c_wchar_p()
    access_list, size = 4, ctypes.c_ulong()
    assert library.GetFileSecurityW(str(home / "logins.json"), access_list, descriptor, 4096, ctypes.byref(size))
    library.ConvertSecurityDescriptorToStringSecurityDescriptorW(descriptor, 1, access_list, ctypes.byref(text), None)
    everyone, users, authenticated = ";WD)", ";BU)", ";AU)"
    assert text.value.startswith("D:")
    assert not [group for group in (everyone, users, authenticated) if group in text.value]
