"""The compilers for one platform: this machine's own, or those of a definition."""

import os
import platform as python_platform
import shutil
from dataclasses import dataclass
from pathlib import Path

from variantkit.builder.toolkits import Toolkit, ToolkitAbsentError, find_toolkit
from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, InputError, MissingToolchainError
from variantkit.events import Reporter
from variantkit.files import file_digest, locked
from variantkit.host.machine import own_platform
from variantkit.model.base import key_of, suggest
from variantkit.model.toolchain import Floor
from variantkit.plan import Inputs, Planner, Tools
from variantkit.processes import run

_READY = "variantkit-ready"


@dataclass(frozen=True)
class Kit:
    """Everything needed to compile one kind of part."""

    cc: Path
    cxx: Path
    compiler_version: str
    fingerprint: str
    """Tells these two compilers from any others, wrappers included."""
    toolkit: Toolkit
    env: dict[str, str]
    ldflags: tuple[str, ...]
    floor: Floor

    @property
    def versions(self) -> list[str]:
        return list(filter(None, (self.compiler_version, self.toolkit.description)))

    def accepts(self, cflags: tuple[str, ...]) -> bool:
        command = [str(self.cc), *cflags, "-x", "c", "-c", "-", "-o", os.devnull]
        return run(command, stdin="int probe;", env=os.environ | self.env).ok


def _version(compiler: Path, env: dict[str, str]) -> str:
    outcome = run([compiler, "--version"], env=os.environ | env)
    if not outcome.ok:
        raise MissingToolchainError(f"{compiler} {outcome}.", "Repair the compiler, or name another in CC and CXX.")
    return outcome.stdout.partition("\n")[0]


class Toolchain:
    def __init__(self, project: Project, name: str, platform: str) -> None:
        self.name = name
        self.platform = platform
        self._variants = project.variants
        self._definition = project.toolchain(name)
        self._kits: dict[str | None, Kit] = {}
        if self._definition and platform not in self._definition.platforms:
            hint = suggest(platform, self._definition.platforms)
            raise InputError(f"The {name} toolchain does not build for {platform}.", hint)

    def planner(self, inputs: Inputs, runtimes: list[str]) -> Planner:
        """Raises MissingToolchainError only for the host's compilers; a definition plans without any."""
        toolkits = {runtime: self.tools(runtime) for runtime in runtimes}
        return Planner(inputs, self._variants, self.platform, self.tools(None), toolkits, self.name)

    def tools(self, runtime: str | None) -> Tools:
        if not self._definition:
            kit = self.kit(runtime)
            identity = key_of(kit.fingerprint, kit.toolkit.description, python_platform.libc_ver())
            return Tools(identity, kit.toolkit.version, kit.toolkit.targets)
        if runtime and runtime not in self._definition.runtimes:
            raise MissingToolchainError(f"The {self.name} toolchain has no {runtime}.", "Use --toolchain host.")
        version = self._definition.runtimes[runtime].version if runtime else None
        return Tools(self._definition.identity(self.platform, runtime), version)

    def _packages(self, runtime: str | None) -> tuple[str, ...]:
        if not self._definition:
            return ()
        self.tools(runtime)
        extra = self._definition.runtimes[runtime].packages if runtime else ()
        return (*self._definition.platforms[self.platform].packages, *extra)

    def _prefix(self, runtime: str | None) -> Path | None:
        packages = self._packages(runtime)
        return cache_directory() / "toolchains" / key_of(packages)[:12] if packages else None

    def provision(self, runtime: str | None, reporter: Reporter) -> Path | None:
        """Install a definition's packages. Builds never do this, since they fetch nothing but sources."""
        if (prefix := self._prefix(runtime)) is None:
            return None
        with locked(prefix.with_suffix(".lock"), reporter):
            if (prefix / _READY).exists():
                return prefix
            client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
            if client is None:
                raise MissingToolchainError(f"The {self.name} toolchain comes from conda-forge.", "Install micromamba.")
            shutil.rmtree(prefix, ignore_errors=True)
            command = [client, "create", "-qy", "--override-channels", "-c", "conda-forge", "-p", str(prefix)]
            with reporter.task(f"Installing the {self.name} toolchain for {runtime or 'the CPU'}"):
                outcome = run([*command, "--", *self._packages(runtime)])
            if not outcome.ok:
                raise BuildError(f"{Path(client).name} failed:\n{outcome.stderr[-2000:]}", "Check the network.")
            (prefix / _READY).touch()
        return prefix

    def kit(self, runtime: str | None) -> Kit:
        if runtime not in self._kits:
            self._kits[runtime] = self._find_kit(runtime)
        return self._kits[runtime]

    def _find_kit(self, runtime: str | None) -> Kit:
        prefix = self._prefix(runtime)
        if prefix and not (prefix / _READY).exists():
            gpu = f" --gpu {runtime}" if runtime else ""
            raise MissingToolchainError(
                f"The {self.name} toolchain for {runtime or 'the CPU'} is not installed.",
                f"Run: variantkit toolchain {self.name} --platform {self.platform}{gpu}",
            )
        tools = self._definition.platforms[self.platform] if self._definition else None
        names = (tools.cc, tools.cxx) if tools else self._host_compilers()
        cc, cxx = (self._program(name, prefix) for name in names)
        env = tools.env if tools else {}
        versions = [_version(compiler, env) for compiler in (cc, cxx)]
        return Kit(
            cc,
            cxx,
            versions[1],
            key_of(versions, file_digest(cc), file_digest(cxx)),
            self._toolkit(runtime, prefix) if runtime else Toolkit(),
            env,
            tools.ldflags if tools else (),
            tools.floor if tools else Floor(),
        )

    def _host_compilers(self) -> tuple[str, str]:
        system, architecture = self.platform.split("/")
        if self.platform == own_platform() or (own_platform().startswith("darwin/") and system == "darwin"):
            return os.environ.get("CC") or "cc", os.environ.get("CXX") or "c++"
        if system == "darwin":
            raise MissingToolchainError("Parts for macOS can be built only on macOS.", "Install from a registry.")
        return f"{architecture}-linux-gnu-gcc", f"{architecture}-linux-gnu-g++"

    def _program(self, name: str, prefix: Path | None) -> Path:
        if found := shutil.which(name, path=prefix / "bin" if prefix else None):
            return Path(found).absolute()
        if " " in name:
            raise InputError(f"'{name}' is not a program.", "CC and CXX must name a compiler alone, with no flags.")
        raise MissingToolchainError(
            f"The compiler {name} was not found.",
            "Install a C++ compiler (g++, or Xcode's tools), or install ready-made parts with --from REF.",
        )

    def _toolkit(self, runtime: str, prefix: Path | None) -> Toolkit:
        policy = self._variants.runtimes[runtime]
        pinned = self._definition.runtimes[runtime] if self._definition else None
        how = f"run in the image {pinned.container}" if pinned and pinned.container else policy.get_toolkit
        hint = f"To build for {policy.title}, {how}. --gpu none works without it, as do parts from a registry."
        if self.platform.startswith("linux/") and self.platform != own_platform():
            raise MissingToolchainError(f"{policy.title} parts cannot be cross-compiled.", f"Build on {self.platform}.")
        try:
            toolkit = find_toolkit(runtime, prefix)
        except ToolkitAbsentError as absent:
            raise MissingToolchainError(f"There is no {policy.title} toolchain: {absent}.", hint) from None
        if pinned and pinned.version not in (None, toolkit.version):
            message = f"The {self.name} toolchain needs {policy.title} {pinned.version}, not {toolkit.version}."
            raise MissingToolchainError(message, hint)
        return toolkit
