"""The compilers for one platform: this machine's own, or those of a definition."""

import os
import platform as python_platform
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from variantkit.builder.compilers import Compilers, version_of
from variantkit.builder.provision import has_base, missing_targets, prefix_for, provision
from variantkit.config.project import Project
from variantkit.errors import InputError, MissingToolchainError
from variantkit.events import Reporter
from variantkit.files import file_digest
from variantkit.host.machine import own_platform
from variantkit.model.base import key_of, suggest
from variantkit.model.toolchain import Floor, Packages, ToolkitOffer
from variantkit.plan import Inputs, Planner, published_toolkits
from variantkit.runtimes import support_for
from variantkit.runtimes.toolkit import Toolkit, ToolkitAbsentError


class Toolchain:
    def __init__(self, project: Project, name: str, platform: str) -> None:
        self.name = name
        self.platform = platform
        self._variants = project.variants
        self._definition = project.toolchain(name)
        self._found: dict[str | None, Compilers] = {}
        if self._definition and platform not in self._definition.platforms:
            hint = suggest(platform, self._definition.platforms)
            raise InputError(f"The {name} toolchain does not build for {platform}.", hint)

    def planner(self, inputs: Inputs, runtimes: Iterable[str]) -> Planner:
        """Only the host's toolchain is looked for here; a definition plans with nothing installed."""
        toolkits = [toolkit for runtime in runtimes for toolkit in self.toolkits(runtime)]
        return Planner(inputs, self._variants, self.platform, toolkits, self.identity(None), self.name)

    def identity(self, toolkit: ToolkitOffer | None) -> str:
        """Stands for the compilers in a part's key."""
        if self._definition:
            pinned = self._definition.identity(self.platform, toolkit.name if toolkit else None)
            return key_of(pinned, toolkit.version) if toolkit else pinned
        compilers = self.compilers(toolkit)
        return key_of(compilers.fingerprint, compilers.toolkit.description, python_platform.libc_ver())

    def toolkits(self, runtime: str) -> list[ToolkitOffer]:
        """Empty if the runtime does not exist on this platform. Raises MissingToolchainError."""
        support_for(runtime)
        published = [each for each in published_toolkits(self._variants, self.platform) if each.runtime == runtime]
        if not published:
            return []
        offers = self._defined(published) if self._definition else [self._on_this_machine(published)]
        if not offers:
            raise MissingToolchainError(f"The {self.name} toolchain has no {runtime}.", "Use --toolchain host.")
        return [replace(offer, identity=self.identity(offer)) for offer in offers]

    def _defined(self, published: list[ToolkitOffer]) -> list[ToolkitOffer]:
        tables = self._definition.runtimes if self._definition else {}
        defined = [offer for offer in published if offer.name in tables]
        return [replace(offer, version=tables[offer.name].version or offer.version) for offer in defined]

    def _on_this_machine(self, published: list[ToolkitOffer]) -> ToolkitOffer:
        """The one toolkit here stands in for all that are published."""
        found = self.compilers(published[0]).toolkit
        listed = tuple(dict.fromkeys(target for offer in published for target in offer.listed))
        return replace(published[0], version=found.version, listed=listed, able=found.targets)

    def _packages(self, toolkit: ToolkitOffer | None) -> Packages:
        name = toolkit.name if toolkit else None
        return self._definition.packages(self.platform, name) if self._definition else Packages()

    def _title(self, toolkit: ToolkitOffer | None) -> str:
        return f"the {self.name} toolchain for {toolkit.name if toolkit else 'the CPU'}"

    def is_provisioned(self, toolkit: ToolkitOffer | None, targets: Sequence[str] = ()) -> bool:
        packages = self._packages(toolkit)
        return not packages or (has_base(packages) and not missing_targets(packages, targets))

    def provision(self, toolkit: ToolkitOffer | None, reporter: Reporter, targets: Sequence[str] = ()) -> Path | None:
        """Installs a definition's packages, if they are not in the cache."""
        packages = self._packages(toolkit)
        self._found.pop(toolkit.name if toolkit else None, None)
        return provision(packages, targets, self._title(toolkit), reporter) if packages else None

    def compilers(self, toolkit: ToolkitOffer | None) -> Compilers:
        name = toolkit.name if toolkit else None
        if name not in self._found:
            self._found[name] = self._find_compilers(toolkit)
        return self._found[name]

    def _find_compilers(self, toolkit: ToolkitOffer | None) -> Compilers:
        packages = self._packages(toolkit)
        prefix = prefix_for(packages) if packages else None
        if prefix and not has_base(packages):
            gpu = f" --gpu {toolkit.name}" if toolkit else ""
            raise MissingToolchainError(
                f"{self._title(toolkit).replace('the', 'The', 1)} is not installed.",
                f"Run: variantkit toolchain {self.name} --platform {self.platform}{gpu}",
            )
        tools = (
            self._definition.compilers(self.platform, toolkit.name if toolkit else None) if self._definition else None
        )
        found = self._find_toolkit(toolkit, prefix) if toolkit else Toolkit()
        names = (tools.cc, tools.cxx) if tools else self._host_compilers()
        cc, cxx = found.compilers or (self._program(name, prefix) for name in names)
        env = tools.env if tools else {}
        cc_version, cxx_version = version_of(cc, env), version_of(cxx, env)
        return Compilers(
            cc=cc,
            cxx=cxx,
            version=cxx_version,
            fingerprint=key_of([cc_version, cxx_version], file_digest(cc), file_digest(cxx)),
            toolkit=found,
            env=env,
            ldflags=tools.ldflags if tools else (),
            floor=tools.floor if tools else Floor(),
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

    def _find_toolkit(self, offer: ToolkitOffer, prefix: Path | None) -> Toolkit:
        policy = self._variants.runtimes[offer.runtime]
        container = self._definition.runtimes[offer.name].container if self._definition else None
        how = f"run in the image {container}" if container else policy.get_toolkit
        hint = f"To build for {policy.title}, {how}. --gpu none works without it, as do parts from a registry."
        if self.platform.startswith("linux/") and self.platform != own_platform():
            raise MissingToolchainError(f"{policy.title} parts cannot be cross-compiled.", f"Build on {self.platform}.")
        try:
            toolkit = support_for(offer.runtime).find_toolkit(prefix, policy)
        except ToolkitAbsentError as absent:
            raise MissingToolchainError(f"There is no {policy.title} toolchain: {absent}.", hint) from None
        if self._definition and offer.version not in (None, toolkit.version):
            message = f"The {self.name} toolchain needs {policy.title} {offer.version}, not {toolkit.version}."
            raise MissingToolchainError(message, hint)
        return toolkit
