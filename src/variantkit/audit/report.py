"""What a file, tree or wheel requires, and whether a host can run it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from variantkit.audit import needs
from variantkit.audit.alternatives import Alternatives
from variantkit.audit.faults import Fault, Findings, said_once
from variantkit.audit.gpu_fit import GpuFit
from variantkit.audit.host_fit import HostFit
from variantkit.audit.linker import Linker, search_path_faults
from variantkit.audit.own_libraries import add_own_libraries
from variantkit.audit.tree import Tree, read_tree
from variantkit.binaries import msvc_runtime
from variantkit.binaries.binary import Binary
from variantkit.binaries.symbol_versions import newest_by_library
from variantkit.errors import InputError
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.policy.variants import Variants, matches_any
from variantkit.model.release.part import Requirements
from variantkit.reporter import SILENT, Reporter
from variantkit.runtimes import all_rules


@dataclass(frozen=True)
class AuditReport:
    """What some binaries need from a machine, and which GPUs they have code for."""

    platform: str
    files: int
    cpu_flags: list[str]
    """The least that a host needs beyond the architecture's baseline."""
    evidence: list[dict[str, str]]
    uncertain: list[dict[str, Any]]
    """Files that use more features but may choose their code at run time: the audit cannot tell."""
    libc: str | None
    glibc: str | None
    libstdcxx: str | None
    macos: str | None
    cuda: list[str]
    cuda_toolkit: str | None
    rocm: list[str]
    rocblas: list[str]
    vulkan_shaders: int
    metal: bool
    problems: list[str]
    fits: bool | None
    """None if no host or runtime was given, or if the answer turns on code that could not be read."""
    device_code: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each runtime that it has code or data for: `units`, their `targets`, and the targets of its `data`."""
    unjudged: list[dict[str, str]] = field(default_factory=list)
    """Files with x86 code that cannot be judged without iced-x86: they may need more than `cpu_flags`."""
    host_libraries: list[str] = field(default_factory=list)
    """What it links and does not come with, the C and C++ runtimes aside."""
    symbol_versions: dict[str, list[str]] = field(default_factory=dict)
    """For each library of the host, the newest symbol versions that it must have."""
    warnings: list[str] = field(default_factory=list)
    """What will not work on the host, though it fits: a GPU that it cannot use, or a driver that may be missing."""

    msvc_runtime: str | None = None
    """The least version of the Visual C++ runtime that the host must have."""
    delay_loaded: list[str] = field(default_factory=list)
    """The DLLs that it does not come with, and loads only when it first calls them."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def expectation(text: str | None, variants: Variants) -> GpuChoice | None:
    choice = GpuChoice.parse(text, variants) if text else None
    if choice and not choice.is_named:
        raise InputError(f"'{text}' is nothing to expect.", f"Name a part, or one of: {', '.join(variants.runtimes)}.")
    return choice


def _for_one_system(whole: Tree, host: Host | None) -> Tree:
    """Narrows a package to one platform and C library: the host's if it has those, or else the most common."""
    # Helpers for other systems do not count. Every copy of pip has some for Windows.
    engine = [binary for binary in whole.binaries if binary.is_ggml]
    platforms = Counter(binary.platform for binary in engine or whole.binaries)
    platform = host.platform if host and host.platform in platforms else platforms.most_common(1)[0][0]
    libcs = Counter(binary.libc for binary in whole.binaries if binary.platform == platform and binary.is_ggml)
    del libcs[None]
    if len(libcs) <= 1:
        return whole.only(platform)
    return whole.only(platform, host.libc.family if host and host.libc else libcs.most_common(1)[0][0])


def _damage(tree: Tree) -> list[Fault]:
    return [Fault(f"{path} is damaged: {reason}", path, "damaged") for path, reason in tree.unreadable.items()]


def _old_runtimes(tree: Tree, variants: Variants) -> Findings:
    """Windows takes the copy beside a program before the host's, however old it is."""
    findings = Findings()
    for old in msvc_runtime.old_copies(tree.binaries, tree.find, variants.audit):
        text = (
            f"{old.user.path} needs the Visual C++ runtime {old.needed} and comes with {old.library.file_version}, "
            f"so it {'crashes' if old.is_fatal else 'may crash'}; replace {old.library.path} with a newer one"
        )
        (findings.refusals if old.is_fatal else findings.warnings).append(Fault(text, old.user.path, old.library.path))
    return findings


def _problems(tree: Tree, linker: Linker, variants: Variants) -> Iterator[Fault]:
    if (platform := tree.binaries[0].platform) not in variants.platforms:
        yield Fault(f"its code is for {platform}, which the audit cannot read")
    yield from _damage(tree)
    yield from _old_runtimes(tree, variants).refusals
    for binary in tree.binaries:
        yield from linker.faults(binary)
    for binary in tree.binaries:
        yield from search_path_faults(binary)


