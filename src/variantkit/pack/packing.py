"""Takes a package from its files to parts that are ready for the packer. Code is slow to read, so only theirs is."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.audit.linker import Linker
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import CPU, is_module, stem
from variantkit.errors import InputError
from variantkit.model.policy.variants import Variants
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.pack.inputs import read_code
from variantkit.pack.needed_files import NeededFiles, needed_files, require_libraries
from variantkit.pack.package import Package
from variantkit.pack.plan import PackPlan, PartPlan, plan_pack
from variantkit.parts.checks import PartChecks
from variantkit.parts.packer import UnpackedPart
from variantkit.reporter import Reporter
from variantkit.system.machine import SYSTEM, find_library, own_platform


def _local_copies(needed: NeededFiles) -> dict[str, Path]:
    """The copies that this machine has of the missing libraries."""
    is_native = needed.binaries[0].platform == own_platform()
    directories = SYSTEM.library_directories() if is_native else []
    return {name: file for name in needed.missing if (file := find_library(name, directories))}


@dataclass(frozen=True)
class Packing:
    package: Package
    variants: Variants
    host_libraries: tuple[str, ...]
    scratch: Path
    reporter: Reporter
    _read: set[Binary] = field(default_factory=set, init=False)

    def _read_code(self, binaries: Iterable[Binary]) -> None:
        if unread := [binary for binary in dict.fromkeys(binaries) if binary not in self._read]:
            read_code(unread, self.package, self.variants, self.reporter)
            self._read.update(unread)

    def _is_named_by_its_code(self, binary: Binary) -> bool:
        level = stem(binary.name).removeprefix(f"{CPU}-")
        return is_module(binary.name) and level not in self.variants.levels(binary.platform)

    def plan(self, engine: Engine) -> PackPlan:
        needed = needed_files(self.package, self.variants, self.host_libraries)
        require_libraries(needed, self.variants, _local_copies(needed))
        self._read_code(filter(self._is_named_by_its_code, needed.binaries))
        return plan_pack(engine, self.package, needed, self.variants)

    def files(self, part: PartPlan) -> dict[str, Path]:
        """Writes the part's texts, and executable copies of its programs: wheels and zips often lose the mode."""
        programs = {self.package.files[binary.path] for binary in part.binaries if binary.is_program}
        files = {}
        for number, (path, source) in enumerate(part.files.items()):
            staged = files[path] = self.scratch / f"{part.name}-{number}"
            if isinstance(source, str):
                staged.write_bytes(source.encode(errors="replace"))
            elif source not in programs:
                files[path] = source
            elif not staged.exists():
                shutil.copyfile(source, staged)
                staged.chmod(0o755)
        return files

    def unpacked(self, plan: PackPlan, parts: Mapping[str, Part]) -> list[UnpackedPart]:
        """`parts` has those that are wanted, by their names in the plan."""
        wanted = [planned for planned in plan.parts if planned.name in parts]
        self._read_code(binary for planned in wanted for binary in planned.binaries)
        linker = Linker(plan.tree, [], self.variants.audit)
        from_host = (*self.host_libraries, *self.variants.pack.never_carried)
        return [
            UnpackedPart(
                PartChecks(parts[each.name], each.binaries, plan.tree, linker, self.variants, host_libraries=from_host),
                self.files(each),
            )
            for each in wanted
        ]


def vendor_libraries(part: Part, package: Package, variants: Variants) -> UnpackedPart:
    """A runtime part, from a package that holds only a vendor's libraries. Their code chooses its CPU path itself."""
    tree = package.tree.only(part.platform)
    libraries = [binary for binary in tree.binaries if not binary.is_program]
    if not libraries or tree.unreadable:
        raise InputError(f"it holds no whole libraries for {part.platform}")
    files = {f"lib/{each.soname or each.name}": package.files[each.path] for each in libraries}
    files |= {f"licenses/{part.name}/{path}": file for path, file in package.licenses.items()}
    linker = Linker(tree, [], variants.audit)
    return UnpackedPart(PartChecks(part, libraries, tree, linker, variants, checks_libraries=False), files)
