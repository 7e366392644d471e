"""Sums binaries up as requirements. Pure."""

import re
from collections.abc import Iterable, Sequence

from variantkit.audit.binary import Binary, CpuUse
from variantkit.audit.tree import Tree
from variantkit.model.base import newest
from variantkit.model.gpu_code import sorted_cuda
from variantkit.model.part import Requirements
from variantkit.model.variants import Variants, matches_any


def counted_uses(binary: Binary, variants: Variants) -> dict[str, CpuUse]:
    """For each feature beyond the baseline, the first use that no excuse covers."""
    platform = variants.platforms.get(binary.platform)
    baseline = platform.baseline if platform else ()
    uses: dict[str, CpuUse] = {}
    for use in binary.cpu.uses:
        if use.flag in uses or use.flag in baseline:
            continue
        if not variants.audit.excuses_code(binary.name, use.function, use.flag):
            uses[use.flag] = use
    return uses


def cannot_tell(binary: Binary) -> bool:
    """Ggml asks CPUID only to score itself; it never guards its code."""
    return binary.cpu.may_dispatch and not binary.is_ggml


def is_vendor(binary: Binary, variants: Variants) -> bool:
    return matches_any(binary.name, variants.audit.vendor_libraries)


def device_targets(binaries: Iterable[Binary], runtime: str) -> set[str]:
    return {target for binary in binaries if runtime in binary.code for target in binary.code[runtime].targets}


def cuda_toolkit(binaries: Sequence[Binary]) -> str | None:
    """Exact where there is PTX; otherwise the major version, which is all that a cubin asks of a driver."""
    names = [name for binary in binaries for name in (*binary.needed, binary.soname or "")]
    majors = [f"{found[1]}.0" for name in names if (found := re.fullmatch(r"libcudart\S*\.so\.([0-9]+)\S*", name))]
    return newest([*majors, *(binary.code["cuda"].toolkit for binary in binaries if "cuda" in binary.code)])


def requirements(binaries: Sequence[Binary], tree: Tree, variants: Variants, *, cautious: bool) -> Requirements:
    """`cautious` also counts the features of files that may choose their code at run time."""
    bundled = frozenset(tree.libraries)
    sure = [binary for binary in binaries if cautious or not cannot_tell(binary)]
    # A vendor library serves many more GPUs than the engine that links it.
    own = [binary for binary in binaries if binary.code and not is_vendor(binary, variants)] or binaries
    libcs = {binary.libc for binary in binaries if binary.libc and "libc.so.6" not in bundled}
    return Requirements.model_validate({
        "cpu_flags": sorted({flag for binary in sure for flag in counted_uses(binary, variants)}),
        "libc": min(libcs, default=None),
        "glibc": newest(binary.newest_version("GLIBC", bundled) for binary in binaries),
        "libstdcxx": newest(binary.newest_version("GLIBCXX", bundled) for binary in binaries),
        "macos": newest(binary.macos for binary in binaries),
        "cuda": sorted_cuda(device_targets(own, "cuda")),
        "cuda_toolkit": cuda_toolkit(own),
        "rocm": sorted(device_targets(own, "rocm")),
        "rocblas": sorted(tree.rocblas),
    })  # fmt: skip