def _judge(
    tree: Tree, linker: Linker, variants: Variants, host: Host | None, expect: GpuChoice | None
) -> tuple[list[Binary], Findings]:
    """Returns the binaries that the host has to run, and the refusals and warnings about them."""
    platform = tree.binaries[0].platform
    fit = HostFit(tree, linker, host, variants) if host and host.platform == platform else None
    gpus = GpuFit(tree, linker, variants)
    unused = gpus.unused(fit.host) if fit and not expect else []
    counted = Alternatives.of(tree, variants).essential(fit.runs if fit else None, unused)
    old = _old_runtimes(tree, variants)
    refusals, warnings = [], old.warnings
    if fit:
        on_gpus = gpus.on_host(fit.host, expect, counted)
        refusals = [*_damage(tree), *fit.faults(counted), *old.refusals, *on_gpus.refusals]
        warnings += on_gpus.warnings
    elif host:
        refusals = [Fault(f"it is built for {platform}, and the host is {host.platform}")]
    refusals += map(Fault, gpus.lacks(expect) if expect else ())
    return counted, Findings(refusals, warnings)


def _from_host(asked: Mapping[Binary, list[str]], tree: Tree, variants: Variants) -> list[str]:
    """The libraries that the tree lacks, the C and C++ runtimes aside."""
    absent = {name for binary, names in asked.items() for name in names if not tree.find(name, [binary])}
    usual = (*variants.audit.system_libraries, *variants.audit.msvc_libraries)
    return sorted(name for name in absent if not matches_any(name, usual))


def audit(  # noqa: PLR0913
    path: Path,
    variants: Variants,
    host: Host | None = None,
    expect: GpuChoice | None = None,
    reporter: Reporter = SILENT,
    *,
    only: Sequence[Path] | None = None,
) -> AuditReport:
    """`only` narrows a directory to some of its files."""
    tree = _for_one_system(read_tree(path, reporter, only), host)
    if path.is_file():
        add_own_libraries(tree, path, variants)
    linker = Linker(tree, [], variants.audit)
    counted, findings = _judge(tree, linker, variants, host, expect)
    refusals = findings.refusals
    required = needs.requirements(counted, tree, variants, cautious=False)
    device_code = _device_code(tree, required, variants)
    unjudged = _unjudged(counted, variants)
    is_all_read = not unjudged and tree.binaries[0].platform in variants.platforms
    has_verdict = bool(refusals) or (is_all_read if host else expect is not None)
    return AuditReport(
        platform=tree.binaries[0].platform,
        files=len(tree.binaries),
        cpu_flags=list(required.cpu_flags),
        evidence=_evidence(counted, variants),
        uncertain=_uncertain(counted, required, variants),
        libc=required.libc,
        glibc=required.glibc,
        libstdcxx=required.libstdcxx,
        macos=required.macos,
        cuda=list(required.cuda),
        cuda_toolkit=required.cuda_toolkit,
        rocm=list(required.rocm),
        rocblas=list(required.rocblas),
        vulkan_shaders=device_code.get("vulkan", {}).get("units", 0),
        metal="metal" in device_code,
        device_code=device_code,
        problems=said_once([*refusals, *_problems(tree, linker, variants)]),
        fits=not refusals if has_verdict else None,
        unjudged=unjudged,
        host_libraries=_from_host({each: each.needed for each in tree.binaries}, tree, variants),
        symbol_versions=newest_by_library(counted, tree.libraries),
        warnings=said_once(findings.warnings),
        msvc_runtime=required.msvc_runtime,
        delay_loaded=_from_host({each: each.delay_loaded for each in tree.binaries}, tree, variants),
    )


def _device_code(tree: Tree, required: Requirements, variants: Variants) -> dict[str, dict[str, Any]]:
    found = {}
    for rules in all_rules(variants):
        measured = needs.measure(tree.binaries, tree, rules)
        units = sum(binary.code[rules.name].units for binary in tree.binaries if rules.name in binary.code)
        if units or measured.data:
            targets = list(rules.code_in(required)) or sorted(measured.code)
            found[rules.name] = {"units": units, "targets": targets, "data": sorted(measured.data)}
    return found


def _uncertain(binaries: Sequence[Binary], required: Requirements, variants: Variants) -> list[dict[str, Any]]:
    files = []
    for binary in filter(needs.cannot_tell, binaries):
        if flags := needs.counted_uses(binary, variants).keys() - set(required.cpu_flags):
            files.append({"file": binary.path, "cpu_flags": sorted(flags)})
    return files


def _unjudged(binaries: Sequence[Binary], variants: Variants) -> list[dict[str, str]]:
    files = []
    for binary in binaries:
        if use := needs.unnamed_use(binary, variants):
            files.append({"file": binary.path, "function": use.function, "instruction": use.instruction})
    return files


def _evidence(binaries: Sequence[Binary], variants: Variants) -> list[dict[str, str]]:
    first = {
        flag: {"file": binary.path, **asdict(use)}
        for binary in reversed(binaries)
        if not needs.cannot_tell(binary)
        for flag, use in needs.counted_uses(binary, variants).items()
    }
    return [first[flag] for flag in sorted(first)]
