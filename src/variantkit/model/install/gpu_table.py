"""The selector's answers for every kind of device, which the loader looks up at launch."""

from pydantic import Field

from variantkit.model.base import Key, Name, Stored, Variable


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
    runtime: Name
    rows: tuple[DeviceRow, ...]
    device_files: tuple[str, ...] = Field(default=(), description="Unless one exists, the probe is not started.")
    filters: tuple[Variable, ...] = Field(default=(), description="Those that hide devices, but not from the probe.")
    visible_by: Name = "id"
    visible_prefix: str = ""
    no_device: str = Field(description="The reason to give if there is none.")
