"""Bad input gets a quick message with a next step: never a traceback, and never a silent guess."""

import os
import shutil
import sys

import pytest
from support import engines
from support.engines import VERSION
from support.hosts import SSE42, host_file, profile
from support.tools import compile_c, run, snapshot, vk, vk_json

from variantkit import api
from variantkit.config.project import Project
from variantkit.toolchains.toolchain import Toolchain

pytestmark = pytest.mark.long

NOT_TEXT = os.fsdecode(b"caf\xe9")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["install", "wisper"], "Did you mean 'whisper'?"),
        (["install", "../x"], "not an engine's name"),
        (["install", "whisper@"], "not a version"),
        (["install", "whisper", "--gpu", "cude"], "Did you mean 'cuda'?"),
        (["install", "whisper", "--cpu", "AVX2"], "The first level with it is 'haswell'"),
        (["install", "whisper", "--from", "."], "write oci:."),
        (["install", "whisper", "--from", "oci:missing"], "not an OCI layout"),
        (["install", "whisper", "--from", "https://me:secret@example.invalid/x"], "'https://example.invalid/x' is not"),
        (["install", "whisper", "--host", "missing.json"], "Cannot read"),
        (["install", "whisper", "--model", "missing.bin"], "no model file"),
        (["install", "whisper", "--project", "."], "neither recipes/"),
        (["install", "whisper", "--write-lock", "x.toml"], "no published digests"),
        (["build", "whisper", "--out", "/etc"], "neither empty nor"),
        (["build", "whisper", "--out", "x", "--source", "./absent"], "not a pinned source"),
        (["build", "whisper", "--out", "x", "--platform", "linux/arm"], "Did you mean"),
        (["select", "whisper", "--host", "a", "--host", "b"], "takes one --host, and was given a and b"),
        (["install", "whisper", "--key=a", "--key", "b"], "takes one --key"),
        (["install", "whisper", "--from", "oci:~nouser/x"], "home directory that is not known"),
        (["install", "whisper", "--username", "me", "--password-stdin"], "no password on stdin"),
        (["audit", "/etc/passwd"], "no ELF, Mach-O or PE"),
        (["detect", "--root", "."], "no proc/cpuinfo"),
        (["doctor", "missing.log"], "not a file"),
        *(([command, "whisper"], "not installed") for command in ("upgrade", "rollback", "remove", "verify", "tune")),
    ],
)
def test_bad_input_gets_a_message_and_changes_nothing(arguments, message, tmp_path):
    done = vk(*arguments, cwd=tmp_path, status=2)
    assert message in done.stderr
    assert "\nhint: " in done.stderr
    assert (done.stdout, snapshot(tmp_path)) == ("", {})


def test_an_option_may_be_repeated_with_the_same_value():
    assert vk_json("select", "whisper", "--gpu", "none", "--gpu=none")["gpu"] == "none"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        *((name, "~nouser/x") for name in ("VARIANTKIT_HOME", "VARIANTKIT_CACHE", "VARIANTKIT_CONFIG")),
        *(("VARIANTKIT_TIMEOUT", value) for value in ("1e99", "nan", "-1", "30s")),
    ],
)
def test_a_bad_variable_is_named(variable, value):
    assert value in vk("install", "whisper", env={variable: value}, status=2).stderr


def redirected(redirection, *arguments, **options):
    done = run("sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-m", "variantkit", *arguments, **options)
    assert "Traceback" not in done.stderr
    assert "Exception ignored" not in done.stderr
    return done


