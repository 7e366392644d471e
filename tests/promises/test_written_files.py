"""Recipes, variants, toolchains and host files that the first release read still read, and mean the same."""

import json
import tomllib
from pathlib import Path

import jsonschema
import pytest
from promises.compare import lost_values
from promises.releases import TREE
from support.hosts import ARM_DOTPROD, SSE42, host_file, rocm

pytestmark = pytest.mark.usefixtures("first_release")

WRITTEN = Path(__file__).with_name("written")
PROJECT = WRITTEN / "project"
CHOICE = ("cpu", "gpu", "gpu_parts", "devices", "env")


def same_choice(old, new, *arguments):
    before = old.json("select", *arguments)
    assert lost_values(before, new.json("select", *arguments), *CHOICE) == []
    return before


def planned(release, *arguments):
    """Parts may be shared out among jobs in any way."""
    jobs = release.json("matrix", *arguments)["jobs"]
    keys = ("engine", "platform", "runner", "container")
    return {(part, *(job[key] for key in keys)) for job in jobs for part in job["parts"].split(",")}


def offers(release, project):
    return {each["engine"]: each for each in release.json("list", "--project", project)["available"]}


@pytest.mark.parametrize("project", [TREE, PROJECT], ids=["a fork's whole copy", "a project's additions"])
def test_a_project_offers_the_same_engines(old, new, project):
    own = [recipe.stem for recipe in project.glob("recipes/*.toml")]
    assert own
    assert lost_values(offers(old, project), offers(new, project), *own) == []


def test_a_forks_whole_copy_plans_every_part_that_it_did(old, new):
    before = planned(old, "--project", TREE)
    assert {"armv8.2_1", "apple_m1", "cuda12-sm61", "rocm-gfx1030", "metal"} <= {part for part, *_ in before}
    assert before - planned(new, "--project", TREE) == set()


def test_a_forks_whole_copy_chooses_the_same(old, new, hosts, tmp_path):
    arm = host_file(tmp_path / "arm.json", ARM_DOTPROD, arch="aarch64", vulkan={"devices": [{"name": "Mali"}]})
    chosen = [
        same_choice(old, new, "llama", "--project", TREE, "--host", host)["gpu"]
        for host in (hosts / "pascal.json", hosts / "gfx1031.json", arm, WRITTEN / "mac.json")
    ]
    assert chosen == ["cuda", "rocm", "vulkan", "metal"]


def test_a_projects_matrix_and_toolchain_plan_the_same_parts(old, new):
    arguments = ["--project", PROJECT, "--toolchain", "own"]
    before = planned(old, *arguments)
    assert ("own_level", "own", "linux/x86_64", "own-runner", "") in before
    assert planned(new, *arguments) == before


def test_a_projects_level_override_and_bad_driver_apply(old, new, tmp_path):
    navi = host_file(tmp_path / "navi.json", SSE42, rocm=rocm("gfx1012"))
    chosen = same_choice(old, new, "own.cpp", "--project", PROJECT, "--host", navi, "--gpu", "rocm-gfx1030")
    assert (chosen["cpu"], chosen["env"]) == ("own_level", {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"})

    vulkan = json.loads((WRITTEN / "host.json").read_bytes())["vulkan"]
    radv = host_file(tmp_path / "radv.json", vulkan=vulkan)
    assert same_choice(old, new, "own", "--project", PROJECT, "--host", radv)["gpu"] == "none"


def test_a_projects_excuse_applies(new, stored):
    module = stored / "binaries/libggml-cpu-sse42.so"
    assert new.json("audit", module)["cpu_flags"]
    assert new.json("audit", module, "--project", PROJECT)["cpu_flags"] == []


def test_a_detected_host_file_chooses_the_same(old, new, stored, tmp_path):
    (tmp_path / "host.json").write_text(old("detect", "--json", env=stored.cards("61,75")).stdout)
    chosen = same_choice(old, new, "qwentts", "--from", stored.ref("signed-1"), "--host", tmp_path / "host.json")
    assert chosen["devices"] == ['Card "75"']


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_host_file_with_every_key_and_loose_spellings_chooses_the_same(old, new, tmp_path, encoding):
    text = (WRITTEN / "host.json").read_text("utf-8").replace("GTX", "Carte vidéo")
    (tmp_path / "host.json").write_text(text, encoding, newline="\r\n")
    chosen = same_choice(old, new, "llama", "--host", tmp_path / "host.json")
    assert (chosen["cpu"], chosen["devices"]) == ("haswell", ["Carte vidéo 1070"])


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [("recipe", "recipes/*.toml"), ("variants", "variants.toml"), ("toolchain", "build/toolchains/*.toml")],
)
def test_the_first_releases_own_files_fit_the_current_schemas(new, kind, pattern):
    schema, files = json.loads(new("schema", kind).stdout), list(TREE.glob(pattern))
    assert files
    for file in files:
        jsonschema.validate(tomllib.loads(file.read_text()), schema)


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


@pytest.mark.parametrize(
    ("kind", "pattern", "elsewhere"),
    [
        ("recipe", "recipes/*.toml", set()),
        ("variants", "variants.toml", {"registry", "public_key"}),  # in test_trust.py
        ("toolchain", "build/toolchains/*.toml", set()),
        ("host", "*.json", {"rocm"}),  # here it is spelled hip
    ],
)
def test_the_samples_use_every_key_of_the_first_releases_formats(kind, pattern, elsewhere):
    schema = json.loads((TREE / f"docs/schemas/{kind}.json").read_text())
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())}
    read = json.loads if kind == "host" else tomllib.loads
    samples = [read(file.read_text("utf-8")) for root in (TREE, PROJECT, WRITTEN) for file in root.glob(pattern)]
    assert keys - keys_in(samples) == elsewhere
