"""variants.toml: CPU levels, GPU runtimes, quirks and the audit's lists."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import Field, model_validator

from variantkit.errors import InputError
from variantkit.model.base import (
    Flag,
    Format,
    Name,
    Options,
    PlatformName,
    StrictModel,
    Variable,
    Version,
    suggest,
)
from variantkit.model.policy.runtimes import BadDriver, BadToolkit, IntegratedGpus, Override, Runtime, SlowToolkit
from variantkit.model.policy.tls import TlsLibrary
from variantkit.model.spelling import KNOWN_FLAGS, platform_name


class Exclusion(StrictModel):
    """Leaves out the parts that match every key that is given."""

    engine: Name | None = None
    platform: str | None = None
    part: Name | None = Field(default=None, description="A CPU level, a GPU part or a whole runtime.")

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if self.engine is None and self.platform is None and self.part is None:
            raise ValueError("give at least one of engine, platform and part")
        return self


class Matrix(StrictModel):
    """What a fork publishes. A missing list means everything."""

    engines: tuple[Name, ...] | None = None
    platforms: tuple[str, ...] | None = None
    cpu: tuple[Name, ...] | None = None
    gpu: tuple[Name, ...] | None = Field(default=None, description="Runtimes or single parts.")
    exclude: tuple[Exclusion, ...] = ()


FALLBACKS = "lib/fallback"
"""Holds a folder for each fallback library, so that a launcher can put it on the search path alone."""
HELPER_MODULES = ("libggml-blas", "libggml-rpc", "libggml-zendnn")
"""They drive no GPU, so they are loaded beside whichever parts were chosen."""


class PackPolicy(StrictModel):
    fallback_libraries: tuple[Name, ...] = Field(
        default=(), description="The host's, unless it has none or too old a one; then the package's copy serves."
    )
    never_carried: tuple[str, ...] = Field(default=(), description="Globs for more pieces of libc and of GPU drivers.")
    opens: dict[str, tuple[str, ...]] = Field(default={}, description="What a library opens by name, all as globs.")
    idle_runtimes: tuple[Name, ...] = Field(default=(), description="Those whose module starts without a device.")
    program_variants: tuple[str, ...] = Field(
        default=(), description="Endings of one program built for several CPUs, the least demanding first."
    )
    system_marks: tuple[str, ...] = Field(default=(), description="Paths that show a directory to be a whole system.")


MAX_LEVELS = 200


class Platform(StrictModel):
    cpu: Name = Field(description="Which table of CPU levels applies.")
    cflags: tuple[str, ...]
    baseline: tuple[Flag, ...]
    options: Options = Field(default={})


class CpuSwitch(StrictModel):
    flag: Flag
    cflag: str


class Level(StrictModel):
    rank: int = Field(ge=0)
    extends: Name | None = None
    flags: tuple[Flag, ...] = ()
    march: str | None = None
    tune: Name | None = Field(default=None, description="For -mtune, where the compiler knows it.")
    cflags: tuple[str, ...] = Field(default=(), description="More compiler flags, for this level's module alone.")


class Driver(StrictModel):
    runtime: Name
    symbols: str
    is_loader: bool = Field(default=False, description="It only finds drivers, so a host with no GPU may have it.")
    may_be_carried: bool = Field(default=False, description="`pack` keeps a package's own copy.")


class Excuse(StrictModel):
    files: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    flags: tuple[str, ...]
    reason: str

    def covers(self, path: str, symbol: str, flag: str) -> bool:
        """A pattern with a slash is for the end of the path, and any other for the file's name."""
        names = folded(path).split("/")
        is_its_file = any(fnmatchcase("/".join(names[-1 - each.count("/") :]), each) for each in self.files)
        return matches_any(flag, self.flags) and (is_its_file or matches_any(symbol, self.symbols))


def folded(name: str) -> str:
    """The name of a Windows binary in lower case, because Windows ignores case. Any other name is unchanged."""
    return name.lower() if name.lower().endswith((".dll", ".exe")) else name


def matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    plain = folded(name)
    return any(fnmatchcase(plain, pattern) for pattern in patterns)


class AbsentRuntime(StrictModel):
    """A compiler's runtime that neither Windows nor the Visual C++ Redistributable has."""

    files: tuple[str, ...]
    title: str
    fix: str


class AuditPolicy(StrictModel):
    system_libraries: tuple[str, ...]
    alternatives: tuple[str, ...]
    vendor_libraries: tuple[str, ...]
    alternative_folders: tuple[str, ...] = ()
    underlinked: tuple[str, ...] = ()
    interpreter_symbols: tuple[str, ...] = ()
    interpreter_libraries: tuple[str, ...] = ()
    msvc_libraries: dict[str, Version] = Field(default={}, description="Each with the first version that has it.")
    absent_runtimes: dict[Name, AbsentRuntime] = Field(default={})
    library_symbols: dict[str, tuple[str, ...]] = Field(default={})
    gcc_libraries: tuple[str, ...] = ()
    gcc_releases: dict[Version, dict[str, Version]] = Field(default={})
    named_versions: dict[str, str] = Field(default={})
    drivers: dict[str, Driver]
    excuses: dict[Name, Excuse]

    def excuses_code(self, path: str, symbol: str, flag: str) -> bool:
        return any(excuse.covers(path, symbol, flag) for excuse in self.excuses.values())

    def comes_from_host(self, library: str) -> bool:
        return library in self.drivers or library in self.msvc_libraries or matches_any(library, self.system_libraries)

    def is_only_from_host(self, library: str) -> bool:
        """Whether a package's own copy is left out."""
        driver = self.drivers.get(library)
        return not driver.may_be_carried if driver else matches_any(library, self.system_libraries)

    def absent_runtime(self, library: str) -> AbsentRuntime | None:
        return next((each for each in self.absent_runtimes.values() if matches_any(library, each.files)), None)


