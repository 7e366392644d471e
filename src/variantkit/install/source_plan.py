"""Gives each part of a build from source the first toolchain that can make it here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from variantkit.builder.part_builder import PartBuilder
from variantkit.builder.resources import shortage
from variantkit.errors import InputError, MissingToolchainError
from variantkit.model.host import Host
from variantkit.model.install.cost import Cost
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.release.part import with_runtimes
from variantkit.model.verdict import Cause, Refusal
from variantkit.plan import PlannedPart, Planner, flattened, plan_page
from variantkit.select import GpuOption, GpuSelector


@dataclass
class SourcePlan:
    parts: list[PlannedPart] = field(default_factory=list)
    unavailable: dict[str, Refusal] = field(default_factory=dict)
    """These runtimes keep their usual parts, so that the selector can say what would have fitted."""


@dataclass(frozen=True)
class _Route:
    """One runtime's parts as one toolchain would build them, and the best of those for each host."""

    parts: list[PlannedPart]
    best: list[GpuOption | None]
    has_code: bool

    @property
    def names(self) -> list[str | None]:
        return [option.part.name if option else None for option in self.best]

    @property
    def devices_served(self) -> int:
        return sum(len(option.devices) for option in self.best if option)

    @property
    def needed(self) -> list[PlannedPart]:
        chosen = with_runtimes([option.part for option in self.best if option], [each.part for each in self.parts])
        return [each for each in self.parts if each.part in chosen]


def _for_runtime(planned: Sequence[PlannedPart], runtime: str | None) -> list[PlannedPart]:
    return [each for each in planned if each.part.runtime == runtime]


def _as_reason(error: MissingToolchainError) -> str:
    return f"{error.message} {error.hint}".rstrip(". ")


@dataclass(frozen=True)
class SourcePlanner:
    builders: Sequence[PartBuilder]
    """One for each toolchain that may be used, the preferred first."""
    hosts: Sequence[Host]
    request: Preferences
    is_for_other_hosts: bool = False
    is_offline: bool = False
    whole_gpus: Sequence[GpuChoice] = ()

    @cached_property
    def _published(self) -> Planner:
        builder = self.builders[0]
        return Planner.for_any_machine(builder.sources.inputs, builder.variants, builder.toolchain.platform)

    def for_any_machine(self) -> SourcePlan:
        """The parts that a publisher would build. They serve for selecting, and cannot be built as they are."""
        return SourcePlan([*self._published.candidates(self.hosts, self.request.gpu), *plan_page(self._published)])

    def plan(self) -> SourcePlan:
        cpu_parts = self._cpu_parts()
        whole = flattened([each for choice in self.whole_gpus for each in self._whole(choice)])
        gpus = SourcePlan(whole) if whole else self.gpu_parts()
        return SourcePlan([*cpu_parts, *gpus.parts, *plan_page(self._published)], gpus.unavailable)

    def _obstacle(self, cost: Cost) -> str | None:
        if self.is_offline and cost.downloads:
            return f"it needs {' and '.join(cost.downloads)}, and --offline fetches nothing"
        return shortage(cost)

    def _working_builders(self) -> list[PartBuilder]:
        working, errors = [], []
        for builder in self.builders:
            try:
                builder.toolchain.check(None)
                working.append(builder)
            except MissingToolchainError as error:
                if builder.toolchain.is_named_by_environment:
                    raise
                errors.append(error)
        if not working:
            raise errors[0]
        return working

    def _cpu_parts(self) -> list[PlannedPart]:
        """The first toolchain builds these. A later one builds only a host's best level, if the first cannot."""
        first, *others = self._working_builders()
        planner = first.toolchain.planner(self._published.inputs, ())
        variants, platform = planner.variants, planner.platform
        levels = {each.part.name: each for each in planner.cpus()}
        named = self.request.cpu and variants.level_named(platform, self.request.cpu)
        best = {named or variants.fitting_levels(platform, host.cpu.flags)[-1] for host in self.hosts}
        if self.request.all_levels:
            best = set(levels)
        for builder in others:
            for name in (name for name in best if not first.can_compile(levels[name])):
                level = builder.toolchain.planner(planner.inputs, ()).cpu(name)
                if not self._obstacle(builder.cost([level])):
                    levels[name] = level
        return [planner.core(), *levels.values()]

    def _whole(self, choice: GpuChoice) -> list[PlannedPart]:
        """As `build --gpu` would plan it, with the first toolchain that has the toolkit."""
        self._published.chosen_gpus(choice)  # raises first if the recipe lacks the runtime
        errors: list[InputError | MissingToolchainError] = []
        for builder in self.builders:
            try:
                planner = builder.toolchain.planner(self._published.inputs, [choice.runtime])
                builder.toolchain.check(planner.toolkits[0])
                return planner.chosen_gpus(choice)
            except (InputError, MissingToolchainError) as error:
                errors.append(error)
        raise errors[-1]

    def _route(self, planner: Planner, runtime: str) -> _Route:
        planned = _for_runtime(planner.candidates(self.hosts, self.request.gpu), runtime)
        parts = [each.part for each in planned]
        best, has_code = [], False
        for host in (host for host in self.hosts if host.devices(runtime)):
            selector = GpuSelector(planner.inputs.recipe.name, host, parts, planner.variants, self.request)
            options, rejected = selector.rank_gpus([part for part in parts if part.kind == "gpu"])
            best.append(options[0] if options else None)
            has_code |= bool(options) or any(rejection.cause != Cause.NO_CODE for rejection in rejected)
        return _Route(planned, best, has_code)

    def _route_with(self, builder: PartBuilder, runtime: str) -> _Route | str:
        """Returns the reason instead, if this toolchain cannot build for the runtime."""
        toolchain = builder.toolchain
        try:
            planner = toolchain.planner(self._published.inputs, [runtime])
            toolchain.check(planner.toolkits[0])
        except MissingToolchainError as error:
            return _as_reason(error)
        route = self._route(planner, runtime)
        if not route.has_code and toolchain.is_provisioned(planner.toolkits[0]):
            found = toolchain.compilers(planner.toolkits[0]).toolkit.description
            advice = "Use one that can, such as --toolchain portable, or parts from a registry"
            return f"the toolkit here ({found}) cannot target this GPU. {advice}"
        return self._obstacle(builder.cost(route.needed)) or route

    def _is_as_good(self, route: _Route, published: _Route) -> bool:
        # `select --host` names the published parts whatever this machine has, and the two must agree.
        if self.is_for_other_hosts and all(published.best):
            return route.names == published.names
        return route.devices_served >= published.devices_served

    def _best_route(self, runtime: str) -> _Route | str:
        published = self._route(self._published, runtime)
        lesser, reasons = [], []
        for builder in self.builders:
            route = self._route_with(builder, runtime)
            if isinstance(route, str):
                reasons.append(route)
            elif self._is_as_good(route, published):
                return route
            else:
                lesser.append(route)
        return max(lesser, key=lambda route: route.devices_served) if lesser else reasons[-1]

    def gpu_parts(self) -> SourcePlan:
        plan, usual = SourcePlan(), self.for_any_machine().parts
        for runtime in dict.fromkeys(toolkit.runtime for toolkit in self._published.usable_toolkits()):
            is_asked = self.request.gpu.runtime in ("auto", runtime)
            has_device = any(host.devices(runtime) for host in self.hosts)
            route = self._best_route(runtime) if is_asked and has_device else None
            if isinstance(route, str):
                plan.unavailable[runtime] = Refusal(Cause.TOOLCHAIN, route)
            plan.parts += route.parts if isinstance(route, _Route) else _for_runtime(usual, runtime)
        return plan
