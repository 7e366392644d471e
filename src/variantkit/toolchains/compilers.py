"""The compilers for one kind of part, as they were found on this machine."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from variantkit.errors import InputError, MissingToolchainError
from variantkit.model.policy.toolchain import Floor
from variantkit.model.target import architecture_of, is_cross_build, target_system
from variantkit.runtimes.support import Toolkit
from variantkit.system.machine import own_platform
from variantkit.system.processes import Command, run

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
    prefix: Path | None = None
    """Where a definition's packages are installed."""
    linked_in: tuple[str, ...] = ()

    @property
    def versions(self) -> list[str]:
        return list(filter(None, (self.version, self.toolkit.description)))

    def accept(self, cflags: tuple[str, ...]) -> bool:
        command = [str(self.cc), *cflags, "-x", "c", "-c", "-", "-o", os.devnull]
        return run(command, stdin="int probe;", env=os.environ | self.env).ok

    def file_named(self, name: str) -> Path:
        """One of the compiler's own files. The path is relative if it has no such file."""
        return Path(run([self.cc, f"-print-file-name={name}"], env=os.environ | self.env).stdout.strip())

    def fault(self) -> str | None:
        """Compiles a small program, and returns why that failed. Headers may be missing, or a toolkit may refuse."""
        with TemporaryDirectory() as scratch:  # MinGW would add ".exe" to the name of the null device
            plain: Command = [self.cxx, "-std=c++17", "-x", "c++", "-", "-o", Path(scratch, "trial")]
            command = self.toolkit.trial(self.cxx) or plain
            outcome = run(command, stdin=_TRIAL_PROGRAM, env=os.environ | self.env | self.toolkit.env)
        if outcome.ok:
            return None
        said = next((line.strip()[:300] for line in outcome.stderr.splitlines() if "error" in line), str(outcome))
        return f"{command[0]} cannot compile a trial program: {said}"


def require_build_machine() -> None:
    system = target_system(own_platform())
    if not system.can_build:
        raise MissingToolchainError(
            f"variantkit does not compile engines on {system.title}.",
            "Install with --from upstream, or from a registry. Or cross-compile on Linux or in WSL, with "
            f"`variantkit build ENGINE --platform {own_platform()} --cpu all --out DIR`, "
            "and install with --from oci:DIR.",
        )


def version_of(compiler: Path, env: dict[str, str]) -> str:
    outcome = run([compiler, "--version"], env=os.environ | env)
    if not outcome.ok:
        raise MissingToolchainError(f"{compiler} {outcome}.", "Repair the compiler, or name another in CC and CXX.")
    return outcome.stdout.partition("\n")[0]


def host_compilers(platform: str) -> tuple[str, str]:
    if not is_cross_build(platform, own_platform()):
        return os.environ.get("CC") or "cc", os.environ.get("CXX") or "c++"
    system = target_system(platform)
    if system.cross_compilers is None:
        message = f"Parts for {system.title} can be built only on {system.title}."
        raise MissingToolchainError(message, "Install from a registry.")
    cc, cxx = (name.format(arch=architecture_of(platform)) for name in system.cross_compilers)
    return cc, cxx


def find_compiler(name: str, prefix: Path | None) -> Path:
    if found := shutil.which(name, path=prefix / "bin" if prefix else None):
        return Path(found).absolute()
    if " " in name:
        raise InputError(f"'{name}' is not a program.", "CC and CXX must name a compiler alone, with no flags.")
    raise MissingToolchainError(
        f"The compiler {name} was not found.",
        "Install a C++ compiler (g++, or Xcode's tools), or use --toolchain portable or --from REF.",
    )
