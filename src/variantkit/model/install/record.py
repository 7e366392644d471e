"""install.json: what an install holds, where it came from, and how it launches."""

from pydantic import Field

from variantkit.model.base import Digest, Format, Key, Name, RelativePath, Stored, Variable
from variantkit.model.host import Host
from variantkit.model.install.preferences import Preferences
from variantkit.model.install.settings import Trust
from variantkit.model.policy.toolchain import HOST_TOOLCHAIN
from variantkit.model.recipe.recipe import RecipeChanges
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import PROBE, SELFTEST, FileRecord, Part
from variantkit.model.target import TargetSystem, target_system

_REQUIREMENTS = ("is_default", "trust", "configured_trust", "lock", "rolled_back", "models")


class Origin(Stored):
    """All that `upgrade`, or a second `install`, needs to ask again."""

    reference: str = "source"
    is_default: bool = Field(default=False, description="No command named it, so a new default takes its place.")
    project: str | None = None
    toolchain: Name = HOST_TOOLCHAIN
    changes: RecipeChanges | None = Field(default=None, description="Of a build from source: --source and -D.")
    without_page: bool = False
    channel: Name | None = Field(default=None, description="The one that it follows, if not the stable one.")
    trust: Trust | None = Field(default=None, description="Given on the command line, so no config file remembers it.")
    configured_trust: Trust | None = Field(
        default=None, description="From the config or the project. It applies to a command that finds neither."
    )
    lock: str | None = Field(default=None, description="The lock file that pins it.")
    rolled_back: tuple[str, ...] = Field(default=(), description="Releases and builds that `upgrade` skips.")
    models: tuple[str, ...] = Field(default=(), description="To test with: absolute paths, or files on the hub.")

    def with_requirements_of(self, other: "Origin") -> "Origin":
        return self.model_copy(update={field: getattr(other, field) for field in _REQUIREMENTS})


class StoredPart(Stored):
    """A part that has been unpacked into the store."""

    part: Part
    layers: dict[Digest, tuple[FileRecord, ...]]
    added: Digest | None = Field(
        default=None, description="The layer that the installer added to packed binaries. Its files replace the part's."
    )

    @property
    def placed(self) -> list[tuple[str, FileRecord]]:
        """The files that an install holds, each with its layer."""
        replaced = {file.path for file in self.layers.get(self.added or "", ())}
        pairs = ((layer, file) for layer, files in self.layers.items() for file in files)
        return [(layer, file) for layer, file in pairs if layer == self.added or file.path not in replaced]

    @property
    def files(self) -> list[FileRecord]:
        return [file for _, file in self.placed]


class GpuLaunch(Stored):
    part: Key
    backend: Name
    env: dict[Variable, str] = Field(default={})
    path_env: dict[Variable, RelativePath] = Field(default={})
    visible: tuple[Variable, ...] = ()
    lasting_names: tuple[str, ...] = Field(default=(), description="Of the devices that `env` names by place.")
    software: tuple[str, ...] = ()
    proven: tuple[str, ...] = Field(default=(), description="The devices that passed the self-test.")
    drivers: dict[str, str] = Field(default={}, description="The marks of the driver that they passed with, by source.")


class GpuUse(Stored):
    part: Key
    rank: int = Field(description="Of a machine's devices, those with the lowest are used.")
    env: dict[Variable, str] = Field(default={})


class DeviceRow(Stored):
    """A device takes the first row whose tests it passes."""

    tests: tuple[str, ...] = Field(description="Of what the probe says: FACT=TEXT, FACT>=VERSION or FACT~GLOB.")
    uses: tuple[GpuUse, ...] = Field(default=(), description="The parts that serve it, best first.")
    note: str | None = Field(default=None, description="What is wrong with it, to follow its name.")


class RuntimeTable(Stored):
    """The selector's answer for every kind of device of one runtime."""

    runtime: Name
    rows: tuple[DeviceRow, ...]
    device_files: tuple[str, ...] = Field(default=(), description="Unless one exists, the probe is not started.")
    filters: tuple[Variable, ...] = Field(default=(), description="Those that hide devices, but not from the probe.")
    visible_by: Name = "id"
    visible_prefix: str = ""
    no_device: str = Field(description="The reason to give if there is none.")


