"""Faults for `native/faulty_device.c`. They come from the engines, ggml and its backends, not from the self-test."""

import os
import re
import shutil
import subprocess

from support import engines, graphs
from support.tools import compile_c, run
from variantkit.selftest.operators import read_proof
from variantkit.system.processes import Outcome

# Where CUDA, Vulkan, Metal or SYCL changes kernels, by the number of tokens.
PRODUCT_BATCHES = ("1-1", "2-3", "4-8", "9-32", "33-64", "65-128", "129-256", "257")
EXPERT_BATCHES = ("1-1", "2-8", "9-31", "32-128", "129")
ATTENTION_BATCHES = ("1-1", "2-2", "3-8", "9-19", "20-63", "64")
HEAD_SIZES = (64, 80, 96, 112, 128, 256)
COPIES = [f"{manner}{route}" for manner in ("", "async ") for route in ("upload", "download", "within", "0-1", "1-0")]
MEGABYTE = 1 << 20

# Each is as close to its report as the report allows. Some give only a symptom.
REPORTS = {
    "vibe 655": {"operator": "FLASH_ATTN_EXT", "batch": 1500, "damage": "one-nan"},
    "nix-amd-ai 105": {"integrated": 1, "pinned": 1, "damage": "last-row"},
    "legacy-rocm-build 6342": {"cards": 2, "copy": "async 0-1"},
    "ollama 1881": {"cards": 2, "copy": "1-0"},
    "unsloth 4849": {"operator": "MUL_MAT", "type": "iq3_s", "damage": "block-tail"},
    "llama.cpp 23241": {"operator": "MUL_MAT", "batch": 9, "length": 256, "damage": "ten-percent"},
    "llama.cpp 14525": {"operator": "GET_ROWS", "bytes": 1 << 31, "damage": "last-row"},
    "whisper.cpp 2814": {"work": 10**10, "damage": "nothing-written"},
}


def weight_types():
    """Those that a model file can have, from ggml's header."""
    header = (engines.source_tree("whisper") / "ggml/include/ggml.h").read_text()
    names = re.findall(r"(?m)^ +GGML_TYPE_(\w+) += \d", header)
    others = r"I\d+|F64|Q8_1|Q8_K|COUNT"
    return [name.lower().replace("_k", "_K") for name in names if not re.fullmatch(others, name)]


def _sizes():
    for quantised in (0, 1):
        product = {"operator": "MUL_MAT", "quantised": quantised}
        yield from (product | {"batch": batch} for batch in PRODUCT_BATCHES)
        yield from (product | {"length": length, "batch": batch} for length in (2048, 8192) for batch in ("1-1", "9"))
        yield product | {"rows": 65536}
    yield from ({"operator": "MUL_MAT_ID", "batch": batch} for batch in EXPERT_BATCHES)
    yield from ({"operator": "FLASH_ATTN_EXT", "batch": batch} for batch in ATTENTION_BATCHES)
    yield from ({"operator": "FLASH_ATTN_EXT", "head": f"{size}-{size}"} for size in HEAD_SIZES)
    yield from ({"operator": "FLASH_ATTN_EXT", "length": keys} for keys in (1024, 4096, 32768))
    yield from ({"operator": name, "length": 1025} for name in ("NORM", "RMS_NORM", "SOFT_MAX"))
    yield {"operator": "SOFT_MAX", "length": 16385}
    yield {"operator": "GET_ROWS", "rows": 65536}


def by_kind():
    signatures = sorted(graphs.listed("whisper", "llama"))
    uses = [{"operator": "MUL_MAT", "batch": "1-1"}, {"operator": "MUL_MAT", "batch": 9}, {"operator": "MUL_MAT_ID"}]
    return {
        "operators": [{"signature": each, "damage": "one-number"} for each in signatures],
        "operators, from 256 rows on": [{"signature": each, "batch": 256, "damage": "last-row"} for each in signatures],
        "types": [use | {"type": each, "damage": "block-tail"} for each in weight_types() for use in uses],
        "sizes": [size | {"damage": "last-row"} for size in _sizes()],
        "copies": [
            {"cards": 1 + ("-" in copy), "copy": copy, "bytes": least} for copy in COPIES for least in (0, MEGABYTE)
        ],
        "reports": list(REPORTS.values()),
    }


def described(fault):
    return "".join(f";{key}={value}" for key, value in fault.items()) + ";"


class FaultyMachine:
    """A copy of a whisper install that has the faulty backend as its GPU."""

    def __init__(self, install, level, directory):
        library = shutil.copytree(install / "lib", directory / "lib")
        ggml = engines.source_tree("whisper") / "ggml"
        source = (engines.HERE / "native/faulty_device.c").read_text()
        compile_c(library / "libggml-faulty.so", source, "-shared", "-fPIC", f"-I{ggml}/include", f"-I{ggml}/src")
        with (library / "variantkit.conf").open("a") as settings:
            settings.write("\ngpu faulty Faulty libggml-faulty.so\n")
        self.command = [library / "variantkit-selftest", "Faulty"]
        self.module = library / f"libggml-cpu-{level}.so"

    def _environment(self, fault):
        return {"FAULT": described(fault), "FAULTY_MODULE": str(self.module)}

    def proof(self, **fault):
        done = run(*self.command, env=self._environment(fault), status=None)
        return read_proof(Outcome(done.returncode, done.stdout, done.stderr), "Faulty")

    def catches(self, fault):
        """Stops at the first wrong number. A crash is not a catch: it would be the stand-in's own."""
        env = os.environ | self._environment(fault)
        with subprocess.Popen(
            self.command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as child:
            for line in child.stdout:
                event, _, value = line.partition("\t")
                if event == "limit":
                    limit = float(value)
                elif event == "error" and not float(value) <= limit:
                    child.kill()
                    return True
        assert child.returncode == 0, fault
        return False
