"""Every command, flag, JSON key and exit status of the first release stays."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from promises import homes
from promises.artifacts import NO_PASSWORD
from promises.compare import lost_keys, lost_surface
from promises.releases import SCRIPTS
from support.engines import ALLOW_LOCAL_SUBMODULES

# A command line, and the status that it ends with. Each runs on a machine with an sm_75 card, in a directory of its
# own that holds a copy of the lived-in home. {stored} and {hosts} are the fixtures.
CASES = {
    "--version": 0,
    "--no-such-flag": 2,
    "no-such-command": 2,
    "detect --json": 0,
    "detect --root missing": 2,
    "select whisper --host {hosts}/gfx1031.json --json": 0,
    "STANDIN_CARDS=61,75 select qwentts --from oci:{stored}/signed-1 --json": 0,
    "select qwentts --gpu no-such-runtime": 2,
    "select qwentts --from oci:{stored}/signed-1 --gpu cuda --host {hosts}/pascal.json": 3,
    "install qwentts --from oci:{stored}/signed-1 --json": 0,
    "install qwentts --from oci:{stored}/signed-1 --host {hosts}/gfx1031.json --json": 0,
    "STANDIN_CUDA=wrong install qwentts --from oci:{stored}/signed-1 --json": 0,
    "install qwentts@9.9 --from oci:{stored}/signed-1": 1,
    "install qwentts --host missing.json": 2,
    "STANDIN_CUDA=wrong install qwentts --from oci:{stored}/signed-1 --gpu cuda": 3,
    "install qwentts --from oci:{stored}/signed-1 --key {stored}/wrong.pub": 4,
    "run qwentts": 0,
    "run qwentts -- --help": 1,
    "run llama": 2,
    "list --json": 0,
    "list --from oci:{stored}/signed-2 --json": 0,
    "upgrade --json": 0,
    "upgrade llama": 2,
    "rollback qwentts --json": 0,
    "rollback llama": 2,
    "verify qwentts --model empty --model empty --json": 0,
    "verify llama": 2,
    "tune qwentts --runs 3 --levels 1 --json": 0,
    "tune qwentts --runs 1": 2,
    "remove qwentts --json": 0,
    "remove llama": 2,
    "gc --cache --json": 0,
    "audit {stored}/binaries/libggml-cpu-sse42.so --json": 0,
    "audit {stored}/modules/libggml-cuda.so --host {hosts}/pascal.json --json": 3,
    "audit {stored}/modules/libggml-hip.so --expect cuda --json": 3,
    "audit {stored}/uncertain.so --json": 0,
    "audit missing": 2,
    "doctor --json": 0,
    "doctor crash.log --json": 0,
    "doctor --backends {stored}/driver --json": 0,
    "doctor --backends backends --host {hosts}/pascal.json --json": 3,
    "doctor missing.log": 2,
    "schema lock": 0,
    "schema no-such-file": 2,
    "build qwentts --project {stored}/project --parts core --quick --out out --json": 0,
    "CC=false build qwentts --project {stored}/project --parts core --out out": 1,
    "build qwentts --gpu auto --out out": 2,
    "pack other@2.0 {stored}/binaries --quick --out out --json": 0,
    "pack other missing --out out": 2,
    "toolchain host --json": 0,
    "toolchain no-such-toolchain": 2,
    "matrix qwentts --json": 0,
    "matrix qwentts --format github": 0,
    "matrix qwentts --format table": 0,
    "matrix --toolchain host": 2,
    "publish qwentts oci:out --from oci:{stored}/built --allow-partial --json": 0,
    "publish qwentts oci:out --from oci:{stored}/built --allow-partial --sign-key missing.key": 1,
    "publish qwentts oci:out --from oci:{stored}/built": 2,
    "mirror oci:{stored}/signed-2 oci:out --json": 0,
    "mirror oci:{stored}/signed-2 oci:out --gpu cuda --host {hosts}/pascal.json": 3,
    "bump qwentts --dry-run --json": 0,
    "bump no-such-engine": 2,
}


def parsed(case):
    """The variables that lead a command line, and its words."""
    words = case.split()
    return dict(word.split("=") for word in words if "=" in word), [word for word in words if "=" not in word]


def prints_json(words):
    return "--json" in words or words[-2:] == ["--format", "github"]


@pytest.fixture(scope="module")
def old_commands(first_release):
    return json.loads(first_release.run(SCRIPTS / "describe_commands.py").stdout)


@pytest.fixture
def new_commands(new):
    return json.loads(new.run(SCRIPTS / "describe_commands.py").stdout)


def test_every_command_and_parameter_stays(old_commands, new_commands):
    assert lost_surface(old_commands, new_commands) == []


def test_the_description_reaches_each_kind_of_parameter(old_commands):
    assert {
        "variantkit --version takes no value",
        "variantkit install -h takes no value",
        "variantkit install --from takes a value",
        "variantkit install --host repeats",
        "variantkit pack argument 2 repeats",
    } <= set(old_commands["offers"])
    assert old_commands["demands"]["variantkit publish"] == ["argument 1", "argument 2", "--from"]


def test_every_command_has_a_case_that_succeeds_with_json_where_it_can(old_commands):
    commands = {name.split()[1] for name in old_commands["demands"] if " " in name}
    with_json = {name for name in commands if f"variantkit {name} --json takes no value" in old_commands["offers"]}
    succeeding = [parsed(case)[1] for case, status in CASES.items() if status == 0]

    assert commands <= {words[0] for words in succeeding}
    assert with_json == {words[0] for words in succeeding if "--json" in words}


@pytest.fixture
def try_case(stored, hosts, lived_in):
    def attempt(release, case, directory):
        variables, words = parsed(case)
        (directory / "backends/cuda").mkdir(parents=True)
        (directory / "backends/cuda/libggml-cuda.so").write_bytes((stored / "modules/libggml-cuda.so").read_bytes())
        (directory / "crash.log").write_text("CUDA error: no kernel image is available for execution on the device\n")
        (directory / "empty").touch()
        env = {"VARIANTKIT_HOME": homes.copy(lived_in, directory / "home")} | stored.cards() | NO_PASSWORD | variables
        if words[0] == "build":
            env |= release.build_cache | ALLOW_LOCAL_SUBMODULES
        arguments = [word.format(stored=stored.root, hosts=hosts) for word in words]
        return release(*arguments, env=env, cwd=directory, status=CASES[case])

    return attempt


@pytest.mark.parametrize("case", CASES)
def test_the_exit_status_and_json_keys_stay(old, new, try_case, case, tmp_path):
    with ThreadPoolExecutor() as pool:
        before, now = pool.map(try_case, (old, new), (case, case), (tmp_path / "old", tmp_path / "new"))

    if prints_json(case.split()):
        assert lost_keys(json.loads(before.stdout), json.loads(now.stdout)) == []
