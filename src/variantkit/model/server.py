"""An engine's HTTP servers, and what a core adds to make them safe."""

import json
from typing import Literal

from pydantic import Field

from variantkit.model.base import Options, StrictModel, Variable
from variantkit.model.library import SourcePath

CHECK_OPTION = "VARIANTKIT_CHECK_ORIGINS"
CHECKED_SERVERS = "lib/variantkit-servers.txt"
"""In a core whose servers all check origins. It lists them."""
OWN_ORIGIN_SETTINGS = {"llama-server": ("LLAMA_ARG_CORS_ORIGINS", "localhost")}
"""For any other core: a program's own variable, and the value that shuts other sites out. Its release names none."""


class ServerHook(StrictModel):
    file: SourcePath = Field(description="A C++ file of the source.")
    option: Variable | None = Field(default=None, description="The CMake option without which it is not compiled.")
    before: str = Field(min_length=1, description="Text that the file holds exactly once.")
    statement: str = Field(description="The C++ that goes before it.")


class Server(StrictModel):
    library: Literal["cpp-httplib"] = Field(description="What it serves HTTP with. The check of origins goes there.")
    hooks: tuple[ServerHook, ...] = ()

    @property
    def options(self) -> Options:
        return {"VARIANTKIT_SERVER_HOOKS": json.dumps([hook.model_dump() for hook in self.hooks])}