class LaunchTable(Stored):
    """What the loader chooses from at each launch."""

    levels: tuple[Key, ...] = Field(description="Best first.")
    gpus: tuple[GpuLaunch, ...] = ()
    runtimes: tuple[RuntimeTable, ...] = ()
    is_exported: bool = False


class Launch(Stored):
    cpus: tuple[Key, ...] = Field(description="The levels that it is meant to run at, best first.")
    spare: Key | None = Field(default=None, description="The level to fall back to, with a warning.")
    gpu: GpuLaunch | None = None
    gpu_required: bool = False
    unsettled: bool = Field(default=False, description="`verify` has yet to pick one of several GPU parts.")
    model: tuple[RelativePath, ...] | None = Field(default=None, description="In an export, the files of its model.")
    table: LaunchTable | None = Field(
        default=None, description="With one, `cpus` and `gpu` only say what was prepared or last tested."
    )


class InstallPlan(Stored):
    """All that an assembled directory is made from."""

    engine: Engine
    parts: tuple[StoredPart, ...]
    launch: Launch

    def part(self, key: str) -> Part:
        return next(stored.part for stored in self.parts if stored.part.key == key)

    def parts_of_kind(self, kind: str) -> list[Part]:
        return [stored.part for stored in self.parts if stored.part.kind == kind]

    @property
    def cpu(self) -> Part:
        return self.part(self.launch.cpus[0])

    @property
    def gpu(self) -> Part | None:
        return self.part(self.launch.gpu.part) if self.launch.gpu else None

    @property
    def files(self) -> list[FileRecord]:
        return [file for stored in self.parts for file in stored.files]

    def holds(self, path: str) -> bool:
        return any(file.path == path for file in self.files)

    @property
    def system(self) -> TargetSystem:
        return target_system(self.cpu.platform)

    def holds_program(self, name: str) -> bool:
        return self.holds(f"lib/{self.system.program_file(name)}")

    @property
    def programs(self) -> tuple[str, ...]:
        return tuple(name for name in self.engine.programs if name != SELFTEST and self.holds_program(name))

    # What a core can do is read from its files here, so no other code asks which release made it.

    @property
    def has_self_test(self) -> bool:
        return self.holds_program(SELFTEST)

    @property
    def has_loader(self) -> bool:
        """False for packed binaries that were installed with ggml's own loader."""
        return not self.engine.foreign or any(stored.added for stored in self.parts)

    @property
    def can_choose_gpu(self) -> bool:
        """Whether its loader can choose among GPU parts at launch, which takes the probe."""
        return self.holds_program(PROBE) and not self.engine.foreign

    @property
    def gpus(self) -> list[Part]:
        """The GPU parts that a launch may use."""
        launches = self.launch.table.gpus if self.launch.table else filter(None, [self.launch.gpu])
        return [self.part(launch.part) for launch in launches]

    @property
    def levels(self) -> list[Part]:
        """The CPU levels that a launch takes without a warning, best first."""
        return list(map(self.part, self.launch.table.levels if self.launch.table else self.launch.cpus))

    def launching(self, launch: Launch) -> "InstallPlan":
        return InstallPlan(engine=self.engine, parts=self.parts, launch=launch)

    def changing_launch(self, **changes: object) -> "InstallPlan":
        return self.launching(self.launch.model_copy(update=changes))


class InstallRecord(InstallPlan):
    format: Format = 1
    id: Name
    previous: Name | None = None
    digest: Digest | None = Field(default=None, description="Of the release's index; none for a build from source.")
    origin: Origin
    request: Preferences
    hosts: tuple[Host, ...] = Field(default=(), description="The machines that it was prepared for, if not this one.")
    proven: bool = False
    generated: tuple[FileRecord, ...] = ()

    @property
    def files(self) -> list[FileRecord]:
        return [*super().files, *self.generated]

    @property
    def is_consistent(self) -> bool:
        """Whether it holds every part that it names."""
        launch = self.launch
        named = {*launch.cpus, launch.spare, launch.gpu.part if launch.gpu else None} - {None}
        if table := launch.table:
            named |= {*table.levels, *(gpu.part for gpu in table.gpus)}
            named |= {use.part for runtime in table.runtimes for row in runtime.rows for use in row.uses}
        stored = {each.part.key for each in self.parts}
        return bool(launch.cpus) and named <= stored and self.id.partition("-")[2] == self.engine.release
