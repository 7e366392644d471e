"""Chooses the files of runtime parts: vendor libraries, their data and their licences."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from variantkit.audit.tree import read_binaries
from variantkit.binaries.binary import Binary
from variantkit.builder.licenses import licenses_of
from variantkit.errors import BuildError
from variantkit.model.policy.runtimes import Runtime
from variantkit.model.policy.variants import AuditPolicy
from variantkit.runtimes.support import Toolkit
from variantkit.system.machine import find_library


def _own_directories(binary: Binary, location: Path) -> Iterator[Path]:
    """The directories of its RPATH or RUNPATH. For a link, the origin may be the link's directory or the file's."""
    for origin in dict.fromkeys((location.resolve().parent, location.parent)):
        for entry in binary.search_paths:
            relative = binary.from_origin(entry)
            directory = Path(entry) if relative is None else origin / relative
            if directory.is_absolute():
                yield directory


def linked_files(roots: Sequence[Path], directories: Sequence[Path], policy: AuditPolicy) -> dict[str, Path]:
    """`roots` and all that they link, by the name that the linker will ask for. `directories` are searched last."""
    found: dict[str, Path] = {}
    pending: list[tuple[str | None, Path, list[Path]]] = [(None, root, []) for root in roots]
    while pending:
        name, location, inherited = pending.pop()
        for binary in read_binaries(location, location.name, disassemble=False):
            if (name := name or binary.soname or location.name) in found:
                continue
            found[name] = location
            # An RPATH also serves the libraries further down.
            search_path = [*_own_directories(binary, location), *inherited]
            for needed in binary.needed:
                file = None if policy.comes_from_host(needed) else find_library(needed, [*search_path, *directories])
                if file:
                    pending.append((needed, file, search_path))
    return found


def vendor_libraries(runtime: Runtime, toolkit: Toolkit, policy: AuditPolicy) -> dict[str, Path]:
    roots = []
    for name in (*runtime.libraries, *runtime.dlopened):
        candidates = (file for directory in toolkit.library_directories for file in sorted(directory.glob(f"{name}*")))
        if (file := next(candidates, None)) is None:
            raise BuildError(f"The {runtime.title} toolkit lacks {name}.", f"To get it, {runtime.get_toolkit}.")
        roots.append(file)
    return linked_files(roots, toolkit.library_directories, policy)


def _named_licenses(name: str, runtime: Runtime, project: Path | None) -> list[Path]:
    files = [(project or Path()) / file for pattern, file in runtime.licenses.items() if fnmatchcase(name, pattern)]
    if missing := next((file for file in files if not file.is_file()), None):
        raise BuildError(f"There is no licence file {missing}.", "Correct `licenses` in variants.toml.")
    return files


def library_files(
    runtime: Runtime, toolkit: Toolkit, policy: AuditPolicy, *, needs_licenses: bool, project: Path | None = None
) -> dict[str, Path]:
    libraries = vendor_libraries(runtime, toolkit, policy)
    licenses = {
        name: _named_licenses(name, runtime, project) or licenses_of(location, toolkit)
        for name, location in libraries.items()
    }
    if needs_licenses and (lacking := sorted(name for name, files in licenses.items() if not files)):
        raise BuildError(
            f"No licence was found for {', '.join(lacking)}, and a library cannot be shipped without one.",
            f"Get each from its vendor. Then, in the table of {runtime.title} in a project's variants.toml, write: "
            f'licenses = {{ "{lacking[0]}" = "FILE" }}',
        )
    files = {f"lib/{name}": location for name, location in libraries.items()}
    files |= {f"licenses/{name}/{file.name}": file for name, found in licenses.items() for file in found}
    return files | toolkit.shared_data()


def target_files(runtime: Runtime, toolkit: Toolkit, policy: AuditPolicy, target: str) -> dict[str, Path]:
    return toolkit.target_data(target, vendor_libraries(runtime, toolkit, policy).values())
