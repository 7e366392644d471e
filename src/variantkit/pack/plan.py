"""Decides which file of a package goes into which part, and what is left out and why. Pure."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from variantkit.audit import needs
from variantkit.audit.tree import Tree
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import CPU, is_module_of, stem
from variantkit.errors import recordable
from variantkit.model.base import key_of, major_version, some_of
from variantkit.model.policy.variants import FALLBACKS, Variants
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import OWN_PROGRAMS, Kind, ModuleLaunch, Part, Requirements, gpu_part_name
from variantkit.pack.needed_files import NeededFiles
from variantkit.pack.package import Package
from variantkit.parts.checks import PREBUILT
from variantkit.runtimes import all_rules, rules_for
from variantkit.runtimes.rules import RuntimeRules

_MAX_TARGETS_IN_NAME = 4


@dataclass(frozen=True)
class PartPlan:
    name: str
    kind: Kind
    binaries: tuple[Binary, ...]
    is_linked: bool = False
    """Whether the programs link this module, so that an install cannot choose another."""
    runtime: str | None = None
    generation: int | None = None
    targets: tuple[str, ...] = ()
    is_in_core: bool = False
    """The module is linked but starts without a device. The core holds it, and this part only records the choice."""
    uses_vendor: bool = False
    uses: tuple[str, ...] = ()
    """The names of the parts that must be installed with it."""
    launch: ModuleLaunch | None = None
    module: str | None = None
    cpu_flags: tuple[str, ...] = ()
    files: Mapping[str, Path | str] = field(default_factory=dict)
    """For each path in an install, the file to put there or the text to write."""


@dataclass(frozen=True)
class PackPlan:
    engine: Engine
    platform: str
    parts: tuple[PartPlan, ...]
    left_out: Mapping[str, str]
    """The reason, by the path of each binary or excluded file."""
    tree: Tree = field(repr=False, compare=False)
    """The packed binaries, under the names that they have in an install."""

    def part(self, planned: PartPlan, family: str) -> Part:
        """`family` is a hash of all the parts' files, so it is known only when they have been read."""
        return Part(
            name=planned.name,
            kind=planned.kind,
            platform=self.platform,
            key=key_of(family, planned.name),
            family=None if planned.kind == "runtime" else family,
            runtime=planned.runtime,
            generation=planned.generation,
            targets=planned.targets,
            launch=planned.launch,
            module=planned.module,
            uses=tuple(key_of(family, name) for name in planned.uses),
            toolchain=PREBUILT,
            requires=Requirements(cpu_flags=planned.cpu_flags),
        )

    def left_out_lines(self) -> list[str]:
        names: dict[str, dict[str, None]] = {}
        for path, reason in self.left_out.items():
            names.setdefault(reason, {})[path.rpartition("/")[2]] = None
        return [f"Left out ({reason}): {some_of(list(files))}" for reason, files in names.items()]

    def __str__(self) -> str:
        lines = [f"{self.engine.name} {self.engine.version} for {self.platform}"]
        for part in self.parts:
            lines += [f"{part.name}:", *(f"  {path}" for path in sorted(part.files))]
        return "\n".join([*lines, *self.left_out_lines()])


