"""Where an install came from, and what its user required of that place."""

from pydantic import Field

from variantkit.model.base import Name, Stored
from variantkit.model.recipe import RecipeChanges
from variantkit.model.settings import Trust
from variantkit.model.toolchain import HOST_TOOLCHAIN

_REQUIREMENTS = ("is_default", "trust", "configured_trust", "lock", "rolled_back")


class Origin(Stored):
    """All that `upgrade`, or a second `install`, needs to ask again."""

    reference: str = "source"
    is_default: bool | None = Field(default=None, description="No command named it, so a new default takes its place.")
    project: str | None = None
    toolchain: Name = HOST_TOOLCHAIN
    changes: RecipeChanges | None = Field(default=None, description="Of a build from source: --source and -D.")
    without_page: bool | None = None
    channel: Name | None = Field(default=None, description="The one that it follows, if not the stable one.")
    trust: Trust | None = Field(default=None, description="Given on the command line, so no config file remembers it.")
    configured_trust: Trust | None = Field(
        default=None, description="From the config or the project. It holds for a command that finds neither."
    )
    lock: str | None = Field(default=None, description="The lock file that pins it.")
    rolled_back: tuple[str, ...] | None = Field(default=None, description="Releases and builds that `upgrade` skips.")

    def with_requirements_of(self, other: "Origin") -> "Origin":
        return self.model_copy(update={field: getattr(other, field) for field in _REQUIREMENTS})
