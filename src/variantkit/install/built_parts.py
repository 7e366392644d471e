"""Parts that are built from the recipe as they are asked for."""

from collections.abc import Sequence
from dataclasses import replace

from variantkit.builder.packer import Packer
from variantkit.builder.part_builder import PartBuilder
from variantkit.builder.sources import Sources
from variantkit.builder.toolchain import Toolchain
from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.errors import MissingToolchainError
from variantkit.events import Reporter
from variantkit.install import store
from variantkit.install.home import Home
from variantkit.install.part_source import PartSource
from variantkit.model.host import Host
from variantkit.model.part import Engine, Part
from variantkit.model.record import HeldPart
from variantkit.model.request import GpuChoice, Request
from variantkit.model.verdict import Cause, Refusal
from variantkit.oci.layout import Layout
from variantkit.oci.packing import QUICKEST
from variantkit.plan import Planner
from variantkit.select import GpuSelector


def cache_builder(project: Project, engine: str, toolchain: str, platform: str, reporter: Reporter) -> PartBuilder:
    packer = Packer(Layout(cache_directory() / "parts", reporter), QUICKEST, reporter)
    return PartBuilder(
        Sources(project, engine),
        Toolchain(project, toolchain, platform),
        project.variants,
        packer,
        is_for_this_machine=True,
    )


def _has_code_for_any(planner: Planner, runtime: str, hosts: Sequence[Host]) -> bool:
    candidates = [each.part for each in planner.candidates(hosts, GpuChoice())]
    modules = [part for part in candidates if (part.kind, part.runtime) == ("gpu", runtime)]
    for host in (host for host in hosts if host.devices(runtime)):
        selector = GpuSelector(planner.inputs.recipe.name, host, candidates, planner.variants, Request())
        options, rejected = selector.rank_gpus(modules)
        if options or any(rejection.cause != Cause.NO_CODE for rejection in rejected):
            return True
    return False


def _with_local_tools(
    planner: Planner, toolchain: Toolchain, hosts: Sequence[Host], choice: GpuChoice
) -> tuple[Planner, dict[str, Refusal]]:
    """A runtime that cannot be built keeps its usual parts, so that the selector can say what would have fitted."""
    toolchain.compilers(None)
    planner = replace(planner, compilers=toolchain.identity(None), toolchain=toolchain.name)
    unavailable = {}
    for runtime in dict.fromkeys(toolkit.runtime for toolkit in planner.usable_toolkits()):
        if choice.runtime not in ("auto", runtime) or not any(host.devices(runtime) for host in hosts):
            continue
        try:
            toolkits = toolchain.toolkits(runtime)
            found = toolchain.compilers(toolkits[0]).toolkit
        except MissingToolchainError as error:
            unavailable[runtime] = Refusal(Cause.TOOLCHAIN, f"{error.message} {error.hint}".rstrip("."))
            continue
        others = [toolkit for toolkit in planner.toolkits if toolkit.runtime != runtime]
        local = replace(planner, toolkits=[*others, *toolkits])
        if _has_code_for_any(local, runtime, hosts):
            planner = local
        else:
            fault = f"the toolkit here ({found.description}) cannot target this GPU"
            advice = "Use one that can, such as --toolchain portable, or parts from a registry"
            unavailable[runtime] = Refusal(Cause.TOOLCHAIN, f"{fault}. {advice}")
    return planner, unavailable


class BuiltParts(PartSource):
    def __init__(
        self, home: Home, builder: PartBuilder, hosts: Sequence[Host], choice: GpuChoice, *, any_toolchain: bool
    ) -> None:
        """With `any_toolchain` it offers what the recipe could build anywhere, and is good only for selecting."""
        inputs = builder.sources.inputs
        planner = Planner.for_any_machine(inputs, builder.variants, builder.toolchain.platform)
        unavailable: dict[str, Refusal] = {}
        if not any_toolchain:
            planner, unavailable = _with_local_tools(planner, builder.toolchain, hosts, choice)
        self._builder = builder
        self._planned = {planned.part.key: planned for planned in planner.candidates(hosts, choice)}
        super().__init__(home, Engine.of(inputs.recipe), [each.part for each in self._planned.values()], None)
        self.unavailable = unavailable

    def can_obtain(self, part: Part) -> bool:
        return self._builder.can_compile(self._planned[part.key])

    def _get(self, parts: Sequence[Part]) -> list[HeldPart]:
        store.require_executable(cache_directory(), "VARIANTKIT_CACHE")
        built = self._builder.build([self._planned[part.key] for part in parts])
        artifacts = [each.artifact for each in built]
        return store.fetch(self.home, self._builder.packer.out, artifacts, self._builder.reporter)
