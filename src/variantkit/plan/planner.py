"""Plans each part: its options, its key, and what its bytes ought to show."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from variantkit.errors import InputError
from variantkit.model.base import Options, key_of, suggest
from variantkit.model.host import Host
from variantkit.model.install.cost import MEGABYTE
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.policy.tls import TlsPackage
from variantkit.model.policy.toolchain import HOST_TOOLCHAIN, ToolkitOffer
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.localai import WORKER_OPTION
from variantkit.model.recipe.recipe import SAMPLES
from variantkit.model.recipe.tables import PAGE, PAGE_FOLDER, PAGE_TOOLCHAIN, edit_options, hint_options
from variantkit.model.release.part import Kind, Part, Requirements, gpu_part_name
from variantkit.model.target import target_system
from variantkit.plan.planned import (
    Inputs,
    PlannedPart,
    flattened,
    is_on,
    is_started_by_script,
    published_toolkits,
    toolkits_for,
)
from variantkit.runtimes import rules_for

BUILDER_REVISION = 2
"""Raise it when the same inputs would be compiled or packed differently."""

CPU_MODULE = "ggml-cpu"
_CPU_MINUTES, _LIBRARY_MINUTES, _DATA_MINUTES = 0.6, 2, 0.2
_CORE_DISK = 300 * MEGABYTE


@dataclass(frozen=True)
class Planner:
    """Plans one engine for one platform."""

    inputs: Inputs
    variants: Variants
    platform: str
    toolkits: Sequence[ToolkitOffer]
    compilers: str = "any"
    """The identity of the C and C++ compilers."""
    toolchain: str = HOST_TOOLCHAIN

    @classmethod
    def for_any_machine(cls, inputs: Inputs, variants: Variants, platform: str) -> "Planner":
        """Assumes the published toolkits. Its plans can be used to select parts, but not to build them."""
        return cls(inputs, variants, platform, published_toolkits(variants, platform))

    @cached_property
    def family(self) -> str:
        inputs = self.inputs
        shared = self.variants.options | inputs.recipe.options
        return key_of(BUILDER_REVISION, inputs.recipe.name, inputs.source, inputs.patches, shared, inputs.engine_cmake)

    def _options(self, kind: str, own: Options) -> Options:
        recipe = self.inputs.recipe
        everywhere = self.variants.options | self.variants.platforms[self.platform].options | {"GGML_CPU": False}
        return everywhere | own | recipe.options | recipe.part_options.get(kind, {})

    def _other_runtimes_off(self, options: Options) -> Options:
        """These options stay out of keys. A runtime that is off changes no byte, so adding one rebuilds nothing."""
        return {runtime.switch: False for runtime in self.variants.runtimes.values()} | options

    def _part(self, name: str, kind: Kind, tools: str, inputs: object, **fields: object) -> Part:
        family = None if kind == "runtime" else self.family
        cflags = self.variants.platforms[self.platform].cflags
        key = key_of(BUILDER_REVISION, family, self.platform, cflags, tools, name, inputs)
        rebuilds = self.inputs.recipe.rebuilds
        if numbers := [rebuilds[each] for each in (name, f"{self.platform}/{name}") if each in rebuilds]:
            key = key_of(key, numbers)
        identity = {"name": name, "kind": kind, "key": key, "family": family, "platform": self.platform}
        return Part.model_validate({"toolchain": self.toolchain} | identity | fields)

    def core(self) -> PlannedPart:
        recipe, switch = self.inputs.recipe, self.inputs.recipe.tls_option
        hooks = (recipe.library.options if recipe.library else {}) | (recipe.threads.options if recipe.threads else {})
        # LocalAI starts a backend by its run.sh.
        if recipe.localai and recipe.localai.worker and is_started_by_script(self.platform):
            hooks[WORKER_OPTION] = True
        hooks |= recipe.server.options if recipe.server else {}
        hooks |= hint_options(recipe.compile or ()) | edit_options(recipe.edits or ())
        options = self._options("core", hooks | recipe.commit_options | ({switch: True} if switch else {}))
        if switch is None:
            return self._core(options, None)
        plain = self._core(options | {switch: False}, None)
        if not is_on(options[switch]) or self.platform not in self.variants.tls.packages:
            return plain
        return replace(self._core(options, self.variants.tls.package_for(self.platform)), without_tls=plain)

    def _core(self, options: Options, tls: TlsPackage | None) -> PlannedPart:
        recipe = self.inputs.recipe
        inputs = (options, recipe.programs, recipe.licenses, *map(self.inputs.additions.get, ("core", "probe")))
        tls_inputs = (tls.sha256, self.inputs.additions.get("tls")) if tls else ()
        samples = [SAMPLES, recipe.samples] if recipe.samples else []
        has_worker = is_on(options.get(WORKER_OPTION, False))
        worker = [self.inputs.worker] if has_worker else []
        launcher = [] if is_started_by_script(self.platform) else [self.inputs.additions.get("launcher")]
        part = self._part("core", "core", self.compilers, (*inputs, *tls_inputs, *samples, *worker, *launcher))
        options = self._other_runtimes_off(options)
        return PlannedPart(part, options, minutes=recipe.minutes, disk=_CORE_DISK, tls=tls, has_worker=has_worker)

    def cpu(self, name: str) -> PlannedPart:
        level = self.variants.levels(self.platform)[name]
        flags = self.variants.level_flags(self.platform, name)
        switches = self.variants.cpu_switches
        own: Options = {"GGML_CPU": True} | {option: switch.flag in flags for option, switch in switches.items()}
        test = [switch.cflag for switch in switches.values() if switch.flag in flags]
        if level.march:
            own["GGML_CPU_ARM_ARCH"] = level.march
            test.append(f"-march={level.march}")
        if level.tune:
            own["VARIANTKIT_TUNE"] = level.tune
        options = self._options("cpu", own)
        part = self._part(
            name,
            "cpu",
            self.compilers,
            (options, level.cflags, flags, self.inputs.additions.get("cpu")),
            module=target_system(self.platform).module_file(f"{CPU_MODULE}-{name}"),
            requires=Requirements(cpu_flags=tuple(sorted(flags))),
        )
        options = self._other_runtimes_off(options)
        return PlannedPart(part, options, CPU_MODULE, level.cflags, (*test, *level.cflags), _CPU_MINUTES)

    def cpus(self) -> list[PlannedPart]:
        return [self.cpu(name) for name in self.variants.levels(self.platform)]

    def usable_toolkits(self) -> list[ToolkitOffer]:
        """Those for the recipe's runtimes."""
        return [each for name in self.inputs.recipe.runtimes for each in self.toolkits if each.runtime == name]

    def _generation_in_names(self, toolkit: ToolkitOffer) -> int | None:
        is_numbered = self.variants.runtimes[toolkit.runtime].numbered or not toolkit.is_usual
        return toolkit.generation if is_numbered else None

    def gpu(self, toolkit: ToolkitOffer, targets: Sequence[str] = ()) -> PlannedPart:
        rules = rules_for(toolkit.runtime, self.variants)
        policy, requires = rules.policy, rules.planned(targets, toolkit)
        architectures = rules.cmake_targets(requires)
        own: Options = {policy.switch: True, **policy.options}
        if policy.target_option:
            own[policy.target_option] = ";".join(architectures)
        options = self._options(rules.name, own)
        vendor_parts = self._vendor_parts(toolkit, requires)
        uses = [planned.part.key for planned in vendor_parts]
        launch = policy.launch(has_vendor_libraries=bool(uses))
        generation = self._generation_in_names(toolkit)
        part = self._part(
            gpu_part_name(rules.name, generation, targets),
            "gpu",
            toolkit.identity,
            (options, uses, launch.model_dump(mode="json"), self.inputs.additions.get(rules.name)),
            runtime=rules.name,
            generation=toolkit.generation,
            targets=targets,
            # A file name of its own, so that one install can hold the modules for several machines.
            module=target_system(self.platform).module_file(gpu_part_name(policy.module, generation, targets)),
            launch=launch,
            uses=uses,
            requires=requires,
        )
        return PlannedPart(
            part,
            self._other_runtimes_off(options),
            policy.module,
            minutes=policy.minutes * max(1, len(architectures)),
            toolkit=toolkit,
            vendor_parts=vendor_parts,
            disk=policy.build_megabytes * MEGABYTE,
            memory=policy.step_megabytes * MEGABYTE,
        )

    def _vendor_parts(self, toolkit: ToolkitOffer, module_needs: Requirements) -> tuple[PlannedPart, ...]:
        rules = rules_for(toolkit.runtime, self.variants)
        if not rules.policy.libraries:
            return ()

        def planned(name: str, requires: Requirements, minutes: float) -> PlannedPart:
            inputs = (rules.policy.libraries, rules.policy.dlopened, *rules.policy.licenses.items())
            origin = {"runtime": rules.name, "generation": toolkit.generation, "targets": rules.data_in(requires)}
            part = self._part(name, "runtime", toolkit.identity, inputs, requires=requires, **origin)
            return PlannedPart(part, minutes=minutes, toolkit=toolkit)

        generation = self._generation_in_names(toolkit)
        stem = gpu_part_name(rules.name, generation, ()) if toolkit.is_usual else toolkit.name
        libraries = planned(f"{stem}-runtime", Requirements(), _LIBRARY_MINUTES)
        data = rules.data_parts(module_needs, generation)
        return (libraries, *(planned(name, requires, _DATA_MINUTES) for name, requires in data.items()))

    def gpus(self, toolkit: ToolkitOffer) -> list[PlannedPart]:
        """One part for each of the toolkit's targets."""
        if not toolkit.listed:
            return [self.gpu(toolkit)]
        return [self.gpu(toolkit, [target]) for target in toolkit.targets]

    def chosen_gpus(self, choice: GpuChoice) -> list[PlannedPart]:
        """What `build --gpu` means by a runtime or a part."""
        offered = [each for each in self.usable_toolkits() if each.runtime == choice.runtime]
        if not offered:
            runtimes = [each.runtime for each in published_toolkits(self.variants, self.platform)]
            hint = suggest(choice.runtime, [name for name in runtimes if name in self.inputs.recipe.runtimes])
            message = f"{self.inputs.recipe.name} has no {choice.runtime} build for {self.platform}."
            raise InputError(message, hint or "Use --gpu none.")
        toolkits = toolkits_for(choice, offered, self.variants.runtimes[choice.runtime].title)
        if choice.targets:
            return [self.gpu(toolkits[0], choice.targets)]
        return [planned for toolkit in toolkits for planned in self.gpus(toolkit)]

    def candidates(self, hosts: Sequence[Host], choice: GpuChoice) -> list[PlannedPart]:
        """Everything that could be built for these hosts."""
        planned = [self.core(), *self.cpus()]
        for toolkit in self.usable_toolkits():
            devices = [device for host in hosts for device in host.devices(toolkit.runtime)]
            target_lists = rules_for(toolkit.runtime, self.variants).targets_for(devices, toolkit)
            planned += self.gpus(toolkit)
            planned += [self.gpu(toolkit, targets) for targets in target_lists]
        if choice.targets:
            with suppress(InputError):  # the selector says why there is no such part
                planned += self.chosen_gpus(choice)
        return flattened(planned)


_MINUTES, _DISK, _MEMORY = 1.5, 1200 * MEGABYTE, 3000 * MEGABYTE


def plan_page(planner: Planner) -> list[PlannedPart]:
    """The page, if the recipe has one. It is the same part for every platform and toolchain."""
    recipe = planner.inputs.recipe
    if recipe.page is None:
        return []
    part = Part(
        name=PAGE,
        kind="page",
        platform="any",
        key=key_of(planner.family, recipe.page.model_dump(mode="json"), recipe.rebuilds.get(PAGE)),
        family=planner.family,
        toolchain=PAGE_TOOLCHAIN,
        path_env={recipe.page.launch_variable: PAGE_FOLDER},
    )
    return [PlannedPart(part, minutes=_MINUTES, disk=_DISK, memory=_MEMORY)]
