"""llama's own test-backend-ops, from the pinned source, with the CPU module that `build` makes for this machine."""

import os
import re
from pathlib import Path

import cmake
import ninja
import pytest
from support import engines, kernels
from support.tools import BUILD_CACHE, KEPT, run, vk

pytestmark = pytest.mark.backend_ops

# The cases with types that a kernel reads. Of the attention that is left to ggml, one size of head shows that it is.
QUANTISED = "q8_0|q5_0|q4_0|q4_K|q5_K|q6_K|iq4_xs"
CASES = {
    "MUL_MAT": f"type_a=(f16|bf16|{QUANTISED}),",
    "MUL_MAT_ID": f"type_a=({QUANTISED}),",
    "FLASH_ATTN_EXT": "(hsk=64,.*|max_bias=0.0+,logit_softcap=0.0+,.*)type_K=(f16|q8_0|q4_0),type_V=(f16|q8_0|q4_0),",
    "GELU": ".",
}
# The program needs only ggml, where llama's own CMake would build all of llama for it.
PROJECT = """
cmake_minimum_required(VERSION 3.28)
project(backend-ops C CXX)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}")
set(BUILD_SHARED_LIBS ON)
set(GGML_BACKEND_DL ON)
set(GGML_CPU OFF)
add_subdirectory("${LLAMA}/ggml" ggml)
add_executable(test-backend-ops "${LLAMA}/tests/test-backend-ops.cpp")
target_compile_features(test-backend-ops PRIVATE cxx_std_17)
target_compile_options(test-backend-ops PRIVATE -O1)
target_link_libraries(test-backend-ops PRIVATE ggml pthread)
"""


@pytest.fixture(scope="module")
def built():
    source = engines.source_tree("llama")
    root, program = KEPT / "backend-ops" / source.name, Path(cmake.CMAKE_BIN_DIR, "cmake")
    root.mkdir(parents=True, exist_ok=True)
    (root / "CMakeLists.txt").write_text(PROJECT)
    options = [f"-DLLAMA={source}", "-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_MAKE_PROGRAM={ninja.BIN_DIR}/ninja"]
    run(program, "-G", "Ninja", "-S", root, "-B", root / "build", *options)
    run(program, "--build", root / "build", "--parallel", len(os.sched_getaffinity(0)))
    return root / "build"


@pytest.fixture(scope="module")
def module(built, best_level, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("llama")
    vk("build", "llama", "--parts", best_level, "--quick", "--out", scratch / "layout", env=BUILD_CACHE)
    run(
        "tar",
        "-xf",
        max((scratch / "layout/blobs/sha256").iterdir(), key=lambda blob: blob.stat().st_size),
        cwd=scratch,
    )
    env = {"GGML_BACKEND_PATH": next(scratch.rglob("libggml-cpu*"))}
    return kernels.Module(best_level, engines.source_tree("llama") / "ggml/include", built, scratch, env)


def test_the_reference_is_ggmls_code_and_not_the_kernels_again(module):
    """test-backend-ops asks a second CPU backend for its reference code, by the same call as these cases."""
    (error,) = module.errors([("gelu", 1, 256)]).values()
    assert error.ours < kernels.SINGLE_PRECISION < error.ggmls
    assert '"ggml_backend_cpu_set_use_ref"' in (engines.source_tree("llama") / "tests/test-backend-ops.cpp").read_text()


def test_no_float_makes_a_kernel_less_right_than_llamas_ggml(module):
    assert module.less_right_than_ggml(kernels.over_all_floats(module)) == {}


@pytest.mark.parametrize("operator", CASES)
def test_llamas_cases_pass(built, module, operator):
    # Unless it is named, the CPU is skipped and the program succeeds.
    chosen = ["-b", "CPU", "-o", operator, "-p", CASES[operator]]
    printed = run(built / "test-backend-ops", "test", *chosen, env=module.env).stdout
    passed, tried = map(int, re.search(r"(\d+)/(\d+) tests passed", printed).groups())
    print(f"{passed} cases of {operator} passed")
    assert passed == tried > 0
