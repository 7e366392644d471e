"""Sorts binaries that were built elsewhere into parts, by what they hold."""

import re
from dataclasses import dataclass, field

from variantkit.audit import needs
from variantkit.audit.binary import Binary
from variantkit.audit.tree import Tree
from variantkit.errors import InputError
from variantkit.model.base import major_version
from variantkit.model.part import Kind, Requirements, gpu_part_name
from variantkit.model.variants import Variants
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


@dataclass(frozen=True)
class Sorter:
    tree: Tree
    variants: Variants

    def name_of(self, binary: Binary) -> str:
        """The name that the others link it by."""
        asked = (name.rpartition("/")[2] for each in self.tree.binaries for name in each.needed)
        return next((name for name in asked if self.tree.libraries.get(name) is binary), binary.name)

    def _is_linked(self, binary: Binary) -> bool:
        others = (other for other in self.tree.binaries if other is not binary)
        return any(binary is linked for other in others for linked in self.tree.closure(other))

    def _requirements(self, module: Binary) -> Requirements:
        return needs.requirements([module], self.tree, self.variants, cautious=True)

    def _level(self, module: Binary) -> str:
        """The level that it is named for, or else the lowest that covers its code."""
        levels = self.variants.levels(module.platform)
        named = module.name.removeprefix("libggml-cpu-").removesuffix(".so")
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
        return BinaryGroup(name, "gpu", [module], self._is_linked(module), rules.name, generation, tuple(targets))

    def groups(self) -> list[BinaryGroup]:
        modules, core, vendor = [], BinaryGroup("core", "core"), BinaryGroup("vendor-runtime", "runtime")
        by_module = {f"lib{rules.policy.module}": rules for rules in all_rules(self.variants)}
        for binary in self.tree.binaries:
            stem = re.sub(r"(libggml-[a-z]+).*", r"\1", binary.name)
            if binary.name.startswith("libggml-cpu"):
                modules.append(BinaryGroup(self._level(binary), "cpu", [binary], self._is_linked(binary)))
            elif stem in by_module:
                modules.append(self._gpu_group(binary, by_module[stem]))
            elif not self.variants.audit.comes_from_host(binary.name) and binary.name != "ld.so":
                (vendor if needs.is_vendor(binary, self.variants) else core).binaries.append(binary)
        if not any(group.kind == "cpu" for group in modules):
            hint = "Only a build with ggml as shared libraries can be packed."
            raise InputError("These binaries have no libggml-cpu.", hint)
        return [*([vendor] if vendor.binaries else []), *modules, core]
