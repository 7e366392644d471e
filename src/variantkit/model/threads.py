"""How an engine picks its thread count, where limiting `std::thread::hardware_concurrency` is not enough."""

from pydantic import Field

from variantkit.model.base import Options, StrictModel, Variable
from variantkit.model.library import Function


class ThreadDefault(Function):
    """A function with no parameters that returns a default."""

    fields: tuple[Variable, ...] = Field(default=(), description="If it returns a struct, the thread counts in it.")


class Threads(StrictModel):
    cpus_per_thread: int = Field(default=1, ge=1, le=64, description="What it divides hardware_concurrency() by.")
    defaults: tuple[ThreadDefault, ...] = Field(default=(), description="Those that it finds another way.")

    @property
    def options(self) -> Options:
        defaults = (":".join((each.file, each.function, *each.fields)) for each in self.defaults)
        return {"VARIANTKIT_CPUS_PER_THREAD": self.cpus_per_thread, "VARIANTKIT_THREAD_DEFAULTS": ";".join(defaults)}
