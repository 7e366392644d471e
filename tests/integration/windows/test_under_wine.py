"""Installs the Windows wheel with pip under Wine, and runs the unit tests and on_windows/ with it."""

import re
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
from support import upstream
from support import wine as wine_support
from support.engines import JFK
from support.tools import REPOSITORY, run, vk, vk_json
from support.windows_wheel import windows_wheel

pytestmark = pytest.mark.long
HOST = REPOSITORY / "tests/cases/hosts/windows-ivy-bridge.json"
BEYOND_WINE = 5
"""How many tests may skip: those of Ctrl-Break, and of what a child inherits."""
SLOW_UNDER_WINE = ("tests/unit/release", "tests/unit/repo/test_newer_formats.py", "tests/unit/doctor/test_logs.py")
"""Publishing, old formats and log patterns have no code for Windows, and would take two thirds of the time."""
SELDOM_TIME_OUT = "import sys; sys.setswitchinterval(1)"
"""Wine 10 can crash if it wakes a thread just as its wait times out, and Python's threads time out every 5 ms."""


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("w")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def wine(scratch):
    with wine_support.running_wine(scratch) as running:
        yield running


@pytest.fixture(scope="module")
def files(scratch):
    return wine_support.write_test_files(scratch / "files")


@pytest.fixture(scope="module")
def python(wine, scratch):
    """That of a new virtual environment, after the first of a user's three commands."""
    wheels = shutil.copytree(wine_support.dependency_wheels(), scratch / "wheels")
    wine.run(wine.python, "-m", "venv", "--without-pip", scratch / "venv")
    (scratch / "venv/Lib/site-packages/wine.pth").write_text(SELDOM_TIME_OUT)
    python = scratch / "venv/Scripts/python.exe"
    pip = [wine.python, "-m", "pip", "--isolated", "--python", python, "install", "--no-compile", "--no-index"]
    wine.run(*pip, "--find-links", wheels, windows_wheel(scratch / "dist"), *wine_support.TEST_PACKAGES)
    return python


@pytest.fixture(scope="module")
def checkout(scratch):
    """A copy that Wine can see. Its src/ is there to be read, and is not imported."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).stdout
    for name in (name for name in listed.split("\0") if (REPOSITORY / name).is_file()):
        (scratch / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(REPOSITORY / name, scratch / "checkout" / name)
    return scratch / "checkout"


@pytest.fixture
def pytest_under_wine(wine, python, checkout, tmp_path):
    def passing(*arguments, **env):
        env["VARIANTKIT_TEST_WITHOUT_SHARED"] = "1"
        command = [python, "-m", "pytest", "-q", "--tb=short", "--basetemp", wine.scratch / "t", *arguments]
        # Wine reads a whole folder to find that a name is free, so the folders of earlier tests must go.
        command += ["-o", "tmp_path_retention_policy=failed"]
        done = wine.run(*command, cwd=checkout, env=env, status=None)
        (tmp_path / "output").write_text(done.text)
        assert done.returncode == 0, done.text[-20_000:]
        counts = re.findall(r"(\d+) (\w+)", done.stdout.splitlines()[-1])
        return Counter({outcome: int(count) for count, outcome in counts})

    return passing


def test_the_unit_tests_pass(pytest_under_wine):
    counts = pytest_under_wine("tests/unit", "-m", "not many_files", *(f"--ignore={each}" for each in SLOW_UNDER_WINE))
    assert counts["passed"] > 20 * counts["skipped"]


@pytest.mark.builds
def test_the_slow_unit_tests_pass(pytest_under_wine):
    counts = pytest_under_wine(*SLOW_UNDER_WINE, "-m", "not many_files")
    assert counts["passed"] > 20 * counts["skipped"]


def test_the_first_run_the_launcher_the_lifecycle_and_kills(pytest_under_wine, files):
    counts = pytest_under_wine("tests/integration/windows/on_windows", VARIANTKIT_TEST_WINDOWS_FILES=files)
    assert counts["skipped"] <= BEYOND_WINE < counts["passed"]


@pytest.mark.builds
def test_with_no_registry_the_default_is_upstreams_archive(wine, python, files, github, tmp_path):
    shutil.copytree(upstream.release_build("whisper", for_windows=True), tmp_path / "archive/Release")
    archive = Path(shutil.make_archive(tmp_path / "archive", "zip", tmp_path / "archive"))
    github.publish(upstream.WHISPER, "v1.9.4", {"whisper-bin-x64.zip": archive})
    github.publish(upstream.LLAMA, "b9222")
    env = github.env | {"VARIANTKIT_HOME": tmp_path / "home", "VARIANTKIT_CACHE": tmp_path / "cache"}
    variantkit = partial(wine.run, python.with_name("variantkit.exe"), env=env)

    assert re.search(r"whisper +1\.9\.4-1 +upstream", variantkit("list").stdout)
    assert "Installed whisper 1.9.4-1" in variantkit("install", "whisper").stdout

    done = variantkit("run", "whisper", "--model", files / "model.bin", "--", "-f", files / "speech.wav", "-bs", "1")
    assert JFK in done.stdout
    assert re.findall(r"loaded CPU backend from .*ggml-cpu-(.+)\.dll", done.stderr) == ["haswell"]
    assert "--from upstream" in variantkit("install", "whisper", "--from", "source", status=None).stderr


def test_linux_exports_a_folder_that_runs_on_windows(wine, files, tmp_path):
    out = tmp_path / "Ünï 日本"
    choices = ["--from", f"oci:{files}/layout", "--host", HOST, "--model", files / "model.bin"]
    exported = vk_json("export", "whisper", "--format", "dir", "--out", out, *choices)
    assert exported["launcher"] == str(out / "run.exe")
    assert not [path for path in out.rglob("*") if path.is_symlink() or path.name == "run.sh"]
    done = wine.run(out / "run.exe", "-f", files / "speech.wav", "-t", "2", "-bs", "1")
    assert JFK in done.stdout
    assert "variantkit:" not in done.stderr


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["install", "whisper"], "export --format dir"),
        (["export", "whisper", "--format", "localai", "--out", "backend"], "on or for Windows"),
        (["export", "whisper", "--format", "image", "--out", "oci:image", "--base", "oci:base"], "runs Linux"),
    ],
)
def test_what_cannot_run_on_windows_is_refused(files, tmp_path, command, said):
    assert said in vk(*command, "--from", f"oci:{files}/layout", "--host", HOST, cwd=tmp_path, status=2).stderr
