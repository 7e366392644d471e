"""Chooses the binaries of a package that an install needs: the programs, ggml's modules, and what they load. Pure."""

import glob
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from variantkit.audit.tree import Tree
from variantkit.binaries import msvc_runtime
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import (
    BASE,
    CPU,
    is_ggml_library,
    is_module,
    is_module_of,
    module_file,
    stem,
    unhashed,
)
from variantkit.binaries.symbol_versions import newest_needs
from variantkit.errors import BuildError, InputError
from variantkit.model.base import NAME_PATTERN, is_older, newest
from variantkit.model.policy.variants import HELPER_MODULES, Variants, matches_any
from variantkit.model.release.part import LAUNCHER, OWN_PROGRAMS
from variantkit.model.target import target_system
from variantkit.pack.package import Package, platform_of_build

_EXTENSION_ENTRIES = ("PyInit_", "napi_register_module", "node_register_module")
_USUAL_GLIBC = "2.28"  # what variantkit's own published parts need


@dataclass
class NeededFiles:
    by_name: dict[str, Binary] = field(default_factory=dict)
    """By the name in lib/. A part holds no links, so a library that is asked for by two names is here twice."""
    fallbacks: dict[str, Binary] = field(default_factory=dict)
    """The package's copies of libraries that most hosts have. They are used only on a host that lacks them."""
    opened: dict[Binary, list[Binary]] = field(default_factory=dict)
    """The libraries that each binary opens by name at run time."""
    missing: dict[str, Binary] = field(default_factory=dict)
    """Libraries that nothing supplies, each with a binary that needs it."""
    left_out: dict[Binary, str] = field(default_factory=dict)
    """With the reason for each."""

    @property
    def with_fallbacks(self) -> list[Binary]:
        return list(dict.fromkeys([*self.by_name.values(), *self.fallbacks.values()]))

    @property
    def binaries(self) -> list[Binary]:
        return list(dict.fromkeys(self.by_name.values()))

    def names_of(self, binary: Binary) -> list[str]:
        return [name for name, each in self.by_name.items() if each is binary]


def _is_extension(binary: Binary) -> bool:
    return binary.name.endswith(".node") or any(name.startswith(_EXTENSION_ENTRIES) for name in binary.exports)


def _two_builds(one: Binary, other: Binary) -> InputError:
    return InputError(
        f"There are two different files named {unhashed(other.name)}: {one.path} and {other.path}.",
        "Pack one build at a time. --exclude leaves out a file or a folder.",
    )


