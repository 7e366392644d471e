"""What a file, tree or wheel requires, and whether a host can run it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from variantkit.audit import needs
from variantkit.audit.binary import Binary
from variantkit.audit.fit import TreeCheck
from variantkit.audit.links import Linker, search_path_faults
from variantkit.audit.tree import Tree, read_tree
from variantkit.errors import InputError
from variantkit.events import SILENT, Reporter
from variantkit.libraries import system_directories
from variantkit.model.host import Host
from variantkit.model.part import Requirements
from variantkit.model.request import GpuChoice
from variantkit.model.variants import Variants, matches_any
from variantkit.runtimes import all_rules


@dataclass(frozen=True)
class AuditReport:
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
    """None if no host or runtime was given, or if the answer turns on the code under `unjudged`."""
    device_code: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each runtime that it has code or data for: `units`, their `targets`, and the targets of its `data`."""
    unjudged: list[dict[str, str]] = field(default_factory=list)
    """Files with x86 code that cannot be judged without iced-x86: they may need more than `cpu_flags`."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def expectation(text: str | None, variants: Variants) -> GpuChoice | None:
    choice = GpuChoice.parse(text, variants) if text else None
    if choice and not choice.is_named:
        raise InputError(f"'{text}' is nothing to expect.", f"Name a part, or one of: {', '.join(variants.runtimes)}.")
    return choice


def essential(tree: Tree, variants: Variants) -> list[Binary]:
    """Everything but the more demanding of files that stand in for each other."""
    options = [binary for binary in tree.binaries if matches_any(binary.name, variants.audit.alternatives)]

    def demands(binary: Binary) -> tuple[int, bool]:
        return len(needs.counted_uses(binary, variants)), needs.unnamed_use(binary, variants) is not None

    least = min(options, key=demands, default=None)
    return [binary for binary in tree.binaries if binary is least or not any(binary is each for each in options)]


def _search_directories(path: Path, tree: Tree) -> list[Path]:
    """A lone file's own search path counts; a tree must hold what it needs, or find it on the system."""
    own = [
        Path(entry.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", str(path.resolve().parent)))
        for binary in (tree.binaries if path.is_file() else ())
        for entry in binary.search_paths
        if entry.startswith(("$", "/"))
    ]
    return [*own, *([path.parent] if path.is_file() else []), *system_directories()]


def _problems(tree: Tree, linker: Linker) -> Iterator[str]:
    yield from (f"{path} is damaged: {reason}" for path, reason in tree.unreadable.items())
    for binary in tree.binaries:
        yield from linker.faults(binary)
        yield from search_path_faults(binary)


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
    whole = read_tree(path, reporter, only)
    platforms = Counter(binary.platform for binary in whole.binaries)
    platform = host.platform if host and host.platform in platforms else platforms.most_common(1)[0][0]
    tree = whole.only(platform)
    counted = essential(tree, variants)
    required = needs.requirements(counted, tree, variants, cautious=False)
    linker = Linker(tree, _search_directories(path, tree), variants.audit)
    check = TreeCheck(tree, counted, linker, variants)
    refusals = [*(check.on_host(host, expect) if host else ()), *(check.lacks(expect) if expect else ())]
    unsupported = [f"its code is for {platform}, which the audit cannot read"] * (platform not in variants.platforms)
    device_code = _device_code(tree, required, variants)
    unjudged = _unjudged(counted, variants)
    has_verdict = bool(refusals) or (not unjudged if host else expect is not None)
    return AuditReport(
        platform=platform,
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
        problems=list(dict.fromkeys([*refusals, *unsupported, *_problems(tree, linker)])),
        fits=not refusals if has_verdict else None,
        unjudged=unjudged,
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
