"""Runs `native/kernel_cases.c`, which describes the cases, with a real CPU module."""

from pathlib import Path
from typing import NamedTuple

from support.engines import HERE
from support.tools import compile_c, run
from variantkit.config.project import Project

# whisper's ggml rounds F16 products, attention and GELU to halves, and misses this by a factor of a hundred.
SINGLE_PRECISION = 1e-5
MASKS = NO_MASK, CAUSAL, WINDOW, SCATTERED = range(4)
Q4_0, Q8_0 = 2, 8
SUPER_FORMATS = ("q4_K", "q5_K", "q6_K", "iq4_xs")
SPECIAL_VALUES = ("nan", "inf", "-inf", "0x1.fffffep127", "-0x1.fffffep127", "65504", "0x1p-149", "-0")


class Errors(NamedTuple):
    ours: float
    ours_beside_ggml: float
    ggmls: float


class Module:
    def __init__(self, level, headers, libraries, scratch, env=None):
        self.level, self.env = level, env
        self.has_avx2 = "avx2" in Project.load().variants.level_flags("linux/x86_64", level)
        links = [f"-I{headers}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lggml", "-lggml-base", "-lm", "-ldl"]
        self.program = compile_c(scratch / "cases", (HERE / "native/kernel_cases.c").read_text(), *links)

    def _printed(self, cases):
        lines = [" ".join(map(str, case)) for case in cases]
        loaded, *printed = run(self.program, input="\n".join(lines), env=self.env).stdout.splitlines()
        assert Path(loaded).name == f"libggml-cpu-{self.level}.so"
        return [(line, answer.split()) for line, answer in zip(lines, printed, strict=True)]

    def errors(self, cases):
        return {case: Errors(*map(float, words[:-1])) for case, words in self._printed(cases)}

    def checksums(self, cases):
        return [words[-1] for _, words in self._printed(cases)]

    def inexact(self, cases, bound=SINGLE_PRECISION):
        return {case: error.ours for case, error in self.errors(cases).items() if not error.ours < bound}

    def less_right_than_ggml(self, cases):
        """Two equally precise methods still round differently, so the error may be half as large again."""
        return {
            case: error
            for case, error in self.errors(cases).items()
            if not error.ours_beside_ggml <= 1.5 * error.ggmls + SINGLE_PRECISION
        }


def products(module):
    """One for each kernel and each format that it reads."""
    formats = [("f16", 0), ("bf16", 0)]
    if module.has_avx2:
        formats += [("q8_0", 0), ("q5_0", 0), ("q4_0", 0), ("q4_0", 1), ("q4_K", 1), ("mxfp4", 1)]
        formats += [(kind, 0) for kind in SUPER_FORMATS]
    return [("product", 1, kind, "f32", repacked, 256, 32, count) for kind, repacked in formats for count in (3, 19)]


def scaled(name, lowest, highest, step):
    return [f"scale {name} 0x1p{power}" for power in (*range(lowest, highest, step), highest)]


def planted(*names):
    return [f"plant {name} {value}" for name in names for value in SPECIAL_VALUES]


def over_all_floats(module):
    """Each kernel, with each input at every size that its type holds, and with each special value in it."""
    # Near the largest float, the order of a sum decides whether it overflows. Small weights keep sums below that.
    small = "scale weights 0x1p-12"
    of_products = [f"{small} {change}" for change in (*scaled("batch", -149, 127, 4), *planted("batch"))]
    of_products += [*scaled("batch", -149, 118, 9), *scaled("weights", -26, 24, 2), *planted("weights")[:3]]
    of_half_batches = [*scaled("batch", -26, 18, 2), *planted("batch")]
    of_attention = [*scaled("queries", -149, 120, 9), *planted("queries", "keys", "values", "mask")]
    of_attention += [change for name in ("keys", "values", "mask") for change in scaled(name, -26, 18, 4)]
    attentions = [("attention", 1, 16, 16, count, 200, 1, 2, 1, mask, 0) for count in (5, 33) for mask in MASKS]
    attentions += [("with sinks 1", *shape) for shape in attentions if shape[-2] == WINDOW]
    attentions += [(f"with cache {Q8_0}", "attention", 1, 32, 32, count, 200, 1, 2, 1, CAUSAL, 0) for count in (5, 33)]
    return [
        *((change, *shape) for change in of_products for shape in products(module)),
        *((change, "product", 1, "f16", "f16", 0, 256, 32, 19) for change in of_half_batches),
        *((change, *shape) for change in of_attention for shape in attentions),
        *((change, "gelu", 1, 256) for change in (*scaled("x", -149, 127, 1), *planted("x"))),
    ]