class _Chooser:
    def __init__(self, package: Package, platform: str, variants: Variants, host_libraries: tuple[str, ...]) -> None:
        self._package, self._system = package, target_system(platform)
        self._variants = variants
        self._host_libraries = host_libraries
        self._needed = NeededFiles()
        self._tree = Tree()
        own = package.tree.only(platform)
        old = {each.library.soname for each in msvc_runtime.old_copies(own.binaries, own.find, variants.audit)}
        # The host cannot replace a copy that a wheel has renamed.
        has_old_runtime = not old.isdisjoint(variants.audit.msvc_libraries)
        for binary in own.binaries:
            if self._belongs_to_host(binary):
                self._needed.left_out[binary] = "hosts have their own"
            elif has_old_runtime and binary.soname in variants.audit.msvc_libraries:
                self._needed.left_out[binary] = "this Visual C++ runtime is too old, so the host's is used"
            else:
                self._tree.add(binary, own.paths_of(binary))

    def _belongs_to_host(self, binary: Binary) -> bool:
        names = filter(None, (binary.name, binary.soname))
        is_usual = any(map(self._variants.audit.is_only_from_host, names))
        return is_usual or matches_any(unhashed(binary.name), self._variants.pack.never_carried)

    def _uses_ggml(self, binary: Binary) -> bool:
        return any(each.is_ggml for each in self._tree.closure(binary))

    def _host_supplies(self, name: str) -> bool:
        is_never_carried = name == unhashed(name) and matches_any(name, self._variants.pack.never_carried)
        return is_never_carried or self._variants.audit.comes_from_host(name) or matches_any(name, self._host_libraries)

    def _missing_libraries(self, binary: Binary) -> list[str]:
        absent = (name for name, library in self._tree.loads(binary).items() if library is None)
        return [name for name in absent if not self._host_supplies(name)]

    def _place(self, name: str, binary: Binary) -> None:
        known = self._needed.by_name.setdefault(name, binary)
        if not self._package.same_code(known, binary):
            raise _two_builds(known, binary)

    def _keep(self, binary: Binary, name: str) -> None:
        self._place(name, binary)
        for asked, library in self._tree.loads(binary).items():
            if library:
                self._place(asked.rpartition("/")[2], library)
        for asked in self._missing_libraries(binary):
            self._needed.missing.setdefault(
                asked, next(each for each in self._tree.closure(binary) if asked in each.needed)
            )

    def _keep_if_it_loads(self, binary: Binary, name: str) -> None:
        if lacking := self._missing_libraries(binary):
            self._needed.left_out[binary] = f"it needs {lacking[0]}, which is not there"
        else:
            self._keep(binary, name)

    def _reason_to_leave_out(self, program: Binary) -> str | None:
        if program.program_name in (*OWN_PROGRAMS, LAUNCHER):
            return "variantkit adds its own"
        if program.path in self._package.named:
            return None
        is_others = program.path in self._package.from_systems and not self._uses_ggml(program)
        if is_others or program.path in self._package.from_dependencies:
            return "not the engine's"
        if not re.fullmatch(NAME_PATTERN, program.program_name):
            return "a launcher cannot have that name"
        name, endings = program.program_name, self._variants.pack.program_variants
        for rank, ending in enumerate(endings):
            plainer = (self._system.program_file(name.removesuffix(ending) + other) for other in endings[:rank])
            if name.endswith(ending) and any(file in self._tree.libraries for file in plainer):
                return "the same program is kept in its build for more CPUs"
        return None

    def _keep_programs(self) -> None:
        for program in (binary for binary in self._tree.binaries if binary.is_program):
            name = self._system.program_file(program.program_name)
            if reason := self._reason_to_leave_out(program):
                self._needed.left_out[program] = reason
            elif self._uses_ggml(program) or program.path in self._package.named:
                self._keep(program, name)
            else:
                self._keep_if_it_loads(program, name)

    def _keep_one_of_each(self, libraries: Iterable[Binary]) -> None:
        """The libraries that load the most come first. What they link decides which copy of the others is kept."""
        linked = {stem(binary.name) for binary in self._needed.binaries}
        gpu_modules = [f"lib{runtime.module}" for runtime in self._variants.runtimes.values()]
        for library in sorted(
            libraries, key=lambda each: (-len(self._tree.closure(each)), unhashed(each.name) != each.name)
        ):
            namesake = next((each for each in self._needed.binaries if stem(each.name) == stem(library.name)), None)
            if namesake:
                if stem(library.name) not in linked and not self._package.same_code(namesake, library):
                    raise _two_builds(namesake, library)
            elif not is_module(library.name):
                self._keep(library, library.soname or library.name)
            elif any(is_module_of(library.name, module) for module in (CPU, *gpu_modules)):
                self._keep(library, module_file(library.name, self._system))
            elif stem(library.name) in HELPER_MODULES:
                self._keep_if_it_loads(library, module_file(library.name, self._system))
            else:
                self._needed.left_out[library] = "variantkit cannot choose or test that kind of device"

    def _keep_libraries(self) -> None:
        libraries = [each for each in self._tree.binaries if not each.is_program and not _is_extension(each)]
        # If no program links ggml, the package is a library, and everything that uses ggml is kept.
        is_linked = any(is_ggml_library(binary.name) for binary in self._needed.binaries)
        offered = [
            each for each in libraries if is_ggml_library(each.name) or (not is_linked and self._uses_ggml(each))
        ]
        self._keep_one_of_each(each for each in offered if not is_module(each.name))
        has_cpu = any(is_module_of(binary.name, CPU) for binary in self._needed.binaries)
        modules = (each for each in offered if is_module(each.name))
        self._keep_one_of_each(each for each in modules if not (has_cpu and is_module_of(each.name, CPU)))
        for named in (each for each in libraries if each.path in self._package.named):
            if named not in self._needed.binaries:
                self._keep(named, named.soname or named.name)

    def _opened_by(self, binary: Binary) -> tuple[str, ...]:
        runtimes = (each for each in self._variants.runtimes.values() if is_module_of(binary.name, f"lib{each.module}"))
        listed = (
            opened for name, opened in self._variants.pack.opens.items() if fnmatchcase(unhashed(binary.name), name)
        )
        return (
            *(f"{name}*" for runtime in runtimes for name in runtime.dlopened),
            *(name for each in listed for name in each),
            *(glob.escape(unhashed(name)) for name in binary.delay_loaded),
        )

    def _keep_opened(self) -> None:
        while pending := [binary for binary in self._needed.binaries if binary not in self._needed.opened]:
            for binary in pending:
                patterns = self._opened_by(binary)
                found = {
                    name: each for name, each in self._tree.libraries.items() if matches_any(unhashed(name), patterns)
                }
                self._needed.opened[binary] = list(found.values())
                for name, library in found.items():
                    # Each link to a library would become a whole copy, so only its soname is kept.
                    if name == library.soname or library.soname not in found:
                        self._keep_if_it_loads(library, name)

    def _reason(self, binary: Binary) -> str:
        if _is_extension(binary):
            return "only Python or Node.js can load them"
        is_namesake = any(stem(each.name) == stem(binary.name) for each in self._needed.binaries)
        return "another copy is kept" if is_namesake else "nothing that is kept loads them"

    def choose(self) -> NeededFiles:
        self._keep_programs()
        self._keep_libraries()
        self._keep_opened()
        kept = self._needed.binaries
        bases = [binary for binary in kept if stem(binary.name) == BASE]
        for other in bases[1:]:
            if not self._package.same_code(bases[0], other):
                raise _two_builds(bases[0], other)
        unexplained = (each for each in self._tree.binaries if each not in kept and each not in self._needed.left_out)
        self._needed.left_out |= {binary: self._reason(binary) for binary in unexplained}
        return self._needed


