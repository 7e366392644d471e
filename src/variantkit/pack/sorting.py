"""Sorts binaries that were built elsewhere into parts, by what they hold."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from variantkit.audit import needs
from variantkit.audit.tree import Tree
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import CPU, is_module_of, stem
from variantkit.model.base import major_version
from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Kind, Requirements, gpu_part_name
from variantkit.pack.needed_files import NeededFiles
from variantkit.runtimes import all_rules
from variantkit.runtimes.rules import RuntimeRules

_MAX_TARGETS_IN_NAME = 4


@dataclass(frozen=True)
class BinaryGroup:
    """The binaries of one part."""

    name: str
    kind: Kind
    binaries: list[Binary] = field(default_factory=list)
    is_linked: bool = False
    """Whether the programs link this module, so that there is no choice of it."""
    runtime: str | None = None
    generation: int | None = None
    targets: tuple[str, ...] = ()
    is_in_core: bool = False
    """It is linked but starts without a device, so the core holds it, and its part only stands for the choice."""
    uses_vendor: bool = False


@dataclass(frozen=True)
class Sorter:
    tree: Tree
    """Of those that are kept, fallbacks included."""
    kept: NeededFiles
    variants: Variants

    def _is_linked(self, binary: Binary) -> bool:
        others = (other for other in self.tree.binaries if other is not binary)
        return any(binary is linked for other in others for linked in self.tree.closure(other))

    def _requirements(self, module: Binary) -> Requirements:
        return needs.requirements([module], self.tree, self.variants, cautious=True)

    def _level(self, module: Binary) -> str:
        """The level that it is named for, or else the lowest that covers its code."""
        levels = self.variants.levels(module.platform)
        named = stem(module.name).removeprefix(f"{CPU}-")
        if named in levels:
            return named
        used = set(self._requirements(module).cpu_flags)

        def closeness(level: str) -> tuple[int, int]:
            flags = set(self.variants.level_flags(module.platform, level))
            return len(used & flags), -len(flags)

        return max(levels, key=closeness)

    def _gpu_group(self, module: Binary, rules: RuntimeRules) -> BinaryGroup:
        found = self._requirements(module)
        toolkit, targets = rules.toolkit_in(found), rules.targets_in(found)
        generation = major_version(toolkit) if toolkit else None
        targets = targets if len(targets) <= _MAX_TARGETS_IN_NAME else ["all"]
        name = gpu_part_name(rules.name, generation if rules.policy.numbered else None, targets)
        is_linked, loaded = self._is_linked(module), self.tree.loads(module)
        lacks_driver = any(name in self.variants.audit.drivers and not library for name, library in loaded.items())
        return BinaryGroup(
            name,
            "gpu",
            [module],
            is_linked,
            rules.name,
            generation,
            tuple(targets),
            is_in_core=is_linked and rules.name in self.variants.pack.idle_runtimes and not lacks_driver,
            uses_vendor=any(needs.is_vendor(each, self.variants) for each in self._reached([module])),
        )

    def _modules(self) -> list[BinaryGroup]:
        groups: dict[str, BinaryGroup] = {}
        for binary in self.tree.binaries:
            runtimes = (
                rules for rules in all_rules(self.variants) if is_module_of(binary.name, f"lib{rules.policy.module}")
            )
            if rules := next(runtimes, None):
                group = self._gpu_group(binary, rules)
            elif is_module_of(binary.name, CPU):
                group = BinaryGroup(self._level(binary), "cpu", [binary], self._is_linked(binary))
            else:
                continue
            # Programs may link copies of one module by different names, and two modules may fit one level.
            if groups.setdefault(group.name, group) is not group:
                groups[group.name].binaries.append(binary)
        return list(groups.values())

    def _reached(self, starts: Iterable[Binary], barriers: Collection[Binary] = ()) -> set[Binary]:
        """By linking or by opening, without going into `barriers`."""
        found, pending = set(), list(starts)
        while pending:
            binary = pending.pop()
            if binary not in found and binary not in barriers:
                found.add(binary)
                linked = (self.tree.libraries.get(name.rpartition("/")[2]) for name in binary.needed)
                pending += [*filter(None, linked), *self.kept.opened.get(binary, ())]
        return found

    def _vendor_libraries(self, modules: list[Binary]) -> set[Binary]:
        """Those that only these GPU modules need, which a host without the GPU does not download."""
        vendors = [binary for binary in self.kept.binaries if modules and needs.is_vendor(binary, self.variants)]
        for_gpus = self._reached([*modules, *vendors]).intersection(self.kept.binaries)
        for_all = self._reached((binary for binary in self.tree.binaries if binary not in for_gpus), barriers=modules)
        return for_gpus - for_all - set(modules)

    def groups(self) -> list[BinaryGroup]:
        modules = self._modules()
        vendor = self._vendor_libraries([binary for group in modules if group.uses_vendor for binary in group.binaries])
        apart = vendor | {binary for group in modules if not group.is_in_core for binary in group.binaries}
        core = BinaryGroup("core", "core", [binary for binary in self.tree.binaries if binary not in apart])
        runtime = BinaryGroup(
            "vendor-runtime", "runtime", [binary for binary in self.tree.binaries if binary in vendor]
        )
        return [*([runtime] if vendor else []), *modules, core]
