"""The hooks that make a real install start sooner."""

import json
import math
import sys

import pytest
from support.tools import compile_c, emulated, run

pytestmark = pytest.mark.long

GELU_BEFORE_AND_AFTER_A_GRAPH = """
import ctypes, json, struct, sys

class Parameters(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("buffer", ctypes.c_void_p), ("no_alloc", ctypes.c_bool)]

def at_one():
    tables = [(ctypes.c_char * (2 << 16)).in_dll(module, f"ggml_table_{name}_f16") for name in ("gelu", "gelu_quick")]
    return [struct.unpack_from("e", table, 2 * 0x3C00)[0] for table in tables]

module = ctypes.CDLL(sys.argv[1])
module.ggml_init.restype = module.ggml_new_graph.restype = ctypes.c_void_p
module.ggml_backend_init()
before = at_one()
context = ctypes.c_void_p(module.ggml_init(Parameters(1 << 20)))
module.ggml_graph_compute_with_ctx(context, ctypes.c_void_p(module.ggml_new_graph(context)), 1)
print(json.dumps([before, at_one()]))
"""
SCORE_BEFORE_AND_AFTER_THE_LOADERS_CHECK = """
import ctypes, sys
module = ctypes.CDLL(sys.argv[1])
before = module.ggml_backend_score()
module.variantkit_prepare(False)
print(before, module.ggml_backend_score())
"""
LARGE_AND_SMALL_BUFFER = """
import ctypes, sys
allocate = ctypes.CDLL(sys.argv[1]).ggml_aligned_malloc
allocate(ctypes.c_size_t(5 << 20))
allocate(ctypes.c_size_t(1 << 20))
"""
MADVISE_SPY = """
#include <stdio.h>
#include <sys/mman.h>
int madvise(void *start, size_t size, int advice) {
    if (advice == MADV_HUGEPAGE) printf("%zu MiB, offset %zu\\n", size >> 20, (size_t)start % (2 << 20));
    return 0;
}
"""


@pytest.fixture
def module(installed, launcher, best_level):
    return launcher.with_name("installs") / installed["id"] / f"lib/libggml-cpu-{best_level}.so"


def test_the_gelu_tables_are_filled_by_the_first_graph(module):
    before, after = json.loads(run(sys.executable, "-c", GELU_BEFORE_AND_AFTER_A_GRAPH, module).stdout)
    assert before == [0, 0]
    assert after == pytest.approx([(1 + math.erf(0.5**0.5)) / 2, 1 / (1 + math.exp(-1.702))], abs=1e-3)


def test_only_variantkits_loader_is_spared_ggmls_check(module):
    old_cpu = emulated("Denverton")["VARIANTKIT_RUNNER"].split()
    scores = run(*old_cpu, sys.executable, "-c", SCORE_BEFORE_AND_AFTER_THE_LOADERS_CHECK, module).stdout
    assert scores.split() == ["0", "1"]


def test_the_whole_huge_pages_of_a_large_buffer_are_asked_for(module, tmp_path):
    spy = {"LD_PRELOAD": compile_c(tmp_path / "spy.so", MADVISE_SPY, "-shared", "-fPIC")}
    asked = run(sys.executable, "-c", LARGE_AND_SMALL_BUFFER, module.with_name("libggml-base.so"), env=spy).stdout
    assert asked == "4 MiB, offset 0\n"
