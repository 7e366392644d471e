"""Every command that a log is given is one that the command line takes, and the selector accepts on that hardware."""

import io
import json
import re
import shlex
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest
import typer

from variantkit import api
from variantkit.cli.app import app
from variantkit.doctor.crashes.advice import for_system
from variantkit.doctor.crashes.patterns import case_lists, cause_rules, programs
from variantkit.doctor.logs import diagnose
from variantkit.model.host import Host

CASES = Path(__file__).parents[2] / "cases"
AMD = ["gfx803", "gfx900", "gfx906", "gfx90c", "gfx1010", "gfx1030", "gfx1031", "gfx1103", "gfx1152", "gfx1201"]
NVIDIA = [("3.5", "11.4"), ("5.2", "12.2"), ("6.1", "11.8"), ("6.1", "13.0"), ("8.6", "12.8"), ("12.0", "12.9")]
COMMAND_LINE = typer.main.get_command(app)


def fixes(log):
    return [each.fix for each in diagnose(io.BytesIO(log.encode())).findings]


def options(fix):
    program, command, *words = shlex.split(fix)
    assert program == "variantkit"
    return COMMAND_LINE.commands[command].make_context(command, words).params


def select(fix, arch="x86_64", **runtimes):
    """Raises if `install` or `export` would refuse. The GPU has a Vulkan driver too, as the finding asks."""
    profile = {"os": "linux", "arch": arch, "cpu": {"flags": []}, "vulkan": {"devices": [{"api": "1.2"}]}}
    given = options(fix)
    gpu = given.get("gpu") or next(iter(given.get("gpus") or ()), None)
    api.select(given.get("engine") or given["engines"][0], gpu=gpu, host=Host.model_validate(profile | runtimes))
    return gpu


@pytest.mark.parametrize("start", ["llama_model_load:", "exec /backends/rocm-whisper/run.sh"])
def test_an_amd_gpu_gets_rocm_only_where_it_has_a_part(start):
    offered = {}
    for gfx in AMD:
        (fix,) = fixes(f"{start}\nDevice 0: Radeon, {gfx} (0x0), VMM: no\nROCm error: invalid device function\n")
        offered[gfx] = select(fix, rocm={"devices": [{"gfx": gfx}]})
    assert [gfx for gfx in AMD if offered[gfx] != "vulkan"] == ["gfx1030", "gfx1031", "gfx1152", "gfx1201"]


def test_an_nvidia_gpu_gets_cuda_only_where_its_driver_runs_a_part():
    offered = []
    for capability, driver in NVIDIA:
        listing = f'msg="inference compute" id=GPU-1 library=cuda compute={capability} driver={driver} name="Card"'
        (fix,) = fixes(f"{listing}\nCUDA error: no kernel image is available\n")
        offered.append(select(fix, cuda={"driver": driver, "devices": [{"capability": capability}]}))
    assert offered == ["vulkan", "cuda", "vulkan", "cuda", "cuda", "cuda"]


def test_the_architecture_in_the_log_decides_which_parts_exist():
    log = "Device 0: Radeon, gfx1100 (0x1100), VMM: no\nROCm error: invalid device function\n"
    (fix,) = fixes(f"built with cc for aarch64-linux-gnu\n{log}")
    assert select(fix, "aarch64", rocm={"devices": [{"gfx": "gfx1100"}]}) == "vulkan"


def test_an_intel_mac_is_not_offered_metal_or_vulkan():
    (fix,) = fixes("built with clang for x86_64-apple-darwin23\nggml_vulkan: Compute pipeline creation failed\n")
    assert fix == "variantkit install llama --gpu none"


def test_the_level_without_amx_fits_a_cpu_that_has_amx():
    (fix,) = fixes((CASES / "logs/amx-segfault.log").read_text("utf-8"))
    flags = json.loads((CASES / "hosts/xeon-phi.json").read_text("utf-8"))["cpu"]["flags"]
    flags += ["avx512vl", "avx512dq", "avx512bw", "avx512vbmi", "avx512_vnni", "avx512_bf16", "amx_tile", "amx_int8"]
    host = Host.model_validate({"os": "linux", "arch": "x86_64", "cpu": {"flags": flags}})
    assert api.select("llama", cpu=options(fix)["cpu"], host=host).cpus[0].name == "icelake"


def test_every_command_of_every_case_parses():
    logs = [file.read_text(encoding="utf-8") for file in (CASES / "logs").glob("*.log")]
    for file in (CASES / "logs-by-subject").glob("*.toml"):
        logs += [case["log"] for case in tomllib.loads(file.read_text(encoding="utf-8")).values()]
    endings = {fix.rpartition("run: ")[2] for log in logs for fix in fixes(log)}
    commands = {ending for ending in endings if ending.startswith("variantkit ")}
    assert {options(fix).get("engine") for fix in commands} == {"llama", "whisper", "qwentts", None}


LINUX_WORDS = r"Linux|/dev/|sudo|systemd|dmesg|ulimit|\bLD_|libgomp|Mesa|nvidia_uvm|iommu|--gpus|cgroup|HSA_"
ON_LINUX_ALONE = {"stub-driver", "amx-refused", "radv-heap-corruption", "static-tls"}
NEVER_ON_MACOS = {"driver-mismatch", "driver-not-started", "gpu-gone", "no-gpu-device", "gpu-access", "no-sycl-device"}
NEVER_ON_MACOS |= {"container-runtime"}


def texts(system):
    """All that may be said of each cause, without the programs' settings."""
    for rule in cause_rules():
        advice = (rule.windows,) if system == "windows" and rule.windows else rule.advice
        cases = [case for case in case_lists().get(rule.cases, ()) if re.search(case.when.get("system", ""), system)]
        in_cases = [each for case in cases for each in (*case.details, *case.advice)]
        yield rule.id, " ".join(for_system([rule.cause, *rule.details, *advice, *in_cases], system, defaultdict(str)))


@pytest.mark.parametrize(("system", "impossible"), [("windows", set()), ("macos", NEVER_ON_MACOS)])
def test_only_linux_gets_advice_for_linux(system, impossible):
    assert {name for name, text in texts(system) if re.search(LINUX_WORDS, text)} <= ON_LINUX_ALONE | impossible


def test_no_cause_names_one_programs_setting():
    settings = r"--(?:n-gpu-layers|ctx-size|ubatch|no-gpu|no-mmap|flash-attn|threads|main-gpu)|num_(?:gpu|ctx|thread)"
    assert [name for name, text in texts("linux") if re.search(settings, text)] == []


@pytest.mark.parametrize("system", ["linux", "macos", "windows", "android"])
def test_every_program_gets_advice_on_every_system(system):
    lists = [rule.advice for rule in cause_rules() if rule.advice and not (system == "windows" and rule.windows)]
    lists += [case.advice for cases in case_lists().values() for case in cases]
    everywhere = dict.fromkeys(set.intersection(*(set(each.settings) for each in programs())) | {"current"}, "so")
    assert [advice for advice in lists if not for_system(advice, system, everywhere)] == []
