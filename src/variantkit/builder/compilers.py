"""The compilers for one kind of part, as they were found on this machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from variantkit.errors import MissingToolchainError
from variantkit.model.toolchain import Floor
from variantkit.processes import run
from variantkit.runtimes.toolkit import Toolkit


@dataclass(frozen=True)
class Compilers:
    cc: Path
    cxx: Path
    version: str
    fingerprint: str
    """Tells these two compilers from any others, wrappers included."""
    toolkit: Toolkit
    env: dict[str, str]
    ldflags: tuple[str, ...]
    floor: Floor

    @property
    def versions(self) -> list[str]:
        return list(filter(None, (self.version, self.toolkit.description)))

    def accept(self, cflags: tuple[str, ...]) -> bool:
        command = [str(self.cc), *cflags, "-x", "c", "-c", "-", "-o", os.devnull]
        return run(command, stdin="int probe;", env=os.environ | self.env).ok


def version_of(compiler: Path, env: dict[str, str]) -> str:
    outcome = run([compiler, "--version"], env=os.environ | env)
    if not outcome.ok:
        raise MissingToolchainError(f"{compiler} {outcome}.", "Repair the compiler, or name another in CC and CXX.")
    return outcome.stdout.partition("\n")[0]
