"""What goes into a plan, such as the GPU toolkits that variants.toml lists, and what comes out of it."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from variantkit.errors import InputError
from variantkit.model.base import Options
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.policy.runtimes import Runtime
from variantkit.model.policy.tls import TlsPackage
from variantkit.model.policy.toolchain import ToolkitOffer
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.recipe import Recipe
from variantkit.model.recipe.tables import CHECK_OPTION, HINTS_OPTION
from variantkit.model.release.part import Part
from variantkit.model.target import target_system
from variantkit.runtimes import all_rules


@dataclass(frozen=True)
class Inputs:
    """A recipe, with the digests of the files that a build reads."""

    recipe: Recipe
    source: str = ""
    patches: tuple[str, ...] = ()
    engine_cmake: str = ""
    additions: Mapping[str, str] = field(default_factory=dict)
    """Of variantkit's own native sources, by `core`, `cpu`, `tls`, `launcher` or runtime."""
    worker: str | None = None


@dataclass(frozen=True)
class PlannedPart:
    part: Part
    """Its requirements are what the bytes ought to show; the audit replaces them with what they do show."""
    options: Options = field(default_factory=dict)
    module_target: str | None = None
    module_cflags: tuple[str, ...] = ()
    compiler_test: tuple[str, ...] = ()
    minutes: float = 0
    toolkit: ToolkitOffer | None = None
    vendor_parts: tuple["PlannedPart", ...] = ()
    disk: int = 0
    memory: int = 0
    tls: TlsPackage | None = None
    without_tls: "PlannedPart | None" = None
    """The core to build, under a key of its own, if the TLS library cannot be had."""
    has_worker: bool = False

    @property
    def has_hints(self) -> bool:
        """A recipe's, or variantkit's own for the CPU module."""
        return self.part.kind == "cpu" or HINTS_OPTION in self.options

    @property
    def has_launcher(self) -> bool:
        """Whether it holds the program that an install's launchers are copies of."""
        return self.part.kind == "core" and not is_started_by_script(self.part.platform)

    @property
    def checks_origins(self) -> bool:
        return self.part.kind == "core" and is_on(self.options.get(CHECK_OPTION, True))


def is_started_by_script(platform: str) -> bool:
    return target_system(platform).launcher.endswith(".sh")


def is_on(option: object) -> bool:
    """As CMake reads it."""
    return str(option).upper() not in ("", "0", "OFF", "NO", "FALSE", "N")


def flattened(planned: Iterable[PlannedPart]) -> list[PlannedPart]:
    """The parts and their vendor parts, each once. Vendor parts come before the parts that use them."""
    by_key = {each.part.key: each for module in planned for each in (*module.vendor_parts, module)}
    return list(by_key.values())


def _of_runtime(runtime: str, policy: Runtime, platform: str, among: Container[str] | None) -> list[ToolkitOffer]:
    further = [
        ToolkitOffer(runtime, name, toolkit.version or policy.version, toolkit.targets[platform])
        for name, toolkit in policy.toolkits.items()
        if toolkit.targets.get(platform) and (among is None or name in among)
    ]
    if platform not in policy.targets:
        return further
    usual = ToolkitOffer(runtime, runtime, policy.version, policy.targets[platform])
    # Two toolkits of one generation would give a part the same name, so only the further toolkit builds it.
    taken = {target for offer in further if offer.generation == usual.generation for target in offer.listed}
    own = tuple(target for target in usual.listed if target not in taken)
    return [replace(usual, listed=own), *further] if own or not usual.listed else further


def published_toolkits(variants: Variants, platform: str, among: Container[str] | None = None) -> list[ToolkitOffer]:
    """Each runtime's usual toolkit comes first. It also takes the targets of any further one that is not in `among`."""
    return [offer for rules in all_rules(variants) for offer in _of_runtime(rules.name, rules.policy, platform, among)]


def toolkits_for(choice: GpuChoice, offered: Sequence[ToolkitOffer], title: str) -> list[ToolkitOffer]:
    """Of one runtime's toolkits, returns all that were asked for. For a single part, it is the one that builds it."""
    subject = f"The {title} toolkit here ({' and '.join(dict.fromkeys(str(each.version) for each in offered))})"
    toolkits = [each for each in offered if choice.toolkit in (None, each.generation)]
    if not toolkits:
        raise InputError(f"{subject} does not build {choice}.", "Leave the version out, or use --toolchain portable.")
    if not choice.targets:
        return toolkits
    wanted = set(choice.targets)
    toolkit = next((each for each in toolkits if wanted.issubset(each.listed)), toolkits[0])
    elsewhere = {target for each in toolkits for target in each.listed}.difference(toolkit.listed)
    if apart := sorted(wanted & elsewhere):
        raise InputError(f"No one toolkit builds all of {choice}.", f"Build {', '.join(apart)} as a part of its own.")
    if unable := [target for target in choice.targets if not toolkit.can_build(target)]:
        raise InputError(f"{subject} cannot target {unable[0]}.", f"It has: {', '.join(sorted(toolkit.able or ()))}.")
    return [toolkit]
