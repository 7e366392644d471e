"""What a runtime's `support` module provides: a way to find its toolkit, a reader of its device code, and its rules."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.binaries.sections import DeviceCode, Sections
from variantkit.model.base import Options
from variantkit.model.policy.runtimes import Runtime
from variantkit.runtimes.rules import RuntimeRules
from variantkit.system.machine import SYSTEM
from variantkit.system.processes import Command, run

WHEEL_PACKAGES = "site-packages"
"""Where in a toolchain's directory the packages of its wheels lie."""


class ToolkitAbsentError(Exception):
    """Says which piece is missing."""


@dataclass(frozen=True)
class Toolkit:
    version: str | None = None
    compiler_version: str | None = None
    """Its compiler's full version, if that says more than `version`."""
    description: str = ""
    targets: frozenset[str] | None = None
    """Those that it can build. None if its runtime has no targets."""
    options: Options = field(default_factory=dict)
    """CMake variables that say where it is."""
    env: dict[str, str] = field(default_factory=dict)
    root: Path | None = None
    library_directories: tuple[Path, ...] = ()
    language: str | None = None
    """CMake's name for its device language."""
    compilers: tuple[Path, Path] | None = None
    """Its own C and C++ compilers, if the module must be built with those."""
    cflags: tuple[str, ...] = ()

    def trial(self, cxx: Path) -> Command | None:  # noqa: ARG002
        """A quick command that fails if its compiler cannot work with this C++ compiler."""
        return None

    def host_code_options(self, cxx: Path, cflags: Sequence[str]) -> Options:  # noqa: ARG002
        """Makes its compiler treat host code as the C++ compiler does."""
        return {}

    def host_code_env(self, cxx: Path) -> dict[str, str]:  # noqa: ARG002
        """The same, for where CMake runs that compiler with no options."""
        return {}

    def shared_data(self) -> dict[str, Path]:
        """What its libraries read whatever the GPU, by their paths in an install."""
        return {}

    def target_data(self, target: str, libraries: Iterable[Path]) -> dict[str, Path]:  # noqa: ARG002
        """What these of its libraries read for one target, by their paths in an install."""
        return {}

    def licenses(self, library: Path) -> list[Path]:  # noqa: ARG002
        """The library's licence files, if the toolkit keeps them in a place of its own."""
        return []


def first_existing(paths: Iterable[Path], what: str) -> Path:
    for path in paths:
        if path.exists():
            return path
    raise ToolkitAbsentError(f"{what} was not found")


def from_environment(*variables: str) -> list[Path]:
    values = filter(None, map(os.environ.get, variables))
    return [Path(shutil.which(value) or value) for value in values]


def on_path(name: str) -> list[Path]:
    found = shutil.which(name)
    return [Path(found)] if found else []


def library_directories(root: Path) -> tuple[Path, ...]:
    own = [*sorted(root.glob("targets/*/lib")), root / "lib64", root / "lib"]
    return tuple(directory for directory in (*own, *SYSTEM.library_directories()) if directory.is_dir())


def version_line(program: Path) -> str:
    return run([program, "--version"]).stdout.partition("\n")[0]


@dataclass(frozen=True)
class RuntimeSupport:
    rules: type[RuntimeRules]
    read_code: Callable[[Sections], DeviceCode]
    find_toolkit: Callable[[Path | None, Runtime], Toolkit]
    """In a toolchain's directory, or else on this machine. Raises ToolkitAbsentError."""
    folders: tuple[str, ...] = ()
    """The folders of an install, other than lib/, in which the vendor's libraries look for data."""