class Variants(StrictModel):
    format: Format
    registry: str | None = None
    public_key: str | None = Field(
        default=None, description="A cosign public key: PEM text, or a file beside this one."
    )
    matrix: Matrix = Field(default_factory=Matrix)
    options: Options
    tls: TlsLibrary
    platforms: dict[PlatformName, Platform]
    cpu_switches: dict[Variable, CpuSwitch]
    cpu: dict[Name, Annotated[dict[Name, Level], Field(max_length=MAX_LEVELS)]]
    essential_cpu_flags: dict[Flag, str] = Field(
        default={}, description="Code without one of these is several times slower. Each has its usual name."
    )
    runtimes: dict[Name, Runtime]
    overrides: dict[Name, Override]
    bad_drivers: dict[Name, BadDriver]
    bad_toolkits: dict[Name, BadToolkit] = Field(default={})
    slow_toolkits: dict[Name, SlowToolkit] = Field(default={})
    integrated_gpus: IntegratedGpus
    audit: AuditPolicy
    pack: PackPolicy = Field(default_factory=PackPolicy)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if faults := list(self._faults()):
            raise ValueError("; ".join(faults))
        return self

    def _faults(self) -> Iterator[str]:
        for name, platform in self.platforms.items():
            if platform.cpu not in self.cpu:
                yield f"platform {name} names the unknown CPU table '{platform.cpu}'"
        yield from self._level_faults()
        if len({runtime.rank for runtime in self.runtimes.values()}) < len(self.runtimes):
            yield "two runtimes have the same rank"
        toolkits = [*self.runtimes, *(name for runtime in self.runtimes.values() for name in runtime.toolkits)]
        if len(set(toolkits)) < len(toolkits):
            yield "two toolkits, or a toolkit and a runtime, have the same name"
        for table in ("bad_drivers", "bad_toolkits", "slow_toolkits"):
            for name, quirk in getattr(self, table).items():
                if quirk.runtime not in self.runtimes:
                    yield f"{table}.{name} names the unknown runtime '{quirk.runtime}'"

    def _level_faults(self) -> Iterator[str]:
        for table, levels in self.cpu.items():
            if all(level.rank for level in levels.values()):
                yield f"cpu.{table} has no baseline level, of rank 0"
            if len({level.rank for level in levels.values()}) < len(levels):
                yield f"two levels of cpu.{table} have the same rank"
            for name, level in levels.items():
                for flag in sorted(set(level.flags) - KNOWN_FLAGS):
                    yield f"level {name} has the unknown flag '{flag}'. {suggest(flag, sorted(KNOWN_FLAGS))}"
                below = levels.get(level.extends or "")
                if (level.extends or level.rank) and (below is None or below.rank >= level.rank):
                    yield f"level {name} must extend a level of lower rank"

    def platform_named(self, text: str) -> str:
        if (name := platform_name(text)) not in self.platforms:
            raise InputError(f"'{text}' is not a platform.", suggest(name, self.platforms))
        return name

    def levels(self, platform: str) -> dict[str, Level]:
        """The platform's levels, from the baseline up."""
        levels = self.cpu[self.platforms[platform].cpu]
        return dict(sorted(levels.items(), key=lambda entry: entry[1].rank))

    def level_named(self, platform: str, text: str) -> str:
        levels = self.levels(platform)
        for name in levels:
            if text.strip().lower().replace(".", "") == name.replace(".", ""):
                return name
        needed = [name for name in levels if text.strip().lower() in self.level_flags(platform, name)]
        hint = f"The first level with it is '{needed[0]}'." if needed else suggest(text, levels)
        raise InputError(f"'{text}' is not a CPU level of {platform}.", hint)

    def level_flags(self, platform: str, name: str) -> tuple[str, ...]:
        level = self.cpu[self.platforms[platform].cpu][name]
        return (self.level_flags(platform, level.extends) if level.extends else ()) + level.flags

    def fitting_levels(self, platform: str, flags: Iterable[str]) -> list[str]:
        """From the baseline up."""
        held = set(flags)
        return [name for name in self.levels(platform) if held.issuperset(self.level_flags(platform, name))]

    def runtime_named(self, text: str) -> str | None:
        word = text.strip().lower()
        return next((name for name, runtime in self.runtimes.items() if word in (name, *runtime.aliases)), None)
