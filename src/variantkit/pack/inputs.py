"""The files of all that `pack` was given, as one listing."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from elftools.elf.elffile import ELFFile

from variantkit.audit.tree import files_under
from variantkit.binaries import elf
from variantkit.binaries.binary import Binary
from variantkit.errors import InputError
from variantkit.model.policy.variants import PackPolicy
from variantkit.system.files import file_digest


@dataclass(frozen=True)
class PackInput:
    root: Path
    """A directory or one file."""
    label: str
    is_dependency: bool = False
    """It was fetched for another input, and is only there to supply libraries."""


def label_of(given: str | Path) -> str:
    """A name for a folder, since licences are filed under it."""
    return re.sub(r"[^\w.+-]", "-", Path(given).name, flags=re.ASCII).strip(".") or "input"


@dataclass
class Listing:
    files: dict[str, Path] = field(default_factory=dict)
    """By the path inside its input, after the input's label if there are several."""
    named: set[str] = field(default_factory=set)
    """Those that were given by themselves."""
    of_systems: set[str] = field(default_factory=set)
    """Those of environments and root file systems, most of which are not the engine's."""
    of_dependencies: set[str] = field(default_factory=set)
    excluded: list[str] = field(default_factory=list)

    def same_code(self, one: Binary, other: Binary) -> bool:
        """Packagers copy a library and then rewrite its names and search paths."""
        return one is other or _code_digest(self.files[one.path]) == _code_digest(self.files[other.path])


def _code_digest(location: Path) -> str:
    with location.open("rb") as file:
        if file.read(len(elf.MAGIC)) != elf.MAGIC:
            return file_digest(location)
        sections = [each for each in ELFFile(file).iter_sections() if each.name in (".text", ".rodata")]
        digest = hashlib.sha256(b"".join(hashlib.sha256(section.data()).digest() for section in sections))
    return digest.hexdigest() if sections else file_digest(location)


def is_excluded(path: str, pattern: str) -> bool:
    """A pattern is for a file or a folder, with as many of the folders above it as one likes."""
    pattern = pattern.removeprefix("./").strip("/")
    return fnmatchcase(f"/{path}/", f"*/{pattern}/*")


def _prefixes(inputs: Sequence[PackInput]) -> Iterator[str]:
    is_alone = sum(not each.is_dependency for each in inputs) == 1
    for number, each in enumerate(inputs):
        if any(other.label == each.label for other in inputs[:number]):
            yield f"{each.label}-{number + 1}/"
        else:
            yield "" if each.root.is_file() or (is_alone and not each.is_dependency) else f"{each.label}/"


def _exclude(listing: Listing, patterns: Sequence[str]) -> None:
    for pattern in patterns:
        if not any(is_excluded(path, pattern) for path in listing.files):
            hint = "Give a glob for a file's name, its path inside the package, or a folder."
            raise InputError(f"--exclude {pattern} matches no file.", hint)
    matched = {path for path in listing.files if any(is_excluded(path, pattern) for pattern in patterns)}
    # The links to a file go with it.
    gone = {listing.files[path].resolve() for path in matched if not listing.files[path].is_symlink()}
    listing.excluded = [path for path, file in listing.files.items() if path in matched or file.resolve() in gone]
    for path in listing.excluded:
        del listing.files[path]


def list_files(inputs: Sequence[PackInput], exclude: Sequence[str], policy: PackPolicy) -> Listing:
    listing = Listing()
    for each, prefix in zip(inputs, _prefixes(inputs), strict=True):
        found = files_under(each.root) if each.root.is_dir() else [(each.root, each.root.name)]
        files = {f"{prefix}{path}": file for file, path in found}
        listing.files |= files
        if each.root.is_file():
            listing.named |= files.keys()
        if each.is_dependency:
            listing.of_dependencies |= files.keys()
        if each.is_dependency or any(os.path.lexists(each.root / mark) for mark in policy.system_marks):
            listing.of_systems |= files.keys()
    if exclude:
        _exclude(listing, exclude)
    return listing
