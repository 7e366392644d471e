"""What run.sh promises."""

import json
import os
import shutil
import sys

import pytest
from support import releases
from support.hosts import host_file, rocm
from support.tools import need, run, vk

SPY = """\
import json, os, sys
seen = dict(argv=sys.argv[1:], stdin=sys.stdin.read(), cwd=os.getcwd(), pid=os.getpid(), env=dict(os.environ))
print(json.dumps(seen))
"""
AWKWARD = ["", "two words", "*", "$HOME", "it's", '"', "--", "-x", "line\nbreak"]


@pytest.fixture
def spy(tmp_path):
    """A runner that reports what the engine would have been given."""
    (tmp_path / "spy.py").write_text(SPY)

    def launch(*command, env=None, **options):
        done = run(
            *command, env={"VARIANTKIT_RUNNER": f"{sys.executable} {tmp_path / 'spy.py'}"} | (env or {}), **options
        )
        assert done.stderr == ""
        return json.loads(done.stdout)

    return launch


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("shell", [["dash"], ["bash"], ["busybox", "sh"]])
def test_arguments_stdin_and_directory_pass_through(shell, launcher, spy, tmp_path):
    need(shell[0])
    seen = spy(*shell, launcher, *AWKWARD, input="text", cwd=tmp_path)
    assert seen["argv"][0].endswith("/lib/whisper-cli")
    assert (seen["argv"][1:], seen["stdin"], seen["cwd"]) == (AWKWARD, "text", str(tmp_path))
    assert "LD_LIBRARY_PATH" not in seen["env"] or seen["env"]["LD_LIBRARY_PATH"] == os.environ["LD_LIBRARY_PATH"]


@pytest.mark.usefixtures("installed")
def test_it_ends_in_exec(launcher, spy, tmp_path):
    seen = spy("sh", "-c", 'echo $$ > pid; exec "$0"', launcher, cwd=tmp_path)
    assert seen["pid"] == int((tmp_path / "pid").read_text())


@pytest.mark.usefixtures("installed")
def test_run_and_bin_start_the_same_programs(launcher, spy):
    through_cli = spy(sys.executable, "-m", "variantkit", "run", "whisper.cpp", "--", "-m", "own", *AWKWARD)
    assert through_cli["argv"] == spy(launcher, "-m", "own", *AWKWARD)["argv"]
    assert spy(launcher.parent / "bin/whisper-server")["argv"][0].endswith("/lib/whisper-server")


def test_it_works_under_an_awkward_path_and_through_links(whisper_parts, tmp_path):
    home = tmp_path / 'it\'s a "home" $(touch x) *'
    vk("install", "whisper", "--from", f"oci:{whisper_parts}", env={"VARIANTKIT_HOME": home})
    (tmp_path / "links").mkdir()
    (tmp_path / "links/first").symlink_to(os.path.relpath(home / "engines/whisper/bin/whisper-cli", tmp_path / "links"))
    (tmp_path / "second").symlink_to(tmp_path / "links/first")

    assert "usage" in run("./second", "--help", cwd=tmp_path, env={"PATH": "/nowhere", "CDPATH": "/"}).text
    assert "usage" in run("sh", "run.sh", "--help", cwd=home / "engines/whisper").text


@pytest.mark.usefixtures("installed")
def test_a_copied_launcher_says_to_link_it(launcher, tmp_path):
    assert "Link to it" in run(shutil.copy(launcher, tmp_path), status=69).stderr


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("keep_links", [True, False])
def test_a_copied_home_works_without_the_original_or_the_cache(home, tmp_path, keep_links):
    shutil.copytree(home, tmp_path / "copy", symlinks=keep_links)
    shutil.rmtree(home)
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)

    assert str(tmp_path / "copy") in run(tmp_path / "copy/engines/whisper/run.sh", "--help").stderr
    vk("verify", "whisper", env={"VARIANTKIT_HOME": tmp_path / "copy"})


@pytest.fixture
def with_vendor_runtime(release, tmp_path):
    code = releases.embedding(".hip_fatbin", releases.hip_bundle(tmp_path, "gfx1030"))
    (tmp_path / "data").write_text("data")
    runtime = release.put("rocm-runtime", "runtime", {"lib/rocblas/library/data": tmp_path / "data"})
    module = releases.device_module(tmp_path / "libggml-hip.so", "ROCm", code)
    release.put("rocm-gfx1030", "gpu", {"lib/libggml-hip.so": module}, runtime="rocm", uses=(runtime.key,))
    vk(
        "install",
        "whisper",
        "--from",
        release.ref,
        "--host",
        host_file(tmp_path / "h.json", rocm=rocm("gfx1032", "gfx803")),
    )


@pytest.mark.usefixtures("with_vendor_runtime")
def test_the_search_path_has_no_empty_entry_and_the_users_variables_win(launcher, spy):
    mine = {"CUDA_VISIBLE_DEVICES": None, "LD_LIBRARY_PATH": None}
    env = spy(launcher, env=mine)["env"]
    library = str((launcher.parent / "current/lib").resolve())
    assert env["LD_LIBRARY_PATH"] == library
    assert (env["HSA_OVERRIDE_GFX_VERSION"], env["ROCR_VISIBLE_DEVICES"]) == ("10.3.0", "0")
    assert env["ROCBLAS_TENSILE_LIBPATH"] == f"{library}/rocblas/library"

    env = spy(launcher, env=mine | {"LD_LIBRARY_PATH": ":/a b::/c*:", "HIP_VISIBLE_DEVICES": "1"})["env"]
    assert env["LD_LIBRARY_PATH"] == f"{library}:/a b:/c*"
    assert "ROCR_VISIBLE_DEVICES" not in env


@pytest.mark.usefixtures("with_vendor_runtime")
def test_generated_scripts_pass_shellcheck(launcher):
    need("shellcheck")
    assert run("shellcheck", "--shell=sh", launcher, *(launcher.parent / "bin").iterdir()).stdout == ""
