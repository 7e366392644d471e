"""What is left out after a part has failed to compile."""

import pytest

from variantkit.builder.fallbacks import fallback_for
from variantkit.config.project import Project
from variantkit.plan import Inputs, Planner

PROJECT = Project.load()
WHISPER = PROJECT.recipe("whisper")
FORK = WHISPER.with_source(WHISPER.source)
PLANNER = Planner.for_any_machine(Inputs(WHISPER), PROJECT.variants, "linux/x86_64")
WORKER = "CMakeFiles/variantkit-worker.dir/variantkit-worker.cpp.o"


def tried(planned, recipe, step):
    """What is left out, in order, while the same step goes on failing; and the plan after the first."""
    left_out, plans = [], []
    while fallback := fallback_for(
        planned, recipe, f"[1/2] Building\nFAILED: [code=1] {step}\n/src/clash.cpp:1:2: error: no\n"
    ):
        planned = fallback.applied(planned)
        left_out.append(fallback.what)
        plans.append(planned)
    return left_out, plans[0]


@pytest.mark.parametrize(
    ("step", "option"),
    [
        ("CMakeFiles/ggml-cpu.dir/native/cpu/kernels/dispatch.cpp.o", "VARIANTKIT_KERNELS"),
        ("CMakeFiles/ggml-cpu.dir/variantkit-hooked/ggml/src/ggml-cpu/ggml-cpu.c.o", "VARIANTKIT_CPU_HOOKS"),
    ],
)
def test_a_module_goes_without_the_addition_that_failed(step, option):
    usual = PLANNER.cpu("haswell")
    left_out, planned = tried(usual, WHISPER, step)
    assert (len(left_out), planned.options) == (2, usual.options | {option: False})


def test_only_another_source_goes_without_its_worker():
    assert not tried(PLANNER.core(), FORK, WORKER)[1].has_worker
    assert tried(PLANNER.core(), WHISPER, WORKER)[0] == ["the compile hints"]


def test_a_hook_of_the_core_is_never_left_out():
    step = "CMakeFiles/ggml.dir/variantkit-hooked/ggml/src/ggml-backend-reg.cpp.o"
    assert tried(PLANNER.core(), FORK, step)[0] == ["the compile hints"]


def test_files_that_clash_are_compiled_apart_before_all_hints_go():
    usual = PLANNER.core()
    left_out, planned = tried(usual, FORK, "CMakeFiles/common.dir/variantkit-together/common-2-0.cpp.o")
    assert left_out == ["some compile hints", "the compile hints"]
    assert planned.options == usual.options | {"VARIANTKIT_APART": "clash.cpp"}


def test_a_fault_of_the_machine_leaves_nothing_out():
    log = "FAILED: cpu/kernels/dispatch.cpp.o\nc++: fatal error: Killed signal terminated program cc1plus"
    assert fallback_for(PLANNER.cpu("haswell"), FORK, log) is None
