"""Where the files of a packed part lie now, by their paths in an install."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.binaries.binary import Binary
from variantkit.errors import recordable
from variantkit.model.policy.variants import FALLBACKS, Variants
from variantkit.pack.conda_inputs import package_licenses
from variantkit.pack.inputs import Listing, PackInput
from variantkit.pack.needed_files import NeededFiles
from variantkit.pack.sorting import BinaryGroup
from variantkit.runtimes import rules_for

_LICENSE = re.compile(r"(?i)(^|/)(LICEN[CS]E|COPYING|NOTICE|EULA)[^/]*$|info/licenses/")


@dataclass(frozen=True)
class PartFiles:
    inputs: Sequence[PackInput]
    listing: Listing
    kept: NeededFiles
    fallbacks: dict[str, Binary]
    variants: Variants
    scratch: Path

    def _binary(self, binary: Binary) -> dict[str, Path]:
        file = self.listing.files[binary.path]
        if binary.is_program:
            # Wheels and zips often lose the mode.
            file = Path(shutil.copyfile(file, self.scratch / f"program-{binary.name}"))
            file.chmod(0o755)
        spares = (name for name, each in self.fallbacks.items() if each is binary)
        paths = [
            *(f"lib/{name}" for name in self.kept.names_of(binary)),
            *(f"{FALLBACKS}/{name}/{name}" for name in spares),
        ]
        return dict.fromkeys(paths, file)

    def _data(self, kind: str, runtimes: set[str]) -> dict[str, Path]:
        data: dict[str, Path] = {}
        for rules in (rules_for(runtime, self.variants) for runtime in sorted(runtimes)):
            if kind == ("core" if rules.data_is_code else "runtime"):
                places = ((rules.data_path(path), file) for path, file in self.listing.files.items())
                data |= {place: file for place, file in places if place}
        return data

    def _licenses(self) -> dict[str, Path]:
        files = self.listing.files
        carried = [files[binary.path] for binary in (*self.kept.binaries, *self.fallbacks.values())]
        environments = [each.root for each in self.inputs if (each.root / "conda-meta").is_dir()]
        found = {path: file for environment in environments for path, file in package_licenses(environment, carried)}
        loose = {path: file for path, file in files.items() if _LICENSE.search(path)}
        found |= {path: file for path, file in loose.items() if not any(map(file.is_relative_to, environments))}
        return {f"licenses/{path}": file for path, file in found.items()}

    def of(self, group: BinaryGroup, runtimes: set[str]) -> dict[str, Path]:
        """`runtimes` are those that have a module, and so a use for their data."""
        if group.is_in_core:
            note = self.scratch / f"{group.name}.txt"
            note.write_text(f"The core links {group.binaries[0].name}, and so holds it.\n", errors="replace")
            return {f"share/variantkit/{note.name}": note}
        own = {path: file for binary in group.binaries for path, file in self._binary(binary).items()}
        own |= self._data(group.kind, runtimes)
        if group.kind == "core":
            own |= self._licenses()
        return {recordable(path): file for path, file in own.items()}
