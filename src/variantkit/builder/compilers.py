"""The compilers for one kind of part, as they were found on this machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from variantkit.errors import MissingToolchainError
from variantkit.model.toolchain import Floor
from variantkit.processes import run
from variantkit.runtimes.toolkit import Toolkit

_TRIAL_PROGRAM = "#include <string_view>\nint main() { return std::string_view{}.size(); }\n"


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

    def fault(self) -> str | None:
        """Being on PATH proves little: headers may be missing, or a toolkit may refuse this compiler."""
        command = self.toolkit.trial(self.cxx) or [self.cxx, "-std=c++17", "-x", "c++", "-", "-o", os.devnull]
        outcome = run(command, stdin=_TRIAL_PROGRAM, env=os.environ | self.env | self.toolkit.env)
        if outcome.ok:
            return None
        said = next((line.strip()[:300] for line in outcome.stderr.splitlines() if "error" in line), str(outcome))
        return f"{command[0]} cannot compile a trial program: {said}"


def version_of(compiler: Path, env: dict[str, str]) -> str:
    outcome = run([compiler, "--version"], env=os.environ | env)
    if not outcome.ok:
        raise MissingToolchainError(f"{compiler} {outcome}.", "Repair the compiler, or name another in CC and CXX.")
    return outcome.stdout.partition("\n")[0]
