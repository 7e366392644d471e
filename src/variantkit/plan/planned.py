"""What goes into a plan, and what comes out of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from variantkit.model.base import Options
from variantkit.model.policy.tls import TlsPackage
from variantkit.model.policy.toolchain import ToolkitOffer
from variantkit.model.recipe.recipe import Recipe
from variantkit.model.recipe.tables import CHECK_OPTION, HINTS_OPTION
from variantkit.model.release.part import Part


@dataclass(frozen=True)
class Inputs:
    """A recipe, with the digests of the files that a build reads."""

    recipe: Recipe
    source: str = ""
    patches: tuple[str, ...] = ()
    engine_cmake: str = ""
    additions: Mapping[str, str] = field(default_factory=dict)
    """Of variantkit's own native sources, by `core`, `cpu`, `tls` or runtime."""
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
    def checks_origins(self) -> bool:
        return self.part.kind == "core" and is_on(self.options.get(CHECK_OPTION, True))


def is_on(option: object) -> bool:
    """As CMake reads it."""
    return str(option).upper() not in ("", "0", "OFF", "NO", "FALSE", "N")


def module_file(target: str) -> str:
    return f"lib{target}.so"


def flattened(planned: Iterable[PlannedPart]) -> list[PlannedPart]:
    """The parts and their vendor parts, each once, with those first."""
    by_key = {each.part.key: each for module in planned for each in (*module.vendor_parts, module)}
    return list(by_key.values())
