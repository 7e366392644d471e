"""A recipe's optional tables: compile hints, edits, the library, threads, servers and the web page."""

import json
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from variantkit.model.base import Name, Options, RelativePath, StrictModel, Variable

HINTS_OPTION = "VARIANTKIT_COMPILE_HINTS"
PLAIN_BUILD: Options = {"VARIANTKIT_PLAIN": True}
"""Compiles every file as the engine would, without the recipe's hints or variantkit's own."""

_FilePattern = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_*][A-Za-z0-9_*./+-]*$")]
_Definition = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*(=[A-Za-z0-9_]+)?$")]


class CompileHint(StrictModel):
    """A file follows the first hint that names it."""

    files: tuple[_FilePattern, ...] = Field(min_length=1, description="C or C++ files of the source; * is any name.")
    optimize: Literal["0", "g", "1", "s", "2", "3"] | None = Field(default=None, description="As in -O.")
    together: int = Field(default=1, ge=1, description="How many files one translation unit may hold.")
    defines: tuple[_Definition, ...] = Field(default=(), description="Macros, as NAME or NAME=VALUE.")

    @property
    def flags(self) -> list[str]:
        level = [f"-O{self.optimize}"] if self.optimize else []
        return [*level, *(f"-D{definition}" for definition in self.defines)]


def hint_options(hints: Sequence[CompileHint]) -> Options:
    """As compile_hints.cmake reads them."""
    entries = (f"{','.join(hint.files)}:{hint.together}:{','.join(hint.flags)}" for hint in hints)
    return {HINTS_OPTION: ";".join(entries)} if hints else {}


# These travel in CMake lists, where other characters have a meaning.
SourcePath = Annotated[RelativePath, Field(pattern=r"^[A-Za-z0-9_+./-]+$")]
SourcePattern = Annotated[RelativePath, Field(pattern=r"^[A-Za-z0-9_+./*-]+$")]
Definition = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*(=[A-Za-z0-9_.+-]+)?$")]


class Edit(StrictModel):
    """It is made in a copy, for the core alone. If the file lacks any of the texts, all of it is left out."""

    what: str = Field(pattern=r"^[\w ,'-]+$", description="What a build without it lacks, for the warning.")
    file: SourcePath = Field(description="A C++ file of the source.")
    replace: dict[Annotated[str, Field(min_length=1)], str] = Field(
        min_length=1, description="Texts of the file, and what takes their place wherever they are."
    )


def edit_options(edits: Sequence[Edit]) -> Options:
    return {"VARIANTKIT_EDITS": json.dumps([edit.model_dump() for edit in edits])} if edits else {}


class Function(StrictModel):
    file: SourcePath = Field(description="The C++ file that defines it.")
    function: Variable


class Library(StrictModel):
    targets: tuple[Name, ...] = Field(
        min_length=1, description="CMake targets, each of which makes libTARGET. The first names the CMake package."
    )
    switch: Variable | None = Field(default=None, description="The CMake option that turns them on, if they need one.")
    headers: tuple[SourcePattern, ...] = Field(min_length=1, description="In the source; ggml's are added.")
    definitions: tuple[Definition, ...] = Field(default=(), description="Macros that its users must define too.")
    guards: tuple[Function, ...] = Field(
        default=(), description="Functions that abort if no backend is loaded. They return null instead."
    )

    @property
    def options(self) -> Options:
        switches: Options = {self.switch: True} if self.switch else {}
        return switches | {
            "VARIANTKIT_LIBRARIES": ";".join(self.targets),
            "VARIANTKIT_HEADERS": ";".join(self.headers),
            "VARIANTKIT_DEFINITIONS": ";".join(self.definitions),
            "VARIANTKIT_GUARDS": ";".join(f"{each.file}:{each.function}" for each in self.guards),
        }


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


CHECK_OPTION = "VARIANTKIT_CHECK_ORIGINS"
CHECKED_SERVERS = "lib/variantkit-servers.txt"
"""In a core whose servers all check origins. It lists them."""
OWN_ORIGIN_SETTINGS = {"llama-server": ("LLAMA_ARG_CORS_ORIGINS", "localhost")}
"""For a core without that check: each program's own variable, and the value that refuses other sites."""


class ServerHook(StrictModel):
    file: SourcePath = Field(description="A C++ file of the source.")
    option: Variable | None = Field(default=None, description="The CMake option without which it is not compiled.")
    before: str = Field(min_length=1, description="Text that the file holds exactly once.")
    statement: str = Field(description="The C++ that goes before it.")
    concerns: str | None = Field(
        default=None, min_length=1, description="A word of the feature's code. A revision without it needs no hook."
    )
    optional: bool = Field(default=False, description="Whether another revision is safe without it.")


class Server(StrictModel):
    library: Literal["cpp-httplib"] = Field(description="What it serves HTTP with. The check of origins goes there.")
    hooks: tuple[ServerHook, ...] = ()

    @property
    def options(self) -> Options:
        hooks = [hook.model_dump(exclude={"concerns", "optional"}) for hook in self.hooks]
        return {"VARIANTKIT_SERVER_HOOKS": json.dumps(hooks)}


PAGE = "page"
"""The part's name, and its kind."""
ANY_PLATFORM = "any"
PAGE_TOOLCHAIN = "node"
PAGE_FOLDER = "share/page"


class Page(StrictModel):
    directory: RelativePath = Field(description="In the source; it has package.json and package-lock.json.")
    node: Name = Field(description="The version of Node.js, from conda-forge.")
    output_variable: Variable = Field(description="Tells `npm run build` where to write.")
    launch_variable: Variable = Field(description="Tells the engine where the page is.")
    licenses: tuple[RelativePath, ...] = Field(min_length=1, description="In the source.")
    patch: RelativePath | None = Field(
        default=None, description="The one of `patches` that makes the engine serve it. Neither goes without the other."
    )
