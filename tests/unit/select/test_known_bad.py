"""The known-bad toolkits, drivers and devices of variants.toml, on both sides of each boundary."""

import re

import pytest
from pydantic import ValidationError
from support.gpu_tables import published_parts
from support.hosts import host

from variantkit.config.project import Project
from variantkit.model.base import is_older
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.policy.variants import Variants
from variantkit.runtimes import rules_for
from variantkit.select import GpuSelector
from variantkit.select.table import runtime_tables

PROJECT = Project.load()
VARIANTS = PROJECT.variants
FAULTS = VARIANTS.bad_drivers | VARIANTS.bad_toolkits
CUDA = rules_for("cuda", VARIANTS)
PARTS = published_parts("linux/x86_64")
GEFORCE = "NVIDIA GeForce RTX 3090"


def best(machine, engine="llama", gpu="auto", parts=PARTS):
    request = Preferences(gpu=GpuChoice.parse(gpu, VARIANTS))
    modules = [part for part in parts if part.kind == "gpu"]
    return next(iter(GpuSelector(engine, machine, parts, VARIANTS, request).rank_gpus(modules)[0]), None)


def cards(count, driver, name=GEFORCE):
    return host(cuda={"driver": driver, "devices": [{"name": name, "capability": "8.6"}] * count})


@pytest.mark.parametrize("name", FAULTS)
def test_every_entry_has_a_public_source_and_can_apply(name):
    fault = FAULTS[name]
    assert re.fullmatch(r"https://\S+", fault.source)
    assert fault.reason
    assert fault.before is None or is_older(fault.since, fault.before)


def test_no_entry_condemns_a_whole_runtime_or_names_an_unknown_engine():
    for bad in VARIANTS.bad_drivers.values():
        assert bad.driver or bad.devices
        assert [PROJECT.recipe(engine).name for engine in bad.engines] == list(bad.engines)


def test_a_bad_toolkit_must_be_of_a_known_runtime():
    fields = VARIANTS.model_dump() | {"bad_toolkits": {"own": {"runtime": "cudda", "reason": "", "source": ""}}}
    with pytest.raises(ValidationError, match=r"bad_toolkits\.own names the unknown runtime"):
        Variants.model_validate(fields)


def test_only_the_releases_of_nvcc_that_miscompile_are_bad():
    versions = [None, "12.9.86", "13.1.115", "13.2.51", "13.2.78", "13.2.86", "13.3.33", "13.20.1"]
    assert list(filter(CUDA.bad_toolkit, versions)) == ["13.2.51", "13.2.78"]
    assert rules_for("rocm", VARIANTS).bad_toolkit("13.2.51") is None


@pytest.mark.parametrize("toolkit", ["cuda", *CUDA.policy.toolkits])
def test_the_portable_toolchain_cannot_solve_to_a_bad_nvcc(toolkit):
    pins = dict(package.partition("=")[::2] for package in PROJECT.toolchain("portable").runtimes[toolkit].packages)
    release = pins["cuda-version"]
    possible = [pins["cuda-nvcc-impl"]] if pins["cuda-nvcc-impl"] else [f"{release}.{patch}" for patch in range(300)]
    assert re.fullmatch(r"[0-9]+\.[0-9]+", release)
    assert not any(map(CUDA.bad_toolkit, possible))


@pytest.mark.parametrize(
    ("driver", "name", "used"),
    [("12.2", GEFORCE, 3), ("12.3", GEFORCE, 1), ("12.4", GEFORCE, 3), (None, GEFORCE, 3), ("12.3", "NVIDIA A10", 3)],
)
def test_driver_545_gets_one_geforce_card(driver, name, used):
    assert len(best(cards(3, driver, name)).devices) == used


def test_the_other_cards_are_hidden_with_the_reason_unless_the_runtime_is_named():
    unasked, named = best(cards(2, "12.3")), best(cards(2, "12.3"), gpu="cuda")
    assert (unasked.env, named.env) == ({"CUDA_VISIBLE_DEVICES": "0"}, {})
    for option in (unasked, named):
        assert re.search(r"driver 545.*https://.*update it to 12\.4", option.warnings[0])


def test_one_card_with_driver_545_is_used_without_a_warning():
    option = best(cards(1, "12.3"))
    assert (option.env, option.warnings) == ({}, ())


@pytest.mark.parametrize(
    ("name", "driver", "engines"),
    [
        ("Mali-G720-Immortalis", "unknown", []),
        ("Mali-G710", "unknown", ["llama", "whisper"]),
        ("Mali-G1-Ultra MC12", "unknown", ["llama"]),
        ("Turnip Adreno (TM) 650", "turnip", ["llama"]),
        ("Turnip Adreno (TM) 750", "turnip", ["llama", "whisper"]),
    ],
)
def test_a_device_with_wrong_output_is_used_only_when_named(name, driver, engines):
    machine = host(vulkan={"devices": [{"name": name, "driver": driver, "type": "integrated"}]})
    for engine in ("llama", "whisper"):
        assert bool(best(machine, engine)) == (engine in engines)
        assert bool(best(machine, engine, "vulkan").warnings) == (engine not in engines)


@pytest.mark.parametrize(("name", "is_used"), [("AMD Radeon Pro Vega 64X", False), ("Apple M1", True)])
def test_whisper_passes_over_a_radeon_under_metal(name, is_used):
    metal = next(part for part in published_parts("darwin/aarch64") if part.runtime == "metal")
    machine = host(os="darwin", metal={"devices": [{"name": name}]})
    assert bool(best(machine, "whisper", parts=[metal.model_copy(update={"platform": machine.platform})])) == is_used


@pytest.mark.parametrize("targets", [["gfx1150"], ["gfx1151"], ["gfx1200", "gfx1200"]], ids=" ".join)
def test_a_fault_that_is_fixed_or_not_the_chips_own_refuses_nothing(targets):
    assert len(best(host(rocm={"devices": [{"gfx": gfx} for gfx in targets]})).devices) == len(targets)


@pytest.mark.parametrize("is_required", [False, True])
def test_the_launch_table_refuses_a_device_unless_the_runtime_was_named(is_required):
    parts = [part for part in PARTS if part.runtime == "vulkan"]
    (table,) = runtime_tables("llama", parts, VARIANTS, allow_software=False, is_required=is_required)
    assert any("name~*Mali-G720*" in row.tests and not row.uses for row in table.rows) != is_required
