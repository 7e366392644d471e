"""A supply that builds parts from the recipe as they are asked for."""

from collections.abc import Sequence
from dataclasses import replace

from variantkit.builder.sources import Sources
from variantkit.builder.toolchain import Toolchain
from variantkit.builder.workshop import Workshop
from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.devices import Cause, Refusal, Rules
from variantkit.errors import MissingToolchainError
from variantkit.events import Reporter
from variantkit.install import store
from variantkit.install.home import Home
from variantkit.install.supply import Supply
from variantkit.model.host import Host
from variantkit.model.part import Engine, Part
from variantkit.model.record import HeldPart
from variantkit.model.request import GpuChoice, Request
from variantkit.oci.layout import Layout
from variantkit.oci.packing import QUICKEST
from variantkit.plan import Planner, Tools


def workshop_for(project: Project, engine: str, toolchain: str, platform: str, reporter: Reporter) -> Workshop:
    out = Layout(cache_directory() / "parts")
    return Workshop(
        Sources(project, engine), Toolchain(project, toolchain, platform), project.variants, out, QUICKEST, reporter
    )


def _has_code_for_any(planner: Planner, runtime: str, hosts: Sequence[Host]) -> bool:
    rules = Rules(planner.variants, Request(), planner.inputs.recipe.name)
    devices = [device for host in hosts if (found := host.runtime(runtime)) for device in found.devices]
    parts = [each.part for each in planner.candidates(hosts, GpuChoice()) if each.part.runtime == runtime]
    verdicts = (rules.judge(device, part.requires) for device in devices for part in parts if part.kind == "gpu")
    return any(not isinstance(verdict, Refusal) or verdict.cause != Cause.NO_CODE for verdict in verdicts)


def _with_local_tools(
    planner: Planner, toolchain: Toolchain, hosts: Sequence[Host], choice: GpuChoice
) -> tuple[Planner, dict[str, str]]:
    """A runtime that cannot be built keeps its usual parts, so that the selector can say what would have fitted."""
    toolchain.kit(None)
    planner = replace(planner, compilers=toolchain.tools(None), toolchain=toolchain.name)
    unavailable = {}
    for name in planner.runtimes():
        if choice.runtime not in ("auto", name) or not any(host.runtime(name) for host in hosts):
            continue
        try:
            toolchain.kit(name)
        except MissingToolchainError as error:
            unavailable[name] = f"{error.message} {error.hint}".rstrip(".")
            continue
        local = replace(planner, toolkits={**planner.toolkits, name: toolchain.tools(name)})
        if _has_code_for_any(local, name, hosts):
            planner = local
        else:
            unavailable[name] = (
                f"the toolkit here ({toolchain.kit(name).toolkit.description}) cannot target this GPU. "
                "Use one that can, such as --toolchain portable, or parts from a registry"
            )
    return planner, unavailable


class SourceSupply(Supply):
    def __init__(
        self, home: Home, workshop: Workshop, hosts: Sequence[Host], choice: GpuChoice, *, any_toolchain: bool
    ) -> None:
        """With `any_toolchain` it offers what the recipe could build anywhere, and is good only for selecting."""
        inputs = workshop.sources.inputs
        toolkits = dict.fromkeys(inputs.recipe.runtimes, Tools())
        planner = Planner(inputs, workshop.variants, workshop.toolchain.platform, Tools(), toolkits)
        unavailable: dict[str, str] = {}
        if not any_toolchain:
            planner, unavailable = _with_local_tools(planner, workshop.toolchain, hosts, choice)
        self._workshop = workshop
        self._planned = {planned.part.key: planned for planned in planner.candidates(hosts, choice)}
        super().__init__(home, Engine.of(inputs.recipe), [each.part for each in self._planned.values()], None)
        self.unavailable = {name: Refusal(Cause.TOOLCHAIN, reason) for name, reason in unavailable.items()}

    def can_obtain(self, part: Part) -> bool:
        return self._workshop.can_compile(self._planned[part.key])

    def _get(self, parts: Sequence[Part]) -> list[HeldPart]:
        store.require_executable(cache_directory(), "VARIANTKIT_CACHE")
        built = self._workshop.build([self._planned[part.key] for part in parts])
        return store.fetch(self.home, self._workshop.out, [each.artifact for each in built], self._workshop.reporter)
