"""The changes that an install makes to its copies of packed binaries, for each format."""

from collections.abc import Mapping
from pathlib import Path

from variantkit.binaries import elf_editing, pe
from variantkit.binaries.binary import Binary
from variantkit.model.target import TargetSystem


class Editor:
    """Changes nothing. On macOS run.sh's search path comes first, and a changed file would lose its signature."""

    def strays(self, binary: Binary) -> bool:  # noqa: ARG002
        """Whether it would look for libraries outside the install before it looks inside."""
        return False

    def confine(self, copy: Path, binary: Binary) -> None:
        """Corrects a binary that strays."""

    def forget_name(self, copy: Path) -> None:
        """Stops a renamed library from answering to its old name."""

    def redirect(self, copy: Path, libraries: Mapping[str, str]) -> None:
        """Makes it take the symbols that it expects in one library from another."""


class _ElfEditor(Editor):
    def strays(self, binary: Binary) -> bool:
        return elf_editing.strays(binary)

    def confine(self, copy: Path, binary: Binary) -> None:
        elf_editing.confine(copy, binary)

    def forget_name(self, copy: Path) -> None:
        elf_editing.clear_soname(copy)


class _PeEditor(Editor):
    def redirect(self, copy: Path, libraries: Mapping[str, str]) -> None:
        pe.rename_imported(copy, libraries)


def editor_for(system: TargetSystem) -> Editor:
    return {"ELF": _ElfEditor, "PE": _PeEditor}.get(system.binary_format, Editor)()
