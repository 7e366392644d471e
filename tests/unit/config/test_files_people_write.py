import json
import re
import tomllib
from contextlib import suppress

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.hosts import profile
from support.tools import REPOSITORY

from variantkit.config.project import Project
from variantkit.config.reader import MAX_FAULTS, MAX_FILE_BYTES, read_json, read_toml
from variantkit.config.schemas import MODELS, schema
from variantkit.errors import InputError
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.install.settings import Settings
from variantkit.oci.reference import RegistryName

WHISPER = (REPOSITORY / "recipes/whisper.toml").read_text("utf-8")


def project_with(directory, name, content):
    (directory / "recipes").mkdir(exist_ok=True)
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Project.load(directory)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    saved = WHISPER.replace("\n", newline).encode(encoding)
    assert project_with(tmp_path, "recipes/whisper.toml", saved).recipe("whisper") == Project.load().recipe("whisper")


def test_a_host_as_people_spell_it(tmp_path):
    cards = {"devices": [{"capability": each} for each in ("sm_86", 8.6, "86")]}
    spelled = profile(
        ["AVX2", "sse4.2", "SSE3", "avx512vnni"],
        os="macOS",
        arch="AMD64",
        CUDA=cards,
        hip={"devices": [{"gfx": "GFX90A:xnack-"}]},
    )
    (tmp_path / "host.json").write_text(json.dumps(spelled))

    host = read_json(tmp_path / "host.json", Host)

    assert (host.platform, host.cpu.flags) == ("darwin/x86_64", ("avx2", "sse4_2", "pni", "avx512_vnni"))
    assert ({device.capability for device in host.cuda.devices}, host.rocm.devices[0].gfx) == ({"8.6"}, "gfx90a")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("ROCm", "rocm"),
        ("hip", "rocm"),
        ("gfx1030", "rocm-gfx1030"),
        ("sm_86", "cuda-sm86"),
        ("8.6", "cuda-sm86"),
        ("CUDA12-SM_61", "cuda12-sm61"),
        ("CPU", "none"),
        ("ROCm6-gfx1030", "rocm6-gfx1030"),
    ],
)
def test_gpu_spellings(variants, typed, meant):
    assert str(GpuChoice.parse(typed, variants)) == meant


def test_all_faults_come_together_with_lines_and_suggestions(tmp_path):
    broken = (
        re.sub(r"version = .*", "version = 1.8", WHISPER, count=1)
        .replace("programs =", "progams =")
        .replace("subdirectory", "subdir")
        .replace("{audio}", "{audo}")
    )
    lines = {
        word: next(number for number, line in enumerate(broken.splitlines(), 1) if word in line)
        for word in ("progams", "= 1.8", "subdir", "{audo}")
    }
    with pytest.raises(InputError) as caught:
        project_with(tmp_path, "recipes/whisper.toml", broken).recipe("whisper")
    assert f"line {lines['progams']}: progams: unknown key. Did you mean 'programs'?" in caught.value.message
    assert f"line {lines['= 1.8']}: version: write the version in quotes" in caught.value.message
    assert f"line {lines['subdir']}: source.subdir: unknown key. Did you mean 'subdirectory'?" in caught.value.message
    assert f"line {lines['{audo}']}: inference.args.3: '{{audo}}' is not a placeholder" in caught.value.message


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("recipes/whisper.toml", WHISPER.replace("format = 1", "format = 2"), "upgrade variantkit"),
        ("recipes/whisper.toml", WHISPER.replace("sha256 =", "# "), "must be pinned: add sha256"),
        ("recipes/whisper.toml", WHISPER.replace('"vulkan"', '"vulcan"'), "Did you mean 'vulkan'"),
        ("recipes/whisper.toml", WHISPER.replace('"LICENSE"', '"../LICENSE"'), "does not use '..'"),
        ("recipes/whisper.toml", WHISPER.replace('"whisper-bench"', '"a; b"'), "does not have the form"),
        ("recipes/whisper.toml", WHISPER.replace('"', "\u201c"), "not valid TOML"),
        ("recipes/whisper.toml", "\ndescription = 'caf\xe9'".encode("latin-1"), "not UTF-8 .* at line 2"),
        ("recipes/whisper.toml", b"#" * (MAX_FILE_BYTES + 1), "limit of 1 MiB"),
        ("recipes/whisper.toml", WHISPER.replace("total size", "a{99999999999}"), "not a regular expression"),
        ("recipes/whisper.toml", WHISPER.replace("total size", "(" * 5000), "not a regular expression"),
        *(("variants.toml", ".".join("a" * depth) + " = 1", "nests deeper") for depth in (40, 3000, 400_000)),
        ("variants.toml", "a = " + "[" * 3000 + "]" * 3000, "nests deeper"),
        ("variants.toml", "".join(f"cpu.x86_64.l{rank}.rank = {rank}\n" for rank in range(999)), "at most 200"),
        ("variants.toml", "[cpu.x86_64.new]\nrank = 50\nextends = 'x64'", "same rank"),
        ("variants.toml", "[cpu.x86_64.new]\nrank = 5\nextends = 'haswell'", "lower rank"),
        ("variants.toml", "[cpu.x86_64.haswell]\nflags = ['avx3']", "unknown flag 'avx3'"),
        (
            "variants.toml",
            "\n[runtimes.cuda]\ntargts = 1",
            "line 3: runtimes.cuda.targts: unknown key. Did you mean 'targets'",
        ),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_fault_is_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        project_with(tmp_path, name, content).recipe("whisper")


