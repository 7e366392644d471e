"""From a recipe and variants.toml to the parts that could be built, each with its key. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from variantkit.errors import InputError
from variantkit.model.base import Options, key_of, suggest, version_key
from variantkit.model.gpu_code import architecture, best_cuda_code, is_ptx, sorted_cuda
from variantkit.model.host import Host
from variantkit.model.part import Part, Requirements
from variantkit.model.recipe import Recipe
from variantkit.model.request import GpuChoice
from variantkit.model.toolchain import HOST_TOOLCHAIN
from variantkit.model.variants import Variants

BUILDER_REVISION = 1
"""Raise it when the same inputs would be compiled or packed differently."""

CPU_MODULE = "ggml-cpu"


@dataclass(frozen=True)
class Inputs:
    """A recipe, with the digests of the files that a build reads."""

    recipe: Recipe
    source: str
    patches: tuple[str, ...]
    engine_cmake: str
    core_sources: str
    cpu_sources: str


@dataclass(frozen=True)
class Tools:
    """What planning must know of one set of compilers."""

    identity: str = "any"
    version: str | None = None
    targets: frozenset[str] | None = None
    """The targets that it can compile, if it has been asked."""


@dataclass(frozen=True)
class PlannedPart:
    part: Part
    """Its requirements are what the bytes ought to show; the audit replaces them with what they do show."""
    options: Options = field(default_factory=dict)
    module_target: str | None = None
    module_cflags: tuple[str, ...] = ()
    compiler_test: tuple[str, ...] = ()
    minutes: float = 0
    runtimes: tuple["PlannedPart", ...] = ()


def module_file(target: str) -> str:
    return f"lib{target}.so"


@dataclass(frozen=True)
class Planner:
    """Plans one engine for one platform."""

    inputs: Inputs
    variants: Variants
    platform: str
    compilers: Tools
    toolkits: Mapping[str, Tools]
    """By runtime. One that is missing cannot be built."""
    toolchain: str = HOST_TOOLCHAIN

    @property
    def family(self) -> str:
        inputs = self.inputs
        shared = self.variants.options | inputs.recipe.options
        return key_of(BUILDER_REVISION, inputs.recipe.name, inputs.source, inputs.patches, shared, inputs.engine_cmake)

    def _options(self, kind: str, own: Options) -> Options:
        recipe = self.inputs.recipe
        everything_off: Options = {runtime.switch: False for runtime in self.variants.runtimes.values()}
        return (
            self.variants.options
            | self.variants.platforms[self.platform].options
            | everything_off
            | {"GGML_CPU": False}
            | own
            | recipe.options
            | recipe.part_options.get(kind, {})
        )

    def _part(self, tools: Tools, inputs: object, **fields: object) -> Part:
        family = None if fields["kind"] == "runtime" else self.family
        cflags = self.variants.platforms[self.platform].cflags
        key = key_of(BUILDER_REVISION, family, self.platform, cflags, tools.identity, fields["name"], inputs)
        common = {"key": key, "family": family, "platform": self.platform, "toolchain": self.toolchain}
        return Part.model_validate(common | fields)

    def core(self) -> PlannedPart:
        recipe = self.inputs.recipe
        options = self._options("core", {})
        inputs = (options, recipe.programs, recipe.licenses, self.inputs.core_sources)
        return PlannedPart(
            self._part(self.compilers, inputs, name="core", kind="core"), options, minutes=recipe.minutes
        )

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
            self.compilers,
            (options, level.cflags, flags, self.inputs.cpu_sources),
            name=name,
            kind="cpu",
            module=module_file(f"{CPU_MODULE}-{name}"),
            requires=Requirements(cpu_flags=tuple(sorted(flags))),
        )
        return PlannedPart(part, options, CPU_MODULE, level.cflags, (*test, *level.cflags), minutes=0.6)

    def cpus(self) -> list[PlannedPart]:
        return [self.cpu(name) for name in self.variants.levels(self.platform)]

    def runtimes(self) -> list[str]:
        """The recipe's runtimes that exist on this platform."""
        return [name for name in self.inputs.recipe.runtimes if self.platform in self.variants.runtimes[name].targets]

    def _listed_targets(self, runtime: str) -> list[str]:
        able = self.toolkits[runtime].targets
        listed = self.variants.runtimes[runtime].targets[self.platform]
        return [target for target in listed if able is None or target in able or target in ("ptx", "all")]

    def _cuda_code(self, targets: Iterable[str]) -> list[str]:
        special = self.variants.runtimes["cuda"].code
        if "all" in targets:
            targets = [target for target in self._listed_targets("cuda") if target != "all"]
        return sorted_cuda(special.get(target, f"sm_{target[2:]}") for target in targets)

    def gpu(self, name: str, targets: Sequence[str] = ()) -> PlannedPart:
        runtime, tools = self.variants.runtimes[name], self.toolkits[name]
        stem, requires, architectures = name, Requirements(), list(targets)
        if name == "cuda":
            version = tools.version or runtime.version or ""
            codes = self._cuda_code(targets)
            stem = f"cuda{version_key(version)[0]}"
            requires = Requirements(cuda=tuple(codes), cuda_toolkit=version)
            architectures = [f"{code.partition('_')[2]}-{'virtual' if is_ptx(code) else 'real'}" for code in codes]
        elif name == "rocm":
            requires = Requirements(rocm=tuple(targets))
        own: Options = {runtime.switch: True, **runtime.options}
        if runtime.target_option:
            own[runtime.target_option] = ";".join(architectures)
        options = self._options(name, own)
        runtimes = self._runtime_parts(name, stem, requires.rocm)
        part = self._part(
            tools,
            (options, [planned.part.key for planned in runtimes]),
            name="-".join((stem, *targets)),
            kind="gpu",
            runtime=name,
            module=module_file(runtime.module),
            uses=[planned.part.key for planned in runtimes],
            requires=requires,
        )
        minutes = runtime.minutes * max(1, len(architectures))
        return PlannedPart(part, options, runtime.module, minutes=minutes, runtimes=runtimes)

    def _runtime_parts(self, name: str, stem: str, rocblas: Sequence[str]) -> tuple[PlannedPart, ...]:
        runtime = self.variants.runtimes[name]
        if not runtime.libraries:
            return ()
        contents = {f"{stem}-runtime": Requirements()}
        contents |= {f"rocblas-{gfx}": Requirements(rocblas=(gfx,)) for gfx in rocblas}
        inputs = (runtime.libraries, runtime.dlopened)
        return tuple(
            PlannedPart(
                self._part(self.toolkits[name], inputs, name=part, kind="runtime", runtime=name, requires=requires),
                minutes=0.2 if requires.rocblas else 2,
            )
            for part, requires in contents.items()
        )

    def gpus(self, runtime: str) -> list[PlannedPart]:
        """One part for each of the runtime's listed targets."""
        if not self.variants.runtimes[runtime].targets[self.platform]:
            return [self.gpu(runtime)]
        return [self.gpu(runtime, [target]) for target in self._listed_targets(runtime)]

    def chosen_gpus(self, choice: GpuChoice) -> list[PlannedPart]:
        """What `build --gpu` means by a runtime or a part."""
        recipe = self.inputs.recipe
        if choice.runtime not in self.runtimes():
            hint = suggest(choice.runtime, self.runtimes()) or "Use --gpu none."
            raise InputError(f"{recipe.name} has no {choice.runtime} build for {self.platform}.", hint)
        tools = self.toolkits[choice.runtime]
        found = f"The {self.variants.runtimes[choice.runtime].title} toolkit here ({tools.version})"
        for target in choice.targets:
            if tools.targets is not None and target not in {*tools.targets, "ptx", "all"}:
                raise InputError(f"{found} cannot target {target}.", f"It has: {', '.join(sorted(tools.targets))}.")
        parts = [self.gpu(choice.runtime, choice.targets)] if choice.targets else self.gpus(choice.runtime)
        if not all(choice.admits(planned.part.name) for planned in parts):
            raise InputError(f"{found} does not build {choice}.", "Leave the version out, or use --toolchain portable.")
        return parts

    def _own_targets(self, runtime: str, hosts: Sequence[Host]) -> list[list[str]]:
        """Target lists made for these very cards, which the published matrix has no reason to hold."""
        able = self.toolkits[runtime].targets or frozenset()
        if runtime == "rocm":
            cards = {device.gfx for host in hosts if host.rocm for device in host.rocm.devices}
            return [[gfx] for gfx in sorted(cards & able)]
        if runtime != "cuda":
            return []
        listed = {self._cuda_code([target])[0]: target for target in self._listed_targets(runtime) if target != "all"}
        targets = set()
        for card in (device.capability for host in hosts if host.cuda for device in host.cuda.devices):
            code, exact = best_cuda_code(listed, card), f"sm{architecture(card)}"
            if code and not is_ptx(code):
                targets.add(listed[code])
            elif exact in able:
                targets.add(exact)
        singles = [[target] for target in sorted(targets, key=architecture)]
        return [*singles, sorted(targets, key=architecture)] if targets else []

    def candidates(self, hosts: Sequence[Host], choice: GpuChoice) -> list[PlannedPart]:
        """Everything that could be built for these hosts."""
        planned = [self.core(), *self.cpus()]
        for runtime in (name for name in self.runtimes() if name in self.toolkits):
            planned += self.gpus(runtime)
            planned += [self.gpu(runtime, targets) for targets in self._own_targets(runtime, hosts)]
            able = self.toolkits[runtime].targets
            if runtime == choice.runtime and choice.targets and (able is None or able >= set(choice.targets)):
                planned.append(self.gpu(runtime, choice.targets))
        return flattened(planned)


def flattened(planned: Iterable[PlannedPart]) -> list[PlannedPart]:
    """The parts and their runtime parts, each once, with runtimes first."""
    return list({each.part.key: each for one in planned for each in (*one.runtimes, one)}.values())
