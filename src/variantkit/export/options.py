"""The options of `export`, and its result."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.install.options import ALL_LEVELS, InstallOptions, InstallRequest
from variantkit.model.base import suggest
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.install.record import InstallPlan
from variantkit.model.release.part import Part, Requirements, with_runtimes

FORMATS = ("dir", "image", "localai")


@dataclass(frozen=True)
class ExportRequest:
    install: InstallRequest
    format: str
    out: str
    base: str | None = None
    force: bool = False
    levels: Sequence[str] = ()
    """The only CPU levels to export beside the baseline. Empty means all."""
    follows_install: bool = False
    """No option names a GPU or a host, so the export takes the GPUs of the engine's install, if there is one."""

    def writing_to(self, reference: str) -> "ExportRequest":
        return replace(self, install=replace(self.install, beside=reference))


@dataclass(frozen=True)
class ExportOptions:
    """As typed. The CPU and the GPU of `install` are replaced by the lists here."""

    install: InstallOptions
    format: str
    out: str
    cpus: Sequence[str] = ()
    gpus: Sequence[str] = ()
    base: str | None = None
    force: bool = False

    def _check(self) -> None:
        if self.format not in FORMATS:
            raise InputError(f"'{self.format}' is not a format of `export`.", suggest(self.format, FORMATS))
        if not self.out.strip():
            raise InputError("--out is empty.", "Name the place to write to.")
        if self.base is not None and self.format != "image":
            raise InputError("--base is for --format image.", "Leave it out.")
        if self.force and self.format == "dir":
            raise InputError("--force is for --format image and localai.", "Leave it out.")
        if self.install.hosts and len(self.gpus) > 1:
            raise InputError("With --host, --gpu names one runtime or part.", "Leave it out to get each host's best.")

    def request(self) -> ExportRequest:
        self._check()
        variants = Project.load(self.install.project).variants
        first = self.gpus[0] if self.gpus else None
        install = replace(self.install, cpu=ALL_LEVELS, gpu=first).request()
        choices = [GpuChoice.parse(word, variants) for word in self.gpus] or [install.preferences.gpu]
        if len(choices) > 1 and GpuChoice() in choices:
            raise InputError("--gpu auto goes with no other choice.", "Name each runtime or part.")
        named = [choice for choice in choices if choice.is_named]
        if named and not install.hosts:
            # The named parts are exported whatever this machine has, so the selector chooses no GPU.
            preferences = install.preferences.model_copy(update={"gpu": GpuChoice(runtime="none")})
            install = replace(install, preferences=preferences, whole_gpus=named)
        install = replace(install, is_export=True, is_gpu_required=named == choices)
        levels = () if ALL_LEVELS in map(str.lower, self.cpus) else self.cpus
        is_open = not self.gpus and not install.hosts and choices == [GpuChoice()]
        return ExportRequest(install, self.format, self.out, self.base, self.force, levels, is_open)


@dataclass(frozen=True)
class Needs:
    """What a machine must have for everything in an export to load, GPUs aside."""

    platform: str
    cpu_flags: tuple[str, ...] = ()
    libc: str | None = None
    glibc: str | None = None
    libstdcxx: str | None = None
    macos: str | None = None

    @classmethod
    def of(cls, plan: InstallPlan, beside: Sequence[Part] = ()) -> "Needs":
        parts = [stored.part for stored in plan.parts]
        cores = [part for part in parts if part.kind == "core"]
        lowest = min((part for part in parts if part.kind == "cpu"), key=lambda part: len(part.requires.cpu_flags))
        flags = {flag for part in with_runtimes([*cores, lowest, *beside], parts) for flag in part.requires.cpu_flags}
        system = Requirements.of_system([part.requires for part in (*parts, *beside)])
        return cls(lowest.platform, tuple(sorted(flags)), system.libc, system.glibc, system.libstdcxx, system.macos)

    def __str__(self) -> str:
        versions = {"glibc": self.glibc, "libstdc++": self.libstdcxx, "macOS": self.macos}
        words = [f"{name} {version} or later" for name, version in versions.items() if version]
        cpu = f"a CPU with {' '.join(self.cpu_flags)}" if self.cpu_flags else None
        return ", ".join(filter(None, [self.platform, None if self.glibc else self.libc, *words, cpu]))


@dataclass(frozen=True)
class Exported:
    """The result of `export`."""

    engine: str
    """The engine's name."""
    release: str
    """`VERSION-REVISION`."""
    format: str
    """`dir`, `image` or `localai`."""
    out: str
    """The directory that was written, or the reference of the image with its tag."""
    cpu_levels: tuple[str, ...]
    """The CPU levels that it contains, best first."""
    gpu_parts: tuple[str, ...]
    """The GPU parts that it contains."""
    size: int
    """The size of its files, in bytes."""
    launcher: Path | None = None
    """The launcher that starts it, if it is a directory."""
    digest: str | None = None
    """The digest of its manifest, if it is an image."""
    kept: Path | None = None
    """Where the LocalAI backend that it replaced was moved to."""
    gallery_entry: dict[str, str] | None = None
    """The entry for a LocalAI gallery, if it is an image of a backend."""
    notes: tuple[str, ...] = ()
    """What the user still has to do or know."""
    needs: Needs | None = None
    """The platform, CPU flags and system libraries that a machine must have."""

    @classmethod
    def of(cls, plan: InstallPlan, request: ExportRequest, out: str) -> "Exported":
        return cls(
            engine=plan.engine.name,
            release=plan.engine.release,
            format=request.format,
            out=out,
            cpu_levels=tuple(level.name for level in plan.levels),
            gpu_parts=tuple(gpu.name for gpu in plan.gpus),
            size=sum(file.size for file in plan.files),
            needs=Needs.of(plan),
        )

    def to_json(self) -> dict[str, Any]:
        facts = {name: value for name, value in vars(self).items() if name != "size"}
        paths = {name: str(value) for name, value in facts.items() if isinstance(value, Path)}
        return facts | paths | {"bytes": self.size, "needs": self.needs and asdict(self.needs)}
