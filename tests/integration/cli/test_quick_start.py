"""`run` and `detect --json` without the parser: what they import, and that the full commands do just the same."""

import json
import os
import subprocess
import sys

import pytest
from support import releases
from support.tools import run

from variantkit.config.project import Project
from variantkit.model.release.engine import Engine

pytestmark = pytest.mark.long

QUICK = "from variantkit.cli.main import main; main()"
FULL = "from variantkit.cli import main; main.run_reporting_errors(main._parse_and_run)"
# An editable install imports more to find the package.
ALLOWED = "import atexit, collections.abc, fnmatch, gc, itertools, json, os, signal, variantkit"
SLOW_TO_IMPORT = {"typer", "rich", "variantkit.model.policy.variants", "platformdirs", "elftools"}
TELLING_LAUNCHER = """\
#!/bin/sh
printf '<%s>' "$0" "$@"
grep SigIgn /proc/$$/status
env | sort | cksum
exit 7
"""


def outcome(entry, *words, env=None):
    done = run(sys.executable, "-c", entry, *words, env=env, status=None)
    return done.returncode, done.stdout, done.stderr


def imports(code, *words, env=None):
    lines = run(sys.executable, "-X", "importtime", "-c", code, *words, env=env, status=None).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}


def add_engine(home, engine, *programs):
    directory = home / "engines" / engine
    (directory / "installs/1-1.0-1/bin").mkdir(parents=True)
    for name in ("run.sh", "bin/variantkit-selftest", *(f"bin/{program}" for program in programs)):
        launcher = directory / "installs/1-1.0-1" / name
        launcher.write_text(TELLING_LAUNCHER)
        launcher.chmod(0o755)
    (directory / "current").symlink_to("installs/1-1.0-1")
    for name in ("run.sh", "bin"):
        (directory / name).symlink_to(f"current/{name}")
    return directory


@pytest.fixture
def whisper(home):
    add_engine(home, "llama", "llama-cli", "shared")
    return add_engine(home, "whisper", "whisper-server", "shared", "llama")


@pytest.mark.usefixtures("whisper")
@pytest.mark.parametrize("words", ["whisper -- --help", "whisper-server -m own", "llama --model /dev/null"])
def test_run_imports_only_these(home, words):
    for name in ("llama", "whisper"):
        record = {"engine": Engine.of(Project.load().recipe(name)).model_dump(mode="json", exclude_none=True)}
        (home / "engines" / name / "current/install.json").write_text(json.dumps(record))
    assert imports(QUICK, "run", *words.split()) - imports(ALLOWED) == {
        "variantkit.cli",
        "variantkit.cli.main",
        "variantkit.cli.quick_run",
        "variantkit.system",
        "variantkit.system.quick_start",
        "variantkit.launcher",
        "variantkit.launcher.run_rules",
        "variantkit.weights",
        "variantkit.weights.ready",
    }


@pytest.mark.usefixtures("whisper")
def test_the_full_run_imports_nothing_for_models_unless_one_is_named():
    imported = imports(FULL, "run", "whisper")
    assert "variantkit.home.home" in imported
    assert not imported & {"huggingface_hub", "variantkit.weights.hub"}


def test_a_command_loads_no_other_commands_file():
    code = f"import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); {QUICK}"
    loaded = outcome(code, "schema", "lock")[2].split()
    assert [name for name in loaded if ".commands." in name] == ["variantkit.cli.commands.schema"]


@pytest.mark.usefixtures("whisper")
@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["whisper"], 7),
        (["whisper", "--", "--", "", "a b", "--model", "x"], 7),
        (["whisper", "--help"], 7),
        (["whisper", "--offline", "--", "-f"], 7),
        (["llama", "--model", "/dev/null", "-n"], 7),
        (["llama-cli", "-h"], 7),
        (["--offline", "Whisper"], 7),
        (["whisper", "--model"], 2),
        (["shared"], 2),
        (["variantkit-selftest"], 2),
        (["../engines/whisper"], 2),
        ([], 2),
    ],
)
def test_both_ways_to_run_agree(words, status):
    quick = outcome(QUICK, "run", *words)
    assert quick[0] == status
    assert quick == outcome(FULL, "run", *words)


@pytest.mark.parametrize(("damage", "status"), [("mode", 1), ("current", 2), ("stray folder", 7), ("spelling", 7)])
def test_both_ways_to_run_agree_in_an_odd_home(home, whisper, damage, status):
    env = {"VARIANTKIT_HOME": f"{home}/./"} if damage == "spelling" else {}
    if damage == "mode":
        (whisper / "run.sh").chmod(0o644)
    elif damage == "current":
        (whisper / "current").unlink()
        (whisper / "current").symlink_to(whisper / "installs/1-1.0-1")
    elif damage == "stray folder":
        (home / "engines/notes").mkdir()
    quick = outcome(QUICK, "run", "whisper", env=env)
    assert quick[0] == status
    assert quick == outcome(FULL, "run", "whisper", env=env)


@pytest.mark.usefixtures("whisper")
def test_completion_starts_no_engine():
    env = {"_VARIANTKIT_COMPLETE": "complete_bash", "COMP_WORDS": "variantkit run whisper-s", "COMP_CWORD": "2"}
    assert outcome(QUICK, "run", "whisper", env=env)[:2] == (0, "whisper-server\n")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return releases.cuda_driver(tmp_path_factory.mktemp("driver"))


@pytest.mark.parametrize("cards", ["61,86", "error803", "error34"])
def test_detect_skips_the_policy_model_and_agrees_with_the_full_command(driver, cards):
    env = driver | {"STANDIN_CARDS": cards, "CUDA_VISIBLE_DEVICES": "0,1"}
    quick = outcome(QUICK, "detect", "--json", env=env)
    assert ("cuda" in json.loads(quick[1])) == (cards != "error34")
    assert quick == outcome(FULL, "detect", "--json", env=env)
    assert not imports(QUICK, "detect", "--json", env=env) & SLOW_TO_IMPORT


@pytest.mark.parametrize(
    ("env", "status"),
    [
        ({"VARIANTKIT_RUNNER": "no-such-runner"}, 1),
        ({"VARIANTKIT_TIMEOUT": "soon"}, 2),
        ({"CUDA_VISIBLE_DEVICES": "0" * 5000}, 1),
        ({"CUDA_VISIBLE_DEVICES": "0\t"}, 0),
    ],
)
def test_both_ways_to_detect_agree_on_bad_variables(driver, env, status):
    env = driver | {"STANDIN_CARDS": "86"} | env
    quick = outcome(QUICK, "detect", "--json", env=env)
    assert quick[0] == status
    assert quick == outcome(FULL, "detect", "--json", env=env)


@pytest.mark.parametrize("entry", [QUICK, FULL])
def test_detect_ends_quietly_when_its_reader_has_gone(entry):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-c", entry, "detect", "--json"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
