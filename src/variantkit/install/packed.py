"""Gives binaries that were built elsewhere what a recipe's build has: variantkit's loader and its self-test.

They come from the wheel, as one more layer of the core, so it does not matter where or when the binaries were packed.
"""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from variantkit.archives.extraction import EPOCH
from variantkit.audit.needs import requirements
from variantkit.audit.tree import Tree, read_binaries
from variantkit.binaries.binary import Binary
from variantkit.binaries.editing import Editor, editor_for
from variantkit.binaries.library_names import REGISTRY, stem
from variantkit.config.project import Project
from variantkit.errors import CorruptError, IntegrityError, NothingFitsError
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.model.base import digest_of
from variantkit.model.install.record import StoredPart
from variantkit.model.policy.variants import FALLBACKS
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import FileRecord, Part, Requirements
from variantkit.model.target import target_system
from variantkit.pack.loader import PrebuiltLoader
from variantkit.system.files import file_digest, flush, scratch_directory


@dataclass(frozen=True)
class _Copy:
    source: Path
    edits: tuple[Callable[[Path], None], ...] = ()


def _system(platform: str, libc: str | None) -> str:
    return f"{platform} with {libc}" if libc else platform


@dataclass(frozen=True)
class LoaderAdder:
    home: Home
    engine: Engine
    locate: Callable[[str, FileRecord], Path]
    loader: PrebuiltLoader = field(default_factory=PrebuiltLoader.of_wheel)

    def needs_beside(self, core: Part) -> Requirements:
        """What the core requires once it has the loader and the self-test. Raises if they are for another system."""
        own = [each for each in self.loader.binaries if each.platform == core.platform]
        needs = requirements(own, Tree(), Project.load().variants, cautious=True)
        if not own or core.requires.libc not in (None, needs.libc):
            wanted, had = _system(core.platform, core.requires.libc), self.loader.binaries[0]
            raise NothingFitsError(
                f"{self.engine.tag} was packed for {wanted}, and this variantkit has a loader and a self-test "
                f"only for {_system(had.platform, had.libc)}.",
                f"Run this command on {wanted}, such as in a container, or build the engine from a recipe.",
            )
        system = Requirements.of_system([core.requires, needs])
        return core.requires.model_copy(update=system.model_dump(exclude_defaults=True))

    def _binaries(self, files: Mapping[str, Path], platform: str) -> dict[str, Binary]:
        found = {}
        for path, location in files.items():
            if path.rpartition("/")[0] != "lib" and not path.startswith(f"{FALLBACKS}/"):
                continue
            try:
                slices = read_binaries(location, path, disassemble=False)
            except CorruptError as error:
                raise IntegrityError(f"{path} is damaged: {error}.", "Tell whoever packed it.") from None
            if binary := next((each for each in slices if each.platform == platform), None):
                found[path] = binary
        return found

    def _require_no_obstacle(self, engine: Sequence[Binary]) -> None:
        if obstacle := self.loader.obstacle(engine):
            fault = "kept to the chosen modules" if obstacle.blocks_loader else "tested"
            raise NothingFitsError(
                f"The binaries of {self.engine.tag} cannot be {fault}: {obstacle}.",
                "Nothing was changed. Pack a newer build with ggml as shared libraries, or build it from a recipe.",
            )

    def _loader_files(
        self, copies: Mapping[str, _Copy], binaries: Mapping[str, Binary], editor: Editor
    ) -> dict[str, _Copy]:
        # A self-test among the packed files has a loader of its own, and is replaced.
        own_names = {program.name for program in self.loader.programs}
        engine = {path: binary for path, binary in binaries.items() if binary.name not in own_names}
        self._require_no_obstacle(list(engine.values()))
        renamed = self.loader.renamed_base(list(engine.values()))
        edits = (partial(editor.redirect, libraries=renamed),) if renamed else ()
        names = sorted(path for path, binary in engine.items() if stem(binary.name) == REGISTRY)
        added = dict.fromkeys([*names, f"lib/{self.loader.library.name}"], _Copy(self.loader.library, edits))
        added |= {f"lib/{program.name}": _Copy(program, edits) for program in self.loader.programs}
        displaced = f"lib/{self.loader.displaced_name}"
        # What was packed may itself be a copy of such an install.
        original = copies.get(displaced) or copies[names[0]]
        return added | {displaced: _Copy(original.source, (*original.edits, editor.forget_name))}

    def _store(self, copies: Mapping[str, _Copy]) -> tuple[str, tuple[FileRecord, ...]]:
        records = []
        with scratch_directory(self.home.temporary) as scratch:
            for path, each in sorted(copies.items()):
                copy = scratch / path
                is_executable = each.source in self.loader.programs or os.access(each.source, os.X_OK)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(each.source, copy)
                for edit in each.edits:
                    edit(copy)
                copy.chmod(0o755 if is_executable else 0o644)
                os.utime(copy, (EPOCH, EPOCH))  # by which `gc` knows the store's files
                size = copy.stat().st_size
                records.append(FileRecord(path=path, size=size, digest=file_digest(copy), executable=is_executable))
            layer = digest_of("".join(record.model_dump_json() for record in records).encode())
            directory = store.layer_directory(self.home, layer)
            for path in store.damaged(directory, records):
                (directory / path).parent.mkdir(parents=True, exist_ok=True)
                flush(scratch / path)
                (scratch / path).replace(directory / path)
        return layer, tuple(records)

    def completed(self, stored: StoredPart) -> StoredPart:
        """Adds the loader to a core, and a corrected copy of each binary whose search path leaves the install."""
        part = stored.part
        files = {file.path: self.locate(layer, file) for layer, file in stored.placed}
        binaries = self._binaries(files, part.platform)
        editor = editor_for(target_system(part.platform))
        straying = (path for path, binary in binaries.items() if editor.strays(binary))
        added = {path: _Copy(files[path], (partial(editor.confine, binary=binaries[path]),)) for path in straying}
        if part.kind == "core":
            added |= self._loader_files({path: _Copy(file) for path, file in files.items()} | added, binaries, editor)
            part = part.model_copy(update={"requires": self.needs_beside(part)})
        if not added:
            return stored
        layer, records = self._store(added)
        return StoredPart(part=part, layers=stored.layers | {layer: records}, added=layer)
