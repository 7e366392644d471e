"""Chooses the binaries of a package that an install needs: the programs, ggml's modules, and what they load."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from variantkit.audit.tree import Tree
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import BASE, CPU, is_ggml_library, is_module, is_module_of, stem, unhashed
from variantkit.errors import InputError
from variantkit.model.base import NAME_PATTERN
from variantkit.model.policy.variants import HELPER_MODULES, Variants, matches_any
from variantkit.model.release.part import OWN_PROGRAMS
from variantkit.pack.inputs import Listing

_EXTENSION_ENTRIES = ("PyInit_", "napi_register_module", "node_register_module")
_OF_THE_HOST = "hosts have their own"


@dataclass
class NeededFiles:
    by_name: dict[str, Binary] = field(default_factory=dict)
    """By the name in lib/. A part holds no links, so a library that is asked for by two names is here twice."""
    opened: dict[Binary, list[Binary]] = field(default_factory=dict)
    """The libraries that each opens by name."""
    missing: dict[str, Binary] = field(default_factory=dict)
    """Libraries that nothing supplies, each with a binary that needs it."""
    left_out: dict[Binary, str] = field(default_factory=dict)
    """With the reason."""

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


class _Keeper:
    def __init__(self, tree: Tree, listing: Listing, variants: Variants, host_libraries: tuple[str, ...]) -> None:
        self._listing = listing
        self._variants = variants
        self._host_libraries = host_libraries
        self._kept = NeededFiles()
        self._tree = Tree()
        for binary in tree.binaries:
            if self._is_the_hosts(binary):
                self._kept.left_out[binary] = _OF_THE_HOST
            else:
                self._tree.add(binary, tree.paths_of(binary))

    def _is_the_hosts(self, binary: Binary) -> bool:
        names = filter(None, (binary.name, binary.soname))
        is_usual = any(map(self._variants.audit.comes_from_host, names))
        return is_usual or matches_any(unhashed(binary.name), self._variants.pack.never_carried)

    def _uses_ggml(self, binary: Binary) -> bool:
        return any(each.is_ggml for each in self._tree.closure(binary))

    def _host_supplies(self, name: str) -> bool:
        is_never_carried = name == unhashed(name) and matches_any(name, self._variants.pack.never_carried)
        return is_never_carried or self._variants.audit.comes_from_host(name) or matches_any(name, self._host_libraries)

    def _lacking(self, binary: Binary) -> list[str]:
        absent = (name for name, library in self._tree.loads(binary).items() if library is None)
        return [name for name in absent if not self._host_supplies(name)]

    def _place(self, name: str, binary: Binary) -> None:
        known = self._kept.by_name.setdefault(name, binary)
        if not self._listing.same_code(known, binary):
            raise _two_builds(known, binary)

    def _keep(self, binary: Binary, name: str) -> None:
        self._place(name, binary)
        for asked, library in self._tree.loads(binary).items():
            if library:
                self._place(asked.rpartition("/")[2], library)
        for asked in self._lacking(binary):
            self._kept.missing.setdefault(
                asked, next(each for each in self._tree.closure(binary) if asked in each.needed)
            )

    def _keep_if_it_loads(self, binary: Binary, name: str) -> None:
        if lacking := self._lacking(binary):
            self._kept.left_out[binary] = f"it needs {lacking[0]}, which is not there"
        else:
            self._keep(binary, name)

    def _why_not(self, program: Binary) -> str | None:
        if program.name in OWN_PROGRAMS:
            return "variantkit adds its own"
        if program.path in self._listing.named:
            return None
        is_others = program.path in self._listing.of_systems and not self._uses_ggml(program)
        if is_others or program.path in self._listing.of_dependencies:
            return "not the engine's"
        if not re.fullmatch(NAME_PATTERN, program.name):
            return "a launcher cannot have that name"
        endings = self._variants.pack.program_variants
        for rank, ending in enumerate(endings):
            plainer = (program.name.removesuffix(ending) + other for other in endings[:rank])
            if program.name.endswith(ending) and any(name in self._tree.libraries for name in plainer):
                return "the same program is kept in its build for more CPUs"
        return None

    def _keep_programs(self) -> None:
        for program in (binary for binary in self._tree.binaries if binary.is_program):
            if reason := self._why_not(program):
                self._kept.left_out[program] = reason
            elif self._uses_ggml(program) or program.path in self._listing.named:
                self._keep(program, program.name)
            else:
                self._keep_if_it_loads(program, program.name)

    def _keep_one_of_each(self, libraries: Iterable[Binary]) -> None:
        """Those that load most come first, so that what they link decides which copy of the others is kept."""
        linked = {stem(binary.name) for binary in self._kept.binaries}
        gpu_modules = [f"lib{runtime.module}" for runtime in self._variants.runtimes.values()]
        for library in sorted(
            libraries, key=lambda each: (-len(self._tree.closure(each)), unhashed(each.name) != each.name)
        ):
            twin = next((each for each in self._kept.binaries if stem(each.name) == stem(library.name)), None)
            if twin:
                if stem(library.name) not in linked and not self._listing.same_code(twin, library):
                    raise _two_builds(twin, library)
            elif not is_module(library.name):
                self._keep(library, library.soname or library.name)
            elif any(is_module_of(library.name, module) for module in (CPU, *gpu_modules)):
                self._keep(library, f"{stem(library.name)}.so")  # the name that ggml's loader looks for
            elif stem(library.name) in HELPER_MODULES:
                self._keep_if_it_loads(library, f"{stem(library.name)}.so")
            else:
                self._kept.left_out[library] = "variantkit cannot choose or test that kind of device"

    def _keep_libraries(self) -> None:
        libraries = [each for each in self._tree.binaries if not each.is_program and not _is_extension(each)]
        # With no program that links them, the engine's libraries are what the package offers.
        is_linked = any(is_ggml_library(binary.name) for binary in self._kept.binaries)
        offered = [
            each for each in libraries if is_ggml_library(each.name) or (not is_linked and self._uses_ggml(each))
        ]
        self._keep_one_of_each(each for each in offered if not is_module(each.name))
        has_cpu = any(is_module_of(binary.name, CPU) for binary in self._kept.binaries)
        modules = (each for each in offered if is_module(each.name))
        self._keep_one_of_each(each for each in modules if not (has_cpu and is_module_of(each.name, CPU)))
        for named in (each for each in libraries if each.path in self._listing.named):
            if named not in self._kept.binaries:
                self._keep(named, named.soname or named.name)

    def _opened_by(self, binary: Binary) -> tuple[str, ...]:
        runtimes = (each for each in self._variants.runtimes.values() if is_module_of(binary.name, f"lib{each.module}"))
        listed = (
            opened for name, opened in self._variants.pack.opens.items() if fnmatchcase(unhashed(binary.name), name)
        )
        return (
            *(f"{name}*" for runtime in runtimes for name in runtime.dlopened),
            *(name for each in listed for name in each),
        )

    def _keep_opened(self) -> None:
        while pending := [binary for binary in self._kept.binaries if binary not in self._kept.opened]:
            for binary in pending:
                patterns = self._opened_by(binary)
                found = {
                    name: each for name, each in self._tree.libraries.items() if matches_any(unhashed(name), patterns)
                }
                self._kept.opened[binary] = list(found.values())
                for name, library in found.items():
                    # Of a library's links, only the one that is its soname: each would be a whole copy.
                    if name == library.soname or library.soname not in found:
                        self._keep_if_it_loads(library, name)

    def _reason(self, binary: Binary) -> str:
        if _is_extension(binary):
            return "only Python or Node.js can load them"
        is_twin = any(stem(each.name) == stem(binary.name) for each in self._kept.binaries)
        return "another copy is kept" if is_twin else "nothing that is kept loads them"

    def kept(self) -> NeededFiles:
        self._keep_programs()
        self._keep_libraries()
        self._keep_opened()
        kept = self._kept.binaries
        bases = [binary for binary in kept if stem(binary.name) == BASE]
        for other in bases[1:]:
            if not self._listing.same_code(bases[0], other):
                raise _two_builds(bases[0], other)
        unexplained = (each for each in self._tree.binaries if each not in kept and each not in self._kept.left_out)
        self._kept.left_out |= {binary: self._reason(binary) for binary in unexplained}
        return self._kept


def keep(tree: Tree, listing: Listing, variants: Variants, host_libraries: tuple[str, ...]) -> NeededFiles:
    """`tree` is of one platform. `host_libraries` has patterns for more that every host is said to have."""
    return _Keeper(tree, listing, variants, host_libraries).kept()
