"""Finds licences that are not plain files of a source: a vendor library's, and those kept in comments."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from variantkit.errors import BuildError
from variantkit.runtimes.support import Toolkit
from variantkit.system.processes import run
from variantkit.toolchains.compilers import Compilers
from variantkit.toolchains.wheels import WHEEL_RECORDS

_LICENSE_PATH = re.compile(r"/share/licenses/|/(LICEN[CS]E|COPYING|EULA)[^/]*$")


def _of_conda(library: Path, root: Path) -> Iterator[Path]:
    relative = library.relative_to(root).as_posix()
    for record in root.glob("conda-meta/*.json"):
        package = json.loads(record.read_bytes())
        if relative in package.get("files", ()):
            yield from Path(package["extracted_package_dir"], "info", "licenses").rglob("*")


def _of_wheel(library: Path, root: Path) -> Iterator[Path]:
    relative = library.relative_to(root).as_posix()
    for record in root.glob(f"{WHEEL_RECORDS}/*/RECORD"):
        if f".data/data/{relative}," in record.read_text(errors="replace"):
            yield from record.parent.rglob("LICEN[CS]E*")


def _of_whole_tree(root: Path) -> Iterator[Path]:
    for pattern in ("EULA.txt", "LICENSE", "licensing/*/license.*"):
        yield from root.glob(pattern)


def _of_dpkg(library: Path) -> Iterator[Path]:
    # Where /lib is a link to /usr/lib, dpkg may know the file under either.
    for path in dict.fromkeys((str(library), str(library).removeprefix("/usr"))):
        owners = re.findall(r"(?m)^([a-z0-9][a-z0-9+.-]+)[:,]", run(["dpkg-query", "--search", path]).stdout)
        yield from (Path("/usr/share/doc", owner, "copyright") for owner in owners)


def _of_rpm(library: Path) -> Iterator[Path]:
    listed = run(["rpm", "--query", "--file", "--list", library]).stdout.splitlines()
    yield from map(Path, filter(_LICENSE_PATH.search, listed))


def _of_pacman(library: Path) -> Iterator[Path]:
    for owner in run(["pacman", "--query", "--quiet", "--owns", library]).stdout.split():
        listed = run(["pacman", "--query", "--quiet", "--list", owner]).stdout.splitlines()
        yield from map(Path, filter(_LICENSE_PATH.search, listed))


def licenses_of(library: Path, toolkit: Toolkit) -> list[Path]:
    """Only files that can be read. Empty if there is none."""
    library = library.resolve()
    sources = [iter(toolkit.licenses(library))]
    if toolkit.root and library.is_relative_to(root := toolkit.root.resolve()):
        sources += [_of_conda(library, root), _of_wheel(library, root), _of_whole_tree(root)]
    for source in (*sources, _of_dpkg(library), _of_rpm(library), _of_pacman(library)):
        if files := {file for file in source if os.access(file, os.R_OK) and file.is_file()}:
            return sorted(files)
    return []


def linked_in_licenses(compilers: Compilers) -> dict[str, Path]:
    """Those of the compiler's static libraries, by their paths in a core."""
    files: dict[str, Path] = {}
    for name in compilers.linked_in:
        licenses = licenses_of(compilers.file_named(name), Toolkit(root=compilers.prefix))
        if not licenses:
            message = f"No licence was found for {name}, and it cannot be shipped without one."
            raise BuildError(message, "Run `variantkit gc --cache`, and build again. Or correct `linked_in`.")
        files |= {f"licenses/{name}/{file.name}": file for file in licenses}
    return files


# Literals are matched too, so that a "/*" inside one starts no comment.
_COMMENT_OR_LITERAL = re.compile(
    r"""(?P<comment>/\*.*?\*/|//[^\n]*(?:\n[ \t]*//[^\n]*)*)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL
)
_LICENSE_WORDS = re.compile(
    r"copyright:? +(?:\(c\)|©|[0-9]{4})|SPDX-\w|public domain|MIT licen[cs]e|permission is hereby granted",
    re.IGNORECASE,
)


def license_comments_in(code: str) -> list[str]:
    if not _LICENSE_WORDS.search(code):
        return []
    comments = (found["comment"] for found in _COMMENT_OR_LITERAL.finditer(code))
    return list(dict.fromkeys(comment for comment in comments if comment and _LICENSE_WORDS.search(comment)))


def license_comments_of(files: Iterable[Path], source: Path) -> str:
    """The licence comments of the files, each under its file's name. Empty if there are none."""
    sections = []
    for file in sorted(files):
        if comments := license_comments_in(file.read_text(encoding="utf-8", errors="replace")):
            sections.append("\n\n".join([f"==== {file.relative_to(source).as_posix()} ====", *comments]) + "\n")
    return "\n".join(sections)