@dataclass(frozen=True)
class _Planner:
    package: Package
    needed: NeededFiles
    tree: Tree
    variants: Variants

    def _is_linked(self, binary: Binary) -> bool:
        others = (other for other in self.tree.binaries if other is not binary)
        return any(binary is linked for other in others for linked in self.tree.closure(other))

    def _requirements(self, module: Binary) -> Requirements:
        return needs.requirements([module], self.tree, self.variants, cautious=True)

    def _level(self, module: Binary) -> str:
        """The CPU level in the module's name, or else the lowest level that covers its code."""
        levels = self.variants.levels(module.platform)
        named = stem(module.name).removeprefix(f"{CPU}-")
        if named in levels:
            return named
        used = set(self._requirements(module).cpu_flags)

        def closeness(level: str) -> tuple[int, int]:
            flags = set(self.variants.level_flags(module.platform, level))
            return len(used & flags), -len(flags)

        return max(levels, key=closeness)

    def _gpu_part(self, module: Binary, rules: RuntimeRules) -> PartPlan:
        found = self._requirements(module)
        toolkit, targets = rules.toolkit_in(found), rules.targets_in(found)
        generation = major_version(toolkit) if toolkit else None
        targets = targets if len(targets) <= _MAX_TARGETS_IN_NAME else ["all"]
        name = gpu_part_name(rules.name, generation if rules.policy.numbered else None, targets)
        is_linked, loaded = self._is_linked(module), self.tree.loads(module)
        lacks_driver = any(name in self.variants.audit.drivers and not library for name, library in loaded.items())
        return PartPlan(
            name,
            "gpu",
            (module,),
            is_linked,
            rules.name,
            generation,
            tuple(targets),
            is_in_core=is_linked and rules.name in self.variants.pack.idle_runtimes and not lacks_driver,
            uses_vendor=any(needs.is_vendor(each, self.variants) for each in self._reached([module])),
        )

    def _modules(self) -> list[PartPlan]:
        parts: dict[str, PartPlan] = {}
        for binary in self.tree.binaries:
            runtimes = (
                rules for rules in all_rules(self.variants) if is_module_of(binary.name, f"lib{rules.policy.module}")
            )
            if rules := next(runtimes, None):
                part = self._gpu_part(binary, rules)
            elif is_module_of(binary.name, CPU):
                part = PartPlan(self._level(binary), "cpu", (binary,), self._is_linked(binary))
            else:
                continue
            # Programs may link copies of one module by different names, and two modules may fit one level.
            first = parts.get(part.name)
            parts[part.name] = replace(first, binaries=(*first.binaries, binary)) if first else part
        return list(parts.values())

    def _reached(self, starts: Iterable[Binary], barriers: Collection[Binary] = ()) -> set[Binary]:
        """All that `starts` link or open, directly or not. The search does not enter `barriers`."""
        found, pending = set(), list(starts)
        while pending:
            binary = pending.pop()
            if binary not in found and binary not in barriers:
                found.add(binary)
                linked = (self.tree.libraries.get(name.rpartition("/")[2]) for name in binary.needed)
                pending += [*filter(None, linked), *self.needed.opened.get(binary, ())]
        return found

    def _vendor_libraries(self, modules: list[Binary]) -> set[Binary]:
        """The libraries that only these GPU modules need. A host without the GPU does not download them."""
        vendors = [binary for binary in self.needed.binaries if modules and needs.is_vendor(binary, self.variants)]
        for_gpus = self._reached([*modules, *vendors]).intersection(self.needed.binaries)
        for_all = self._reached((binary for binary in self.tree.binaries if binary not in for_gpus), barriers=modules)
        return for_gpus - for_all - set(modules)

    def _with_binaries(self) -> list[PartPlan]:
        modules = self._modules()
        vendor = self._vendor_libraries([binary for part in modules if part.uses_vendor for binary in part.binaries])
        apart = vendor | {binary for part in modules if not part.is_in_core for binary in part.binaries}
        core = PartPlan("core", "core", tuple(binary for binary in self.tree.binaries if binary not in apart))
        runtime = PartPlan("vendor-runtime", "runtime", tuple(each for each in self.tree.binaries if each in vendor))
        return [*([runtime] if vendor else []), *modules, core]

    def _launch(self, part: PartPlan, parts: Sequence[PartPlan]) -> ModuleLaunch | None:
        """A core that holds a GPU module takes that module's settings, so that the launcher can hide the GPU."""
        module = next((each for each in parts if each.is_in_core and part.kind == "core"), part)
        if module.runtime is None:
            return None
        policy = self.variants.runtimes[module.runtime].on(self.tree.binaries[0].platform)
        return policy.launch(has_vendor_libraries=bool(_used_by(module, parts)))

    def _install_paths(self, binary: Binary) -> list[str]:
        fallbacks = (f"{FALLBACKS}/{name}/{name}" for name, each in self.needed.fallbacks.items() if each is binary)
        return [*(f"lib/{name}" for name in self.needed.names_of(binary)), *fallbacks]

    def _data_files(self, kind: Kind, parts: Sequence[PartPlan]) -> dict[str, Path]:
        """A runtime's data is packed only if the runtime has a module."""
        data: dict[str, Path] = {}
        for runtime in sorted({part.runtime for part in parts if part.runtime}):
            rules = rules_for(runtime, self.variants)
            if kind == ("core" if rules.data_is_code else "runtime"):
                places = ((rules.data_path(path), file) for path, file in self.package.files.items())
                data |= {place: file for place, file in places if place}
        return data

    def _licenses(self) -> dict[str, Path]:
        groups = [self.package.licenses_by_binary.get(binary.path, {}) for binary in self.tree.binaries]
        return {f"licenses/{path}": file for group in (*groups, self.package.licenses) for path, file in group.items()}

    def _files(self, part: PartPlan, parts: Sequence[PartPlan]) -> Mapping[str, Path | str]:
        if part.is_in_core:
            return {f"share/variantkit/{part.name}.txt": f"The core links {part.binaries[0].name}, and so holds it.\n"}
        files = {path: self.package.files[each.path] for each in part.binaries for path in self._install_paths(each)}
        files |= self._data_files(part.kind, parts)
        if part.kind == "core":
            files |= self._licenses()
        return {recordable(path): file for path, file in files.items()}

    def _completed(self, part: PartPlan, parts: Sequence[PartPlan]) -> PartPlan:
        platform = self.tree.binaries[0].platform
        is_loaded = part.kind in ("cpu", "gpu") and not part.is_linked
        return replace(
            part,
            uses=_used_by(part, parts),
            launch=self._launch(part, parts),
            module=self.needed.names_of(part.binaries[0])[0] if is_loaded else None,
            cpu_flags=self.variants.level_flags(platform, part.name) if is_loaded and part.kind == "cpu" else (),
            files=self._files(part, parts),
        )

    def parts(self) -> tuple[PartPlan, ...]:
        parts = self._with_binaries()
        return tuple(self._completed(part, parts) for part in parts)


