"""The options of `export`, and its result."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from variantkit.config.project import Project
from variantkit.config.reader import read_json
from variantkit.errors import InputError
from variantkit.export.models import models_by_engine
from variantkit.install.options import ALL_LEVELS, InstallOptions, InstallRequest
from variantkit.model.base import suggest
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.install.record import InstallPlan
from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Part, Requirements, with_runtimes
from variantkit.model.spelling import platform_name
from variantkit.model.target import PLATFORMS
from variantkit.system.machine import own_platform
from variantkit.weights.models import Model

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
    models: Sequence[Model] = ()

    @property
    def platform(self) -> str:
        return self.install.hosts[0].platform if self.install.hosts else own_platform()

    def writing_to(self, reference: str) -> "ExportRequest":
        return replace(self, install=replace(self.install, beside=reference))


def _plainest_host(platform: str, variants: Variants) -> Host:
    """It has no GPU, and only the baseline's features. An export holds the higher levels all the same."""
    system, _, architecture = platform.partition("/")
    cpu = {"flags": variants.platforms[platform].baseline}
    return Host.model_validate({"os": system, "arch": architecture, "cpu": cpu})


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
    more_engines: Sequence[str] = ()
    models: Sequence[Model] = ()
    platforms: Sequence[str] = ()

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
        if self.format == "localai" and (self.more_engines or self.models):
            raise InputError("A LocalAI backend holds one engine and no model.", "Export each engine by itself.")
        if self.more_engines and (self.install.engine_source or self.install.defines):
            raise InputError("--source and -D are for one engine.", "Put them in a project's recipe instead.")

    def _hosts_by_platform(self) -> dict[str, list[Host]]:
        """A platform that only --platform names has no host."""
        hosts = [host if isinstance(host, Host) else read_json(host, Host) for host in self.install.hosts]
        for name in (name for name in self.platforms if platform_name(name) not in PLATFORMS):
            raise InputError(f"'{name}' is not a platform.", suggest(name, PLATFORMS))
        names = dict.fromkeys([*map(platform_name, self.platforms), *(host.platform for host in hosts)])
        if len(names) > 1 and self.format != "image":
            raise InputError(f"Only an image can serve both {' and '.join(names)}.", "Make an export for each.")
        return {name: [host for host in hosts if host.platform == name] for name in names or [own_platform()]}

    def requests(self) -> list[ExportRequest]:
        """One for each engine on each platform."""
        self._check()
        project, engines = Project.load(self.install.project), [self.install.engine, *self.more_engines]
        names = [project.engine_and_version(engine.partition("@")[0])[0] for engine in engines]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f"{twice} is named twice.", "An export holds one version of each engine.")
        models = models_by_engine(self.models, names, project)
        return [
            replace(self._request(engine, platform, hosts, project.variants), models=models[name])
            for platform, hosts in self._hosts_by_platform().items()
            for engine, name in zip(engines, names, strict=True)
        ]

    def _request(self, engine: str, platform: str, hosts: Sequence[Host], variants: Variants) -> ExportRequest:
        first = self.gpus[0] if self.gpus else None
        install = replace(self.install, engine=engine, hosts=hosts, cpu=ALL_LEVELS, gpu=first).request()
        choices = [GpuChoice.parse(word, variants) for word in self.gpus] or [install.preferences.gpu]
        if len(choices) > 1 and GpuChoice() in choices:
            raise InputError("--gpu auto goes with no other choice.", "Name each runtime or part.")
        named = [choice for choice in choices if choice.is_named]
        if named and not install.hosts:
            # The named parts are exported whatever this machine has, so the selector chooses no GPU.
            preferences = install.preferences.model_copy(update={"gpu": GpuChoice(runtime="none")})
            install = replace(install, preferences=preferences, whole_gpus=named)
        if not hosts and platform != own_platform():
            install = replace(install, hosts=[_plainest_host(platform, variants)])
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
    model: tuple[str, ...] = ()
    """The paths of its model's files, from the folder of its launcher."""
    others: tuple["Exported", ...] = ()
    """The export's other engines and platforms."""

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
            model=plan.launch.model or (),
        )

    def to_json(self) -> dict[str, Any]:
        facts = {name: value for name, value in vars(self).items() if name != "size"}
        paths = {name: str(value) for name, value in facts.items() if isinstance(value, Path)}
        nested = {"needs": self.needs and asdict(self.needs), "others": [each.to_json() for each in self.others]}
        return facts | paths | nested | {"bytes": self.size}
