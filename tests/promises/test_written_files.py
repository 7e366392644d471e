"""Recipes, variants, toolchains and host files that a released commit read still read, and mean the same."""

import json
import platform
import tomllib
from pathlib import Path

import jsonschema
import pytest
from promises.compare import lost_values
from promises.releases import SECOND, only
from support.hosts import ARM_DOTPROD, SSE42, host_file, rocm
from support.tools import compile_c

WRITTEN = Path(__file__).with_name("written")
PROJECT = WRITTEN / "project"
EXTENSIONS = WRITTEN / "extensions"
"""A project with the keys that came with the second release."""
CHOICE = ("cpu", "gpu", "gpu_parts", "env")


def same_choice(old, new, *arguments):
    before = old.json("select", *arguments)
    assert lost_values(before, new.json("select", *arguments), *CHOICE) == []
    return before


def planned(release, *arguments):
    """Parts may be shared out among jobs in any way."""
    jobs = release.json("matrix", *arguments)["jobs"]
    keys = ("engine", "platform", "runner", "container")
    return {(part, *(str(job[key]) for key in keys)) for job in jobs for part in job["parts"].split(",")}


def offers(release, project):
    available = release.json("list", "--project", project)["available"]
    return {each["engine"]: [each["version"], each["revision"]] for each in available}


def test_a_project_offers_the_same_engines(old, new, tree):
    for project in (tree, PROJECT):
        own = [recipe.stem for recipe in project.glob("recipes/*.toml")]
        assert own
        assert lost_values(offers(old, project), offers(new, project), *own) == []


@only(SECOND)
def test_recipes_resolve_to_the_same_keys(old, new, tree):
    for project in (tree, tree / "examples/stable-diffusion", PROJECT):
        for recipe in project.glob("recipes/*.toml"):
            arguments = ["recipe", recipe.stem, "--project", project]
            assert lost_values(tomllib.loads(old(*arguments).stdout), tomllib.loads(new(*arguments).stdout)) == []


@only(SECOND)
def test_an_extension_an_exclusion_and_a_runner_apply(old, new):
    recipe = tomllib.loads(new("recipe", "mine", "--project", EXTENSIONS).stdout)
    assert {"llama-server", "llama-imatrix"} <= set(recipe["programs"])
    assert (recipe["options"]["GGML_CPU_REPACK"], recipe["rebuilds"]) == (False, {"linux/x86_64/core": 1, "vulkan": 2})

    arguments = ["--project", EXTENSIONS, "--toolchain", "labelled"]
    before = planned(old, *arguments)
    assert {part for part, *_ in before} & {"sse42", "haswell"} == {"haswell"}
    assert any(part == "vulkan" and "large-disk" in runner for part, _, _, runner, _ in before)
    assert planned(new, *arguments) == before


@only(SECOND)
def test_a_host_file_with_the_second_releases_keys_chooses_the_same(old, new):
    assert same_choice(old, new, "llama", "--host", WRITTEN / "wsl.json")["gpu"] == "sycl"


def test_a_forks_whole_copy_plans_every_part_that_it_did(old, new, tree):
    before = planned(old, "--project", tree)
    assert {"armv8.2_1", "apple_m1", "cuda12-sm61", "rocm-gfx1030", "metal"} <= {part for part, *_ in before}
    assert before - planned(new, "--project", tree) == set()


def test_a_forks_whole_copy_chooses_the_same(old, new, tree, hosts, tmp_path):
    arm = host_file(tmp_path / "arm.json", ARM_DOTPROD, arch="aarch64", vulkan={"devices": [{"name": "Mali"}]})
    chosen = [
        same_choice(old, new, "llama", "--project", tree, "--host", host)["gpu"]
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


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it assembles x86 code")
def test_a_projects_excuse_applies(new, tmp_path):
    module = tmp_path / "libggml-cpu-sse42.so"
    compile_c(module, 'void own_code(void) { __asm__("vzeroupper"); }', "-shared", "-fPIC")
    assert new.json("audit", module)["cpu_flags"]
    assert new.json("audit", module, "--project", PROJECT)["cpu_flags"] == []


def test_a_detected_host_file_chooses_the_same(old, new, stored, tmp_path):
    (tmp_path / "host.json").write_text(old("detect", "--json", env=stored.cards("61,75")).stdout)
    chosen = same_choice(old, new, "qwentts", "--from", stored.ref("signed-1"), "--host", tmp_path / "host.json")
    assert (chosen["gpu_parts"], list(chosen["env"])) == (["cuda12-sm75"], ["CUDA_VISIBLE_DEVICES"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_host_file_with_every_key_and_loose_spellings_chooses_the_same(old, new, tmp_path, encoding):
    text = (WRITTEN / "host.json").read_text("utf-8").replace("GTX", "Carte vidéo")
    (tmp_path / "host.json").write_text(text, encoding, newline="\r\n")
    chosen = same_choice(old, new, "llama", "--host", tmp_path / "host.json")
    assert (chosen["cpu"], chosen["gpu"]) == ("haswell", "cuda")
    assert "Carte vidéo 1070" in new("select", "llama", "--host", tmp_path / "host.json").text


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [("recipe", "recipes/*.toml"), ("variants", "variants.toml"), ("toolchain", "build/toolchains/*.toml")],
)
def test_the_released_files_fit_the_current_schemas(new, tree, kind, pattern):
    schema, files = json.loads(new("schema", kind).stdout), list(tree.glob(pattern))
    assert files
    for file in files:
        document = tomllib.loads(file.read_text())
        # The reader migrates this table, as the tests of a fork's whole copy show. The schema has only its new form.
        document.pop("tls", None)
        jsonschema.validate(document, schema)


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
def test_the_samples_use_every_key_of_the_released_formats(tree, kind, pattern, elsewhere):
    schema = json.loads((tree / f"docs/schemas/{kind}.json").read_text())
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())}
    read = json.loads if kind == "host" else tomllib.loads
    samples = [
        read(file.read_text("utf-8")) for root in (tree, PROJECT, EXTENSIONS, WRITTEN) for file in root.glob(pattern)
    ]
    assert keys - keys_in(samples) == elsewhere
