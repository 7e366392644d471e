"""Sums binaries up as requirements. Pure."""

from collections.abc import Iterable, Sequence

from variantkit.audit.tree import Tree
from variantkit.binaries import msvc_runtime
from variantkit.binaries.binary import Binary, CpuUse
from variantkit.binaries.symbol_versions import newest_needs
from variantkit.model.base import newest
from variantkit.model.policy.variants import Variants, matches_any
from variantkit.model.release.part import Requirements
from variantkit.runtimes import all_rules
from variantkit.runtimes.rules import Measured, RuntimeRules


def counted_uses(binary: Binary, variants: Variants) -> dict[str, CpuUse]:
    """For each feature beyond the baseline, the first use that no excuse covers."""
    platform = variants.platforms.get(binary.platform)
    baseline = platform.baseline if platform else ()
    uses: dict[str, CpuUse] = {}
    for use in binary.cpu.uses:
        if use.flag in uses or use.flag in baseline:
            continue
        if not variants.audit.excuses_code(binary.path, use.function, use.flag):
            uses[use.flag] = use
    return uses


def unnamed_use(binary: Binary, variants: Variants) -> CpuUse | None:
    """The first code that the decoder could not judge, unless it is excused whatever it needs."""
    excuses = variants.audit.excuses_code
    return next((use for use in binary.cpu.unnamed if not excuses(binary.path, use.function, use.flag)), None)


def cannot_tell(binary: Binary) -> bool:
    """Whether it may choose its code at run time, as Go and BoringSSL do. ggml never does, though it asks CPUID."""
    return binary.cpu.may_dispatch and not binary.holds_ggml


def is_vendor(binary: Binary, variants: Variants) -> bool:
    return matches_any(binary.name, variants.audit.vendor_libraries)


def measure(binaries: Iterable[Binary], tree: Tree, rules: RuntimeRules) -> Measured:
    listed = list(binaries)
    codes = [binary.code[rules.name] for binary in listed if rules.name in binary.code]
    return Measured(
        code={target for code in codes for target in code.targets},
        code_versions={version for code in codes for version in code.versions},
        libraries={name for binary in listed for name in (*binary.needed, binary.soname or binary.name)},
        data=tree.data_targets(rules),
    )


def requirements(
    binaries: Sequence[Binary], tree: Tree, variants: Variants, *, cautious: bool, with_device_code: bool = True
) -> Requirements:
    """`cautious` also counts the features of files that may choose their code at run time."""
    bundled = tree.libraries
    sure = [binary for binary in binaries if cautious or not cannot_tell(binary)]
    # A vendor library serves many more GPUs than the engine that links it.
    own = [binary for binary in binaries if binary.code and not is_vendor(binary, variants)] or binaries
    libcs = {binary.libc for binary in binaries if binary.libc and "libc.so.6" not in bundled}
    fields: dict[str, object] = {
        "cpu_flags": sorted({flag for binary in sure for flag in counted_uses(binary, variants)}),
        "libc": min(libcs, default=None),
        "macos": newest(binary.macos for binary in binaries),
        "msvc_runtime": msvc_runtime.needed_from_host(binaries, bundled, variants.audit),
    }
    fields |= {name: need.version for name, need in newest_needs(binaries, bundled, variants.audit).items()}
    for rules in all_rules(variants):
        fields |= rules.required(measure(own if with_device_code else (), tree, rules))
    return Requirements.model_validate(fields)
