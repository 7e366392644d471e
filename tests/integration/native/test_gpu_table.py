"""The loader, with the table that the selector wrote, chooses what the selector would."""

import sys
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.gpu_tables import published_parts, table_conf
from support.hosts import amd_machine, host
from support.releases import NATIVE
from support.tools import REPOSITORY, in_mount, run

from variantkit.config.project import Project
from variantkit.config.reader import read_json
from variantkit.host.probe import native_file
from variantkit.model.host import Host
from variantkit.model.install.preferences import Preferences
from variantkit.runtimes import RUNTIMES
from variantkit.runtimes.vulkan.devices import DRIVERS
from variantkit.select import GpuSelector
from variantkit.sources.native import NATIVE_SOURCES

pytestmark = pytest.mark.long

PROJECT = Project.load()
VARIANTS = PROJECT.variants
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
PINS = {name: policy.visible[0] for name, policy in VARIANTS.runtimes.items() if policy.visible}
SELECTIONS = {
    "all": lambda _: True,
    "a few": lambda name: name in ("cuda12-sm61", "cuda12-sm86", "cuda12-sm120", "rocm-gfx1030", "vulkan"),
    "PTX": lambda name: "ptx" in name,
}


@cache
def parts_for(platform, selection):
    parts = published_parts(platform)
    return [part for part in parts if part.kind != "gpu" or SELECTIONS[selection](part.name)]


@cache
def conf_for(platform, selection):
    lines = table_conf(parts_for(platform, selection)).splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith("node "))


def answer_for(machine, runtime):
    """What the probe would print on that machine."""
    found, numbers = machine.runtime(runtime), {name: number for number, name in DRIVERS.items()}
    lines = []
    for device in machine.devices(runtime):
        facts = device.model_dump(exclude_none=True) | ({"runtime_driver": found.driver} if found.driver else {})
        if "driver" in facts:
            facts["driver"] = numbers.get(facts["driver"], 0)
        words = (f"{name}={str(value).lower() if isinstance(value, bool) else value}" for name, value in facts.items())
        lines.append("\t".join(["device", *words]))
    return "\n".join(["a driver's chatter", *lines, "end", ""])


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    directory, sources = tmp_path_factory.mktemp("loader"), NATIVE_SOURCES / "core/loader"
    files = [sources / f"{name}.c" for name in ("devices", "gpu_choice", "gpu_setup", "settings")]
    files += [NATIVE_SOURCES / f"os/{name}.c" for name in ("posix", "posix_programs", "linux")]
    checks = ["-Wall", "-Wextra", "-Werror", "-fsanitize=undefined", "-fno-sanitize-recover"]
    run("cc", *checks, f"-I{sources}", NATIVE / "choose.c", *files, "-o", directory / "choose")
    (directory / "variantkit-probe").write_text('#!/bin/sh\nexec cat "${0%/*}/$1"\n')
    (directory / "variantkit-probe").chmod(0o755)

    def choose(machine, selection="all", **env):
        (directory / "variantkit.conf").write_text(conf_for(machine.platform, selection))
        for runtime in RUNTIMES:
            (directory / runtime).write_text(answer_for(machine, runtime))
        names = [OVERRIDE, *PINS.values()]
        part, *values = run(directory / "choose", *names, env=dict.fromkeys(names) | env).stdout.splitlines()
        return part.split()[0], {name: value for name, value in zip(names, values, strict=False) if value}

    return choose


def check_agreement(loader, machine, selection):
    parts = parts_for(machine.platform, selection)
    selector = GpuSelector("llama", machine, parts, VARIANTS, Preferences())
    options = selector.rank_gpus([part for part in parts if part.kind == "gpu"])[0]

    name, env = loader(machine, selection)

    if not options:
        assert name == "none"
        return
    best = options[0]
    taken = selector.gpu_verdict(next(part for part in parts if part.name == name))
    # Among parts that serve the same unlike cards, the selector adds up closeness and the loader asks the first card.
    assert name == best.part.name if len(best.devices) == 1 else taken.devices == best.devices
    pin = PINS.get(best.part.runtime)
    if best.launch.visible_by == "index" and pin not in taken.env:
        assert env.pop(pin).rpartition(":")[2] == ",".join(str(device.index) for device in best.devices)
    assert env == taken.env


@pytest.mark.parametrize("selection", SELECTIONS)
def test_on_the_reported_machines(loader, selection):
    for file in sorted((REPOSITORY / "tests/cases/hosts").iterdir()):
        check_agreement(loader, read_json(file, Host), selection)


@pytest.mark.parametrize("driver", ["12.2", "12.3", "12.4", None])
@pytest.mark.parametrize("name", ["NVIDIA GeForce RTX 3090", "NVIDIA A10"])
@pytest.mark.parametrize("cards", [["8.6"], ["8.6", "8.6"], ["8.6", "6.1", "6.1"], ["3.5", "8.6"]], ids=" ".join)
def test_where_a_driver_allows_only_one_card(loader, driver, name, cards):
    devices = [{"name": name, "capability": card} for card in cards]
    check_agreement(loader, host(cuda={"driver": driver, "devices": devices}), "all")