@pytest.mark.parametrize("redirection", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_a_closed_stream_stops_nothing(whisper_parts, redirection):
    redirected(redirection, "install", "whisper", "--from", f"oci:{whisper_parts}")
    for arguments, status in ((["detect"], 0), (["doctor", "-"], 0), (["--help"], 0), (["verify", "llama"], 2)):
        redirected(redirection, *arguments, status=status)
    assert vk_json("verify", "whisper")["live"]


def test_a_report_that_cannot_be_written_does_not_deny_the_install(whisper_parts, tmp_path):
    install = ["install", "whisper", "--from", f"oci:{whisper_parts}"]
    assert "was carried out" in redirected(">/dev/full", *install, status=1).stderr
    assert vk_json("list")["installed"][0]["live"]

    (tmp_path / "file").touch()
    assert (
        f"whisper-{VERSION}-1 is installed, but"
        in vk(*install, "--write-lock", tmp_path / "file/lock", status=1).stderr
    )


def test_places_whose_names_are_not_text_work(whisper_parts, tmp_path):
    place = tmp_path / NOT_TEXT
    env = {"VARIANTKIT_HOME": place / "home", "VARIANTKIT_CACHE": place / "cache"}
    vk("install", "whisper", "--from", f"oci:{whisper_parts}", "--write-lock", place / "lock", env=env)
    shutil.copy(engines.brief_compute()[1], place / "model")
    (place / "log").write_text("Illegal instruction")
    compile_c(place / NOT_TEXT, "int main() {}")
    for arguments in (
        ["verify", "whisper", "--model", place / "model"],
        ["select", "whisper", "--host", host_file(place / "host")],
        ["audit", place],
        ["doctor", place / "log"],
        ["doctor"],
        ["list"],
        ["mirror", f"oci:{whisper_parts}", f"oci:{place / 'mirror'}"],
        ["gc", "--cache"],
    ):
        vk(*arguments, env=env)
        vk_json(*arguments, env=env)


def test_a_name_that_is_not_text_and_would_be_recorded_is_refused(release, installed, home, tmp_path):
    place = shutil.copytree(release.layout.root, tmp_path / NOT_TEXT)
    (place / "variants.toml").touch()
    binaries = shutil.copytree(home / "engines/whisper/current/lib", tmp_path / "binaries")
    (binaries / f"LICENSE-{NOT_TEXT}").touch()
    for arguments in (
        ["install", "whisper", "--from", f"oci:{place}"],
        ["install", "whisper", "--from", release.ref, "--project", place],
        ["build", "whisper", "--source", place, "--out", tmp_path / "out"],
        ["pack", "other", binaries, "--out", tmp_path / "out"],
    ):
        assert "is not valid UTF-8" in vk(*arguments, status=2).stderr
    assert vk_json("verify", "whisper")["id"] == installed["id"]


def test_the_api_takes_a_profile_as_a_dictionary():
    assert api.select("whisper", host=profile(SSE42)).cpus[0].name == "sse42"
    with pytest.raises(api.InputError, match="cpu: this key is required"):
        api.select("whisper", host={"os": "linux", "arch": "x86_64"})


@pytest.mark.parametrize(
    "arguments",
    [{"engine": None}, {"gpu": 1}, {"hosts": "host.json"}, {"hosts": [1]}, {"models": "a"}, {"project": "a\0"}],
    ids=str,
)
def test_the_api_names_an_argument_of_the_wrong_type(arguments):
    with pytest.raises(api.InputError, match=f"`{next(iter(arguments)).rstrip('s')}"):
        api.install(**{"engine": "whisper"} | arguments)


@pytest.mark.parametrize("variable", ["CC", "CXX"])
def test_each_compiler_is_in_the_host_toolchains_key(variable, tmp_path, monkeypatch):
    def identity():
        return Toolchain(Project.load(), "host", "linux/x86_64").identity(None)

    identities = [identity(), identity()]
    monkeypatch.setenv(variable, str(tmp_path / "wrapper"))
    for flag in ("-O0", "-O1"):
        (tmp_path / "wrapper").write_text(f'#!/bin/sh\nexec {"cc" if variable == "CC" else "c++"} "$@" {flag}\n')
        (tmp_path / "wrapper").chmod(0o755)
        identities.append(identity())
    assert len(set(identities)) == 3


@pytest.mark.parametrize("damage", ["another engine's", "cut short"])
def test_a_model_that_the_engine_cannot_use_is_bad_input(release, launcher, tmp_path, damage):
    whole = engines.model("whisper").read_bytes()
    (model := tmp_path / "model").write_bytes(
        whole[: len(whole) // 2] if damage == "cut short" else b"GGUF" + bytes(99)
    )
    install = ["install", "whisper", "--from", release.ref]

    assert f"whisper cannot use {model}" in vk(*install, "--model", model, status=2).stderr
    assert not launcher.exists()
    vk(*install)
    for command in ("verify", "tune"):
        assert f"whisper cannot use {model}" in vk(command, "whisper", "--model", model, status=2).stderr
