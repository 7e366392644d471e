"""The libraries that upstream's archives leave out: which of them this machine lacks, and fetching those."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from variantkit.errors import BuildError
from variantkit.model.recipe.releases import Archive, Releases
from variantkit.model.target import CONDA_SUBDIRS, target_system
from variantkit.reporter import Reporter
from variantkit.system.machine import SYSTEM, find_library


def libraries_of(table: Releases, platform: str) -> Mapping[str, str]:
    """The package that has each, by the library's name."""
    return table.libraries.get(platform.partition("/")[0], {})


def missing_packages(table: Releases, platform: str, *, is_for_this_machine: bool) -> list[str]:
    """Nothing is known of another machine's libraries, so parts for one carry them all."""
    directories = SYSTEM.library_directories() if is_for_this_machine else []
    libraries = libraries_of(table, platform).items()
    return sorted({package for name, package in libraries if not find_library(name, directories)})


def fetch_libraries(
    packages: Sequence[str], platform: str, prefix: Path, reporter: Reporter, *, is_for_this_machine: bool
) -> Sequence[str]:
    """Returns those that were fetched. This machine can do without, as the self-test shows if it has them elsewhere."""
    if not packages:
        return ()
    from variantkit.toolchains.conda import install_dependencies  # noqa: PLC0415 - rattler is slow to import

    names = " and ".join(package.partition("=")[0] for package in packages)
    reporter.note(f"Upstream's binaries need {names}, which conda-forge has.")
    try:
        install_dependencies(packages, CONDA_SUBDIRS[platform], prefix, reporter)
    except BuildError as error:
        if not is_for_this_machine:
            raise BuildError(f"A copy for other machines must carry {names}. {error.message}", error.hint) from None
        reporter.warn(f"Going on without {names}. If the machine has none, install the system's. {error.message}")
        return ()
    return packages


def why_vendor_libraries_are_missing(archive: Archive) -> str | None:
    """Known before the download, for an archive that relies on the libraries of this machine."""
    if archive.vendor or not archive.lacks:
        return None
    system = target_system(archive.platform)
    named = os.environ.get(system.search_path_variable, "").split(system.search_path_separator)
    directories = [*map(Path, filter(None, named)), *SYSTEM.library_directories()]
    if any(any(directory.glob(archive.lacks[0])) for directory in directories):
        return None
    advice = f". {archive.get_libraries}" if archive.get_libraries else ""
    return f"upstream's archive comes without {archive.lacks[0].rstrip('.*')}, and this machine has none{advice}"