@pytest.mark.parametrize("name", ["Mali-G720-Immortalis", "Mali-G710", "Mali-G1-Ultra"])
def test_where_a_device_is_known_to_fail(loader, name):
    device = {"name": name, "type": "integrated", "driver": "unknown"}
    check_agreement(loader, host([], arch="aarch64", vulkan={"devices": [device]}), "all")


def _runtime(device, **fields):
    return st.none() | st.fixed_dictionaries({"devices": st.lists(device, max_size=3), **fields})


def _one_of(words):
    return st.sampled_from(words.split())


CUDA = st.fixed_dictionaries({
    "name": st.sampled_from(["A card", "NVIDIA GeForce RTX 3090"]),
    "capability": st.builds("{}.{}".format, st.integers(3, 14), st.integers(0, 9)),
    "integrated": st.booleans(),
})  # fmt: skip
ROCM = st.fixed_dictionaries({"gfx": _one_of("gfx803 gfx90a gfx1030 gfx1032 gfx1036 gfx1103 gfx1151 gfx1201 gfx1300")})
VULKAN = st.fixed_dictionaries({
    "name": st.sampled_from(["A card", "AMD Radeon (RADV GFX1036)", "Mali-G720-Immortalis", "Mali-G1-Ultra"]),
    "id": _one_of("a b c"),
    "type": _one_of("discrete integrated virtual cpu"),
    "api": _one_of("1.1 1.2 1.4"),
    "driver": _one_of("radv amdvlk nvidia v3dv venus unknown"),
    "driver_version": _one_of("23.1.9 23.2 23.2.1 23.3 580.159.4"),
    "storage_16bit": st.sampled_from([True, True, False]),
})  # fmt: skip


@settings(max_examples=150, deadline=None)
@given(
    arch=_one_of("x86_64 aarch64"),
    selection=st.sampled_from(list(SELECTIONS)),
    cuda=_runtime(CUDA, driver=st.none() | _one_of("11.8 12.0 12.3 12.4 12.8 12.9 12.10 13.0")),
    rocm=_runtime(ROCM),
    vulkan=_runtime(VULKAN),
    sycl=_runtime(st.fixed_dictionaries({"integrated": st.booleans()})),
)
def test_on_any_machine(loader, arch, selection, cuda, rocm, vulkan, sycl):
    check_agreement(loader, host([], arch=arch, cuda=cuda, rocm=rocm, vulkan=vulkan, sycl=sycl), selection)


@pytest.mark.parametrize(
    ("variables", "part"),
    [
        ({"ROCR_VISIBLE_DEVICES": "1"}, "rocm-gfx1201"),
        ({"ROCR_VISIBLE_DEVICES": "gpu-a"}, "rocm-gfx1030"),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, "rocm-gfx90a"),
        ({"HIP_VISIBLE_DEVICES": ""}, "none"),
    ],
)
def test_the_users_own_list_of_devices_decides_and_is_kept(loader, variables, part):
    devices = [{"gfx": "gfx1030", "id": "GPU-a1"}, {"gfx": "gfx1201", "id": "GPU-b1"}, {"gfx": "gfx90a"}]

    name, env = loader(host(rocm={"devices": devices}), **variables)

    assert name == part
    assert env.get("ROCR_VISIBLE_DEVICES") == variables.get("ROCR_VISIBLE_DEVICES")


@pytest.mark.parametrize(
    ("render_nodes", "env"),
    [((128, 129, 130), {}), ((129, 130), {}), ((), {}), ((128, 129, 130), {f"{OVERRIDE}_2": "10.3.0"})],
)
def test_the_loaders_probe_reads_amds_topology_as_detect_does(tmp_path, render_nodes, env):
    mounts = amd_machine(tmp_path, [(110501, 0), (100302, 7), (90010, 2**63 + 9)], render_nodes)
    env = {"CUDA_VISIBLE_DEVICES": None} | env
    detecting = "from variantkit import api; print(api.detect().model_dump_json())"

    detected = Host.model_validate_json(in_mount(mounts, sys.executable, "-c", detecting, env=env).stdout)
    lines = in_mount(mounts, native_file("variantkit-probe"), "rocm", "lines", env=env).stdout.splitlines()

    probed = [dict(fact.split("=") for fact in line.split("\t")[1:]) for line in lines if line.startswith("device")]
    assert len(probed) == (len(render_nodes) or 3)
    assert [(each["name"], each["gfx"], each.get("id"), int(each["index"])) for each in probed] == [
        (device.name, device.gfx, device.id, device.index) for device in detected.devices("rocm")
    ]
    assert {each["accessible"] for each in probed} == {"true" if render_nodes else "false"}
