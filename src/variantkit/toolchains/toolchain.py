"""The compilers for one platform: this machine's own, or those of a definition."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from variantkit.config.project import Project
from variantkit.errors import InputError, MissingToolchainError
from variantkit.model.base import key_of, suggest
from variantkit.model.install.cost import Cost
from variantkit.model.policy.toolchain import (
    AUTO_TOOLCHAIN,
    HOST_TOOLCHAIN,
    PORTABLE_TOOLCHAIN,
    Floor,
    Packages,
    ToolkitOffer,
)
from variantkit.model.target import is_cross_build
from variantkit.plan import Inputs, Planner, published_toolkits
from variantkit.reporter import Reporter
from variantkit.runtimes import rules_for, support_for
from variantkit.runtimes.support import Toolkit, ToolkitAbsentError
from variantkit.system.files import file_digest
from variantkit.system.machine import own_libc, own_platform
from variantkit.toolchains.compilers import Compilers, find_compiler, host_compilers, require_build_machine, version_of
from variantkit.toolchains.provision import fetch_cost, has_base, missing_targets, prefix_for, provision


def cross_machine(project: Project, platform: str) -> str | None:
    """The platform on which the portable toolchain builds for `platform`, if that is another one."""
    portable = project.toolchain(PORTABLE_TOOLCHAIN)
    return portable.platforms[platform].built_on if portable and platform in portable.platforms else None


class Toolchain:
    def __init__(self, project: Project, name: str, platform: str) -> None:
        self.name = name
        self.platform = platform
        self.project_directory = project.directory
        self._variants = project.variants
        self._definition = project.toolchain(name)
        self._cross_machine = cross_machine(project, platform)
        self._found: dict[str | None, Compilers] = {}
        if self._definition and platform not in self._definition.platforms:
            hint = suggest(platform, self._definition.platforms)
            raise InputError(f"The {name} toolchain does not build for {platform}.", hint)

    def planner(self, inputs: Inputs, runtimes: Iterable[str]) -> Planner:
        """The host's compilers are looked for now. A defined toolchain can plan before it is installed."""
        toolkits = [toolkit for runtime in runtimes for toolkit in self.toolkits(runtime)]
        return Planner(inputs, self._variants, self.platform, toolkits, self.identity(None), self.name)

    def is_known_to_build(self, engine: str) -> bool:
        return self._definition is None or self._definition.platforms[self.platform].is_known_to_build(engine)

    def identity(self, toolkit: ToolkitOffer | None) -> str:
        """Stands for the compilers in a part's key."""
        if self._definition:
            pinned = self._definition.identity(self.platform, toolkit.name if toolkit else None)
            return key_of(pinned, toolkit.version) if toolkit else pinned
        compilers = self.compilers(toolkit)
        return key_of(compilers.fingerprint, compilers.toolkit.description, own_libc())

    def toolkits(self, runtime: str) -> list[ToolkitOffer]:
        """Empty if the runtime does not exist on this platform. Raises MissingToolchainError."""
        support_for(runtime)
        published = [each for each in published_toolkits(self._variants, self.platform) if each.runtime == runtime]
        if not published:
            return []
        offers = self._defined(runtime) if self._definition else [self._on_this_machine(published)]
        if not offers:
            raise MissingToolchainError(f"The {self.name} toolchain has no {runtime}.", "Use --toolchain host.")
        return [replace(offer, identity=self.identity(offer)) for offer in offers]

    def _defined(self, runtime: str) -> list[ToolkitOffer]:
        tables = self._definition.runtimes if self._definition else {}
        offers = published_toolkits(self._variants, self.platform, tables)
        defined = [offer for offer in offers if offer.runtime == runtime and offer.name in tables]
        return [replace(offer, version=tables[offer.name].version or offer.version) for offer in defined]

    def _on_this_machine(self, published: list[ToolkitOffer]) -> ToolkitOffer:
        """The one toolkit on this machine is offered for the targets of all the published ones."""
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

    def cost(self, needs: Sequence[tuple[ToolkitOffer | None, Sequence[str]]]) -> Cost:
        """The cost of fetching these toolkits, each for its targets."""
        if self._definition is None:
            return Cost()
        missing = [toolkit for toolkit, targets in needs if not self.is_provisioned(toolkit, targets)]
        return fetch_cost(self._definition, self.platform, missing, self._variants)

    @property
    def is_named_by_environment(self) -> bool:
        return self._definition is None and bool(os.environ.get("CC") or os.environ.get("CXX"))

    def check(self, toolkit: ToolkitOffer | None) -> None:
        """Raises MissingToolchainError unless it works here, or can be fetched."""
        require_build_machine()
        if toolkit:
            self._refuse_cross_compiling(toolkit)
        if not self.is_provisioned(toolkit):
            return
        if fault := self.compilers(toolkit).fault():
            raise MissingToolchainError(f"{fault}.", "Repair it, or use --toolchain portable.")

    def provision(self, toolkit: ToolkitOffer | None, reporter: Reporter, targets: Sequence[str] = ()) -> Path | None:
        """Installs a definition's packages, if they are not in the cache."""
        require_build_machine()
        packages = self._packages(toolkit)
        if not self.is_provisioned(toolkit, targets):
            self._found.clear()  # a toolkit can build for more once a target's packages are in
        return provision(packages, targets, self._title(toolkit), reporter) if packages else None

    def compilers(self, toolkit: ToolkitOffer | None) -> Compilers:
        name = toolkit.name if toolkit else None
        if name not in self._found:
            self._found[name] = self._find_compilers(toolkit)
        return self._found[name]

    def _find_compilers(self, toolkit: ToolkitOffer | None) -> Compilers:
        require_build_machine()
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
        names = (tools.cc, tools.cxx) if tools else host_compilers(self.platform)
        cc, cxx = found.compilers or (find_compiler(name, prefix) for name in names)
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
            prefix=prefix,
            linked_in=tools.linked_in if tools else (),
        )

    def _container(self, offer: ToolkitOffer) -> str | None:
        return self._definition.runtimes[offer.name].container if self._definition else None

    def _refuse_cross_compiling(self, offer: ToolkitOffer) -> None:
        machine = self._definition.build_platform(self.platform) if self._definition else self.platform
        if is_cross_build(machine, own_platform()):
            title = self._variants.runtimes[offer.runtime].title
            if self._cross_machine and self._definition is None:
                message = f"The {self.name} toolchain cannot cross-compile {title} parts."
                raise MissingToolchainError(message, f"Use --toolchain portable, on {self._cross_machine}.")
            raise MissingToolchainError(f"{title} parts cannot be cross-compiled.", f"Build on {machine}.")

    def _is_as_defined(self, offer: ToolkitOffer, found: Toolkit) -> bool:
        """If the definition names no version, any is accepted that agrees with the version in the parts' names."""
        if self._definition is None:
            return True
        if pinned := self._definition.runtimes[offer.name].version:
            return pinned == found.version
        is_in_names = self._variants.runtimes[offer.runtime].numbered or not offer.is_usual
        return not is_in_names or offer.generation == replace(offer, version=found.version).generation

    def _find_toolkit(self, offer: ToolkitOffer, prefix: Path | None) -> Toolkit:
        self._refuse_cross_compiling(offer)
        policy, container = self._variants.runtimes[offer.runtime], self._container(offer)
        how = f"run in the image {container}" if container else policy.get_toolkit
        other = "parts from a registry" if self._definition else "--toolchain portable, or parts from a registry"
        hint = f"To build for {policy.title}, {how}. Or use {other}."
        try:
            toolkit = support_for(offer.runtime).find_toolkit(prefix, policy)
        except ToolkitAbsentError as absent:
            raise MissingToolchainError(f"There is no {policy.title} toolchain: {absent}.", hint) from None
        if not self._is_as_defined(offer, toolkit):
            message = f"The {self.name} toolchain needs {policy.title} {offer.version}, not {toolkit.version}."
            raise MissingToolchainError(message, hint)
        version = toolkit.compiler_version or toolkit.version
        if bad := rules_for(offer.runtime, self._variants).bad_toolkit(version):
            good = f"{bad.before} or later" if bad.before else f"older than {bad.since}"
            raise MissingToolchainError(
                f"{policy.title} {version} is not used to build: {bad.reason} ({bad.source}).",
                f"Use a toolkit whose compiler is {good}. Or use {other}.",
            )
        return toolkit


def toolchains_named(project: Project, name: str, platform: str) -> list[Toolchain]:
    """The toolchains that may be used, the preferred one first."""
    if name != AUTO_TOOLCHAIN:
        return [Toolchain(project, name, platform)]
    if cross_machine(project, platform):
        return [Toolchain(project, PORTABLE_TOOLCHAIN, platform)]
    portable = project.toolchain(PORTABLE_TOOLCHAIN)
    tools = portable.platforms.get(platform) if portable else None
    # Its packages run only on their own platform, and only with glibc.
    can_fetch = tools and tools.packages and platform == own_platform() and own_libc()[0] == "glibc"
    names = [HOST_TOOLCHAIN, PORTABLE_TOOLCHAIN] if can_fetch else [HOST_TOOLCHAIN]
    return [Toolchain(project, each, platform) for each in names]