def _used_by(part: PartPlan, parts: Sequence[PartPlan]) -> tuple[str, ...]:
    if part.kind == "core":
        return tuple(each.name for each in parts if each.is_linked and not each.is_in_core)
    return tuple(each.name for each in parts if each.kind == "runtime" and part.uses_vendor)


def _with_programs_of(tree: Tree, engine: Engine) -> Engine:
    found = [binary for binary in tree.binaries if binary.is_program and binary.program_name not in OWN_PROGRAMS]
    # The launcher starts the first program, so programs that use ggml come before helpers.
    found.sort(key=lambda program: (not any(each.is_ggml for each in tree.closure(program)), program.program_name))
    present = [program.program_name for program in found]
    programs = tuple(dict.fromkeys([*(name for name in engine.programs if name in present), *present]))
    update = {
        "programs": programs,
        "localai": engine.localai if engine.localai and engine.localai.program in programs else None,
        "example": engine.example if programs[:1] == engine.programs[:1] else None,
        "inference": engine.inference if engine.inference and engine.inference.program in programs else None,
    }
    return Engine.model_validate(engine.model_dump() | update)


def _left_out(package: Package, needed: NeededFiles) -> dict[str, str]:
    reasons = dict.fromkeys(package.excluded, "excluded")
    packed = {binary.path for binary in needed.with_fallbacks}
    for binary in package.tree.binaries:
        if binary.path not in packed and binary.path not in package.from_dependencies:
            reasons[binary.path] = needed.left_out.get(binary, "for another platform")
    return reasons


def plan_pack(engine: Engine, package: Package, needed: NeededFiles, variants: Variants) -> PackPlan:
    """The code of the needed binaries must have been read, because it decides the names of the parts."""
    tree = Tree(paths=list(package.files))
    for binary in needed.with_fallbacks:
        tree.add(
            binary, [*needed.names_of(binary), *(name for name, each in needed.fallbacks.items() if each is binary)]
        )
    parts = _Planner(package, needed, tree, variants).parts()
    return PackPlan(_with_programs_of(tree, engine), tree.binaries[0].platform, parts, _left_out(package, needed), tree)
