"""The commands, options, exit statuses and JSON keys that the released docs show all stay."""

import json
import shutil

import pytest
import typer
from promises.compare import missing_keys
from promises.documented import COMMANDS, JSON_KEYS
from promises.releases import SECOND, only
from support.engines import ALLOW_LOCAL_SUBMODULES

from variantkit.cli.app import app

# A command line, and the status that it ends with. Each runs in a directory of its own, and {hosts} is the fixture.
IN_AN_EMPTY_HOME = {
    "--version": 0,
    "--no-such-flag": 2,
    "no-such-command": 2,
    "audit program --json": 0,
    "audit program --expect cuda --json": 3,
    "audit missing": 2,
    "build qwentts --gpu auto --out out": 2,
    "bump qwentts --dry-run": 0,
    "bump no-such-engine": 2,
    "detect --json": 0,
    "detect --root missing": 2,
    "doctor crash.log --json": 0,
    "doctor missing.log": 2,
    "gc --cache": 0,
    "install qwentts --host missing.json": 2,
    "install qwentts --cpu x64 --cpu sse42": 2,
    "list": 0,
    "matrix qwentts --json": 0,
    "matrix qwentts --format github": 0,
    "pack other missing --out out": 2,
    "pull whisper no-such-model --offline": 2,
    "recipe llama": 0,
    "rehearse qwentts --list --json": 0,
    "remove llama": 2,
    "rollback llama": 2,
    "run llama": 2,
    "schema lock": 0,
    "schema no-such-file": 2,
    "select whisper --host {hosts}/gfx1031.json --json": 0,
    "select qwentts --gpu no-such-runtime": 2,
    "select qwentts --gpu cuda --host {hosts}/atom.json": 3,
    "toolchain no-such-toolchain": 2,
    "upgrade llama": 2,
    "verify llama": 2,
}
# These run on a machine with an sm_75 card, with the second release's home and its artifacts in {stored}.
IN_A_LIVED_IN_HOME = {
    "audit {stored}/modules/libggml-cuda.so --host {hosts}/pascal.json --json": 3,
    "CC=false build qwentts --project {stored}/project --parts core --out out": 1,
    "doctor": 0,
    "doctor --backends {stored}/driver": 0,
    "doctor --backends backends --host {hosts}/pascal.json": 3,
    "install qwentts@9.9 --from oci:{stored}/signed-1": 1,
    "STANDIN_CUDA=wrong install qwentts --from oci:{stored}/signed-1": 0,
    "STANDIN_CUDA=wrong install qwentts --from oci:{stored}/signed-1 --gpu cuda": 3,
    "install qwentts --from oci:{stored}/signed-1 --key {stored}/wrong.pub": 4,
    "mirror oci:{stored}/signed-2 oci:out --gpu cuda --host {hosts}/pascal.json": 3,
    "pack other@2.0 {stored}/binaries --quick --out out --json": 0,
    "publish qwentts oci:out --from oci:{stored}/built": 2,
    "run qwentts -- --help": 1,
    "show qwentts --from oci:{stored}/signed-2 --against 2026.8-1 --json": 0,
    "show qwentts --from oci:{stored}/signed-2 --key {stored}/wrong.pub": 4,
    "toolchain host": 0,
    "tune qwentts --model empty --model empty": 0,
    "verify qwentts --report": 0,
}


def spellings(command):
    """Its options, written as in documented.toml."""
    for option in (each for each in command.params if each.param_type_name == "option"):
        for flag in (*option.opts, *option.secondary_opts):
            yield flag if option.is_flag else f"{flag}="
            if option.multiple:
                yield f"{flag}=..."


@pytest.fixture(scope="module")
def root():
    return typer.main.get_command(app)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_keeps_its_options(root, name):
    command = root.get_command(root.context_class(root), name)
    assert command is not None
    assert set(COMMANDS[name]) - set(spellings(command)) == set()


def test_completion_can_be_installed(root):
    assert "--install-completion" in spellings(root)


def check(release, case, status, directory, **places):
    """Runs a command line, which may start with variables. What it prints as JSON must have the documented keys."""
    variables = dict(word.split("=") for word in case.split() if "=" in word)
    words = [word.format(**places) for word in case.split() if "=" not in word]
    done = release(*words, env=variables, cwd=directory, status=status)
    if "--json" in words:
        assert missing_keys(json.loads(done.stdout), JSON_KEYS.get(words[0], ())) == []


@pytest.mark.parametrize(("case", "status"), IN_AN_EMPTY_HOME.items())
def test_exit_status_and_json_keys_in_an_empty_home(new, hosts, tmp_path, case, status):
    shutil.copy(shutil.which("true"), tmp_path / "program")
    (tmp_path / "crash.log").write_text("CUDA error: no kernel image is available for execution on the device\n")
    check(new, case, status, tmp_path, hosts=hosts)


@only(SECOND)
@pytest.mark.usefixtures("old_home")
@pytest.mark.parametrize(("case", "status"), IN_A_LIVED_IN_HOME.items())
def test_exit_status_and_json_keys_in_a_lived_in_home(new, stored, hosts, tmp_path, case, status):
    (tmp_path / "empty").touch()
    (tmp_path / "backends/cuda").mkdir(parents=True)
    shutil.copy(stored / "modules/libggml-cuda.so", tmp_path / "backends/cuda")
    check(
        new.using(**stored.cards(), **ALLOW_LOCAL_SUBMODULES), case, status, tmp_path, hosts=hosts, stored=stored.root
    )


def test_every_list_of_json_keys_has_a_case():
    assert JSON_KEYS.keys() <= {case.split()[0] for case in IN_AN_EMPTY_HOME | IN_A_LIVED_IN_HOME if "--json" in case}
