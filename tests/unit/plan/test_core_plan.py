"""What a core's plan takes from `tls_option` and `commit_option`."""

import pytest
from pydantic import ValidationError

from variantkit.config.project import Project
from variantkit.model.policy.tls import TlsLibrary, TlsPin
from variantkit.model.recipe.recipe import Source
from variantkit.model.recipe.tables import CompileHint
from variantkit.plan import Inputs, Planner

PROJECT = Project.load()
LLAMA = PROJECT.recipe("llama")


def planner(variants=PROJECT.variants, **changes):
    return Planner.for_any_machine(Inputs(LLAMA.model_copy(update=changes)), variants, "linux/x86_64")


@pytest.mark.parametrize(
    ("source", "commit"),
    [
        (LLAMA.source, LLAMA.source.upstream_commit),
        (Source(git="elsewhere", commit="a" * 40), "a" * 40),
        (Source(path="tree"), None),
        (Source(path="tree", upstream_commit='"; not a commit'), None),
    ],
)
def test_the_commit_is_that_of_the_source_in_use(source, commit):
    assert planner(source=source).core().options.get("LLAMA_BUILD_COMMIT") == commit


def test_a_core_for_windows_has_the_launcher_and_no_worker():
    def core(platform, launcher="one"):
        inputs = Inputs(PROJECT.recipe("whisper"), additions={"launcher": launcher})
        return Planner.for_any_machine(inputs, PROJECT.variants, platform).core()

    windows, linux = core("windows/x86_64"), core("linux/x86_64")
    assert (windows.has_launcher, windows.has_worker) == (True, False)
    assert (linux.has_launcher, linux.has_worker) == (False, True)
    assert core("windows/x86_64", "another").part.key != windows.part.key
    assert core("linux/x86_64", "another").part.key == linux.part.key


def test_a_core_without_tls_has_another_key_and_the_same_modules():
    core = planner().core()
    plain = core.without_tls
    assert (core.options["LLAMA_OPENSSL"], plain.options["LLAMA_OPENSSL"], plain.tls) == (True, False, None)
    assert core.part.key != plain.part.key
    assert core.part.family == plain.part.family


def test_a_new_tls_pin_rebuilds_only_the_core_that_has_it():
    pin = TlsPin(file="openssl-3.9.9-h1_0.conda", sha256="0" * 64)
    tls = TlsLibrary(packages={"linux/x86_64": pin})
    old, new = planner(), planner(PROJECT.variants.model_copy(update={"tls": tls}))
    assert old.core().part.key != new.core().part.key
    assert old.core().without_tls.part == new.core().without_tls.part
    assert old.cpu("x64").part == new.cpu("x64").part


def test_a_stored_pin_of_boringssl_gives_way_to_openssl(tmp_path):
    (tmp_path / "variants.toml").write_text(
        f'[tls]\npypi = "grpcio"\nversion = "1.86.1"\nsha256 = "{"4" * 64}"\nlicense = "LICENSE"\n'
        'subdirectory = "third_party/boringssl-with-bazel"\nmegabytes = 14\nminutes = 1\n'
    )
    assert Project.load(tmp_path).variants == PROJECT.variants


@pytest.mark.parametrize("value", [False, 0, "OFF", "no"])
def test_a_recipe_that_switches_tls_off_needs_no_library(value):
    assert planner(options=LLAMA.options | {"LLAMA_OPENSSL": value}).core().tls is None


def test_compile_hints_are_in_the_key_of_the_core_alone():
    hinted, plain, reordered = planner(), planner(compile=None), planner(compile=LLAMA.compile[::-1])
    assert len({each.core().part.key for each in (hinted, plain, reordered)}) == 3
    assert hinted.cpu("x64").part == plain.cpu("x64").part
    assert planner(compile=()).core().part == plain.core().part


@pytest.mark.parametrize(
    "fields",
    [
        {"files": []},
        {"files": ["/etc/*.c"]},
        {"files": ["../*.c"]},
        {"files": ["a.c;b.c"]},
        {"files": ["a.c"], "optimize": "fast"},
        {"files": ["a.c"], "together": 0},
        {"files": ["a.c"], "defines": ["A=1,-mavx2"]},
    ],
)
def test_a_hint_that_cmake_would_misread_is_refused(fields):
    with pytest.raises(ValidationError):
        CompileHint.model_validate(fields)