def _glibc(binaries: list[Binary], variants: Variants) -> str | None:
    need = newest_needs(binaries, (), variants.audit).get("glibc")
    return need.version if need else None


def _is_usable_fallback(name: str, library: Binary, users: list[Binary], variants: Variants) -> bool:
    asked = {version for user in users for version in user.versions.get(name, ())}
    # A copy that needs a newer glibc than the engine does would make hosts unfit for no gain.
    is_modest = not is_older(newest([_USUAL_GLIBC, _glibc(users, variants)]), _glibc([library], variants))
    return is_modest and asked <= library.defined_versions and all(map(variants.audit.comes_from_host, library.needed))


def _fallbacks(binaries: list[Binary], tree: Tree, variants: Variants) -> dict[str, Binary]:
    # Only glibc's loader can tell a launcher which libraries a host lacks.
    users = [binary for binary in binaries if binary.libc == "glibc"]
    loaded = {name: library for user in users for name, library in tree.loads(user).items() if library}
    offered = {name: loaded[name] for name in variants.pack.fallback_libraries if name in loaded}
    return {name: library for name, library in offered.items() if _is_usable_fallback(name, library, users, variants)}


def needed_files(package: Package, variants: Variants, host_libraries: tuple[str, ...] = ()) -> NeededFiles:
    """`host_libraries` has patterns for more libraries that every host is said to have."""
    platform = platform_of_build(package, variants)
    needed = _Chooser(package, platform, variants, host_libraries).choose()
    needed.fallbacks = _fallbacks(needed.binaries, package.tree.only(platform), variants)
    return needed


def require_libraries(needed: NeededFiles, variants: Variants, local_copies: Mapping[str, Path]) -> None:
    """Raises if a binary could not load in an install. `local_copies` are missing libraries found here."""
    for name, user in needed.missing.items():
        if matches_any(unhashed(name), variants.pack.never_carried):
            raise BuildError(
                f"{user.path} links {name}, the package's own copy of a GPU driver or of libc, which no part carries.",
                "Leave that file out with --exclude, or pack a build that links the host's.",
            )
    if needed.missing:
        lines = ["Nothing was packed, as these binaries need libraries that they do not come with:"]
        lines += [f"  {name}, for {user.path}" for name, user in needed.missing.items()]
        paths = "their files, packages or directories"
        if local_copies.keys() == needed.missing.keys():
            paths = f"this machine's: {shlex.join(map(str, local_copies.values()))}"
        flags = shlex.join(word for name in needed.missing for word in ("--host-library", name))
        hint = f"To carry them, add as more paths {paths}. If every host has them, add {flags}."
        raise BuildError("\n".join(lines), f"{hint} Or --exclude what needs them.")
    for binary in (each for each in needed.binaries if not each.system.relocates_linked_paths):
        for name in binary.needed:
            if "/" in name and name.rpartition("/")[2] in needed.by_name:
                hint = "Leave that file out with --exclude, or link it against the library's name alone."
                raise BuildError(f"{binary.path} links {name} by that path, where no install has it.", hint)
