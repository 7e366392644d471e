"""Chooses the files of runtime parts: vendor libraries, their data and their licences."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from variantkit.audit.tree import read_binaries
from variantkit.builder.wheels import WHEEL_RECORDS
from variantkit.errors import BuildError
from variantkit.libraries import find_library
from variantkit.model.runtime_policy import Runtime
from variantkit.model.variants import AuditPolicy
from variantkit.processes import run
from variantkit.runtimes.toolkit import Toolkit


def linked_files(roots: Sequence[Path], directories: Sequence[Path], policy: AuditPolicy) -> dict[str, Path]:
    """`roots` and every library that they link from `directories`, by the name that the linker will ask for."""
    found: dict[str, Path] = {}
    pending: list[tuple[str | None, Path]] = [(None, root) for root in roots]
    while pending:
        name, location = pending.pop()
        for binary in read_binaries(location, location.name, disassemble=False):
            if (name := name or binary.soname or location.name) in found:
                continue
            found[name] = location
            wanted = (needed for needed in binary.needed if not policy.comes_from_host(needed))
            pending += [(needed, file) for needed in wanted if (file := find_library(needed, directories))]
    return found


def vendor_libraries(runtime: Runtime, toolkit: Toolkit, policy: AuditPolicy) -> dict[str, Path]:
    roots = []
    for name in (*runtime.libraries, *runtime.dlopened):
        candidates = (file for directory in toolkit.library_directories for file in sorted(directory.glob(f"{name}*")))
        if (file := next(candidates, None)) is None:
            raise BuildError(f"The {runtime.title} toolkit lacks {name}.", f"To get it, {runtime.get_toolkit}.")
        roots.append(file)
    return linked_files(roots, toolkit.library_directories, policy)


def library_files(runtime: Runtime, toolkit: Toolkit, policy: AuditPolicy, *, needs_licenses: bool) -> dict[str, Path]:
    files = {}
    for name, location in vendor_libraries(runtime, toolkit, policy).items():
        files[f"lib/{name}"] = location
        licenses = sorted(set(_licenses(location.resolve(), toolkit.root)))
        if needs_licenses and not licenses:
            raise BuildError(
                f"No licence was found for {location}, and it cannot be shipped without one.",
                f"Put the vendor's licence at {toolkit.root}/LICENSE.",
            )
        files |= {f"licenses/{name}/{file.name}": file for file in licenses}
    return files | toolkit.data_files(None)


def _licenses(library: Path, root: Path | None) -> Iterator[Path]:
    """Asks whichever installed the library: conda, a wheel, the vendor's own layout, dpkg or rpm."""
    if root and library.is_relative_to(root.resolve()):
        relative = library.relative_to(root.resolve()).as_posix()
        for record in root.glob("conda-meta/*.json"):
            if relative in (package := json.loads(record.read_bytes())).get("files", ()):
                folder = Path(package["extracted_package_dir"], "info", "licenses")
                yield from (file for file in folder.rglob("*") if file.is_file())
                return
        for record in root.glob(f"{WHEEL_RECORDS}/*/RECORD"):
            if f".data/data/{relative}," in record.read_text(errors="replace"):
                yield from record.parent.rglob("LICEN[CS]E*")
                return
        stem = library.name.removeprefix("lib").partition(".")[0]
        for pattern in (f"share/doc/{stem}/LICENSE*", "EULA.txt", "LICENSE", "licensing/*/license.*"):
            if own := list(root.glob(pattern)):
                yield from own
                return
    if package_name := run(["dpkg-query", "--search", library]).stdout.partition(":")[0]:
        yield from Path("/usr/share/doc", package_name).glob("copyright")
    listed = run(["rpm", "--query", "--file", "--list", library]).stdout.splitlines()
    yield from (
        Path(file) for file in listed if re.search(r"/(LICEN[CS]E|COPYING|EULA)[^/]*$", file) and Path(file).is_file()
    )