def test_a_file_at_the_limit_is_searched_a_bounded_number_of_times(tmp_path):
    keys = "".join(f"key{number} = 1\n" for number in range(40_000))
    (tmp_path / "config.toml").write_text("\n" * 400_000 + keys, newline="")
    with pytest.raises(InputError, match="has 40000 faults") as caught:
        read_toml(tmp_path / "config.toml", Settings)
    lines = caught.value.message.splitlines()[1:]
    assert (len(lines), lines[0].startswith("  line 400001: key0: unknown key.")) == (MAX_FAULTS, True)


def test_a_project_adds_to_the_built_in_data(tmp_path):
    project_with(tmp_path, "variants.toml", "[cpu.x86_64.zen5]\nrank = 125\nextends = 'zen4'\nflags = ['AVX-VNNI']")
    project = project_with(
        tmp_path, "recipes/mine.toml", WHISPER.replace('"whisper"', '"mine"').replace('"rocm"', '"HIP"')
    )
    assert project.variants.level_flags("linux/x86_64", "zen5")[-2:] == ("avx512_bf16", "avx_vnni")
    assert "rocm" in project.recipe("mine").runtimes
    assert project.engine_named("Whisper.cpp") == "whisper"


def test_the_built_in_files_satisfy_their_schemas():
    files = {"recipes/*.toml": "recipe", "variants.toml": "variants", "build/toolchains/*.toml": "toolchain"}
    for pattern, name in files.items():
        for path in REPOSITORY.glob(pattern):
            jsonschema.validate(tomllib.loads(path.read_text("utf-8")), schema(name))
    assert {path.stem for path in (REPOSITORY / "docs/schemas").iterdir()} == MODELS.keys()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["devices", "flags", "gfx", "capability", "version", "env", "x"]), inner, max_size=3
        )
    ),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "file"


@given(st.sampled_from([*Host.model_fields, "HIP"]), JSON)
def test_any_host_is_refused_clearly_or_survives_a_round_trip(scratch, key, value):
    scratch.write_text(json.dumps(profile() | {key: value}))
    with suppress(InputError):
        host = read_json(scratch, Host)
        assert Host.model_validate(host.to_json()) == host


@given(st.integers(0, len(WHISPER)), st.integers(0, 20), st.binary(max_size=5))
def test_any_edit_of_a_recipe_is_read_or_refused_clearly(scratch, at, removed, inserted):
    scratch.write_bytes(WHISPER.encode()[:at] + inserted + WHISPER.encode()[at + removed :])
    with suppress(InputError):
        assert read_toml(scratch, MODELS["recipe"]).programs


@given(st.text("abcdgfmrsuvx0123689-_.:/", max_size=14))
def test_parsed_names_print_as_they_parse(variants, text):
    for prefix in ("", "cuda", "rocm-"):
        with suppress(InputError):
            choice = GpuChoice.parse(prefix + text, variants)
            assert GpuChoice.parse(str(choice), variants) == choice
    with suppress(InputError):
        name = RegistryName.parse(f"a.b{text}")
        assert RegistryName.parse(str(name)) == name
