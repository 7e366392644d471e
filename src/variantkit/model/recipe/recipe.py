"""A recipe: where an engine's source is, and how to build and try it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, PrivateAttr, StringConstraints, model_validator

from variantkit.model.base import (
    EngineName,
    EngineVersion,
    Format,
    Lowercase,
    Name,
    Options,
    Pattern,
    RelativePath,
    Stored,
    StrictModel,
    Variable,
    as_cmake,
    suggest,
)
from variantkit.model.recipe.localai import LocalAI
from variantkit.model.recipe.models import NamedModel
from variantkit.model.recipe.releases import Releases
from variantkit.model.recipe.run import Run
from variantkit.model.recipe.tables import CompileHint, Edit, Library, Page, Server, Threads

SAMPLES = "lib/samples"
PLACEHOLDERS = ("model", "model2", "audio", "output")
PLACEHOLDER = re.compile(r"\{(\w+)\}")
_COMMIT = re.compile(r"[0-9a-fA-F]{7,64}")
Line = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
NpmName = Annotated[str, StringConstraints(pattern=r"^(@[a-z0-9][a-z0-9._-]*/)?[a-z0-9][a-z0-9._-]*$")]
SOURCE_PINS = {
    "git": ("commit",),
    "url": ("sha256",),
    "pypi": ("version", "sha256"),
    "npm": ("version", "sha256"),
    "path": (),
}
"""Each kind of source, with the keys that pin it."""


def _placeholders_among(known: tuple[str, ...]) -> AfterValidator:
    def check(argument: str) -> str:
        for name in PLACEHOLDER.findall(argument):
            if name not in known:
                raise ValueError(f"'{{{name}}}' is not a placeholder. {suggest(name, known)}")
        return argument

    return AfterValidator(check)


class Source(StrictModel):
    """Exactly one of git, url, pypi, npm and path."""

    git: Line | None = None
    commit: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$"), Lowercase] | None = None
    submodules: bool = False
    url: Line | None = None
    pypi: Name | None = Field(default=None, description="The name of a source distribution.")
    npm: NpmName | None = Field(default=None, description="The name of an npm package.")
    version: Name | None = None
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$"), Lowercase] | None = None
    path: Line | None = Field(default=None, description="A directory, relative to the recipe.")
    subdirectory: RelativePath | None = None
    upstream_commit: str | None = Field(default=None, description="For the record, when the source is a repackaging.")
    hold: str | None = Field(default=None, description="Why `variantkit bump` must leave this pin alone.")

    @model_validator(mode="after")
    def _pinned(self) -> Self:
        kinds = [kind for kind in SOURCE_PINS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError("give exactly one of git, url, pypi, npm and path")
        if missing := [pin for pin in SOURCE_PINS[kinds[0]] if getattr(self, pin) is None]:
            raise ValueError(f"a {kinds[0]} source must be pinned: add {' and '.join(missing)}")
        return self


class Example(StrictModel):
    args: tuple[Line, ...] = Field(description="Arguments for the default program, printed after an install.")
    stdin: Line | None = None
    models: Line = Field(description="Where to get a model.")


class AnswerCheck(StrictModel):
    """A run whose result must agree with the CPU's. If it has the same program, it replaces the short run."""

    kind: Literal["transcript", "perplexity"]
    program: Name
    args: tuple[Annotated[Line, _placeholders_among(("model", "model2", "input"))], ...]
    sample: Name | None = Field(default=None, description="One of `samples`, which {input} then stands for.")
    text: Line | None = Field(default=None, description="Or else, the text of the file that {input} stands for.")
    expected: Line | None = Field(default=None, description="For a transcript: what is said in the sample.")
    result: Pattern | None = Field(default=None, description="For perplexity: its group is the number in the log.")
    tolerance: float = Field(
        gt=0, lt=1, description="The share of the words, or of the perplexity's logarithm, that may differ."
    )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.sample is None) == (self.text is None):
            raise ValueError("give exactly one of sample and text")
        if self.kind == "perplexity" and not (self.result and re.compile(self.result).groups):
            raise ValueError("perplexity needs result, a regular expression with a group for the number")
        return self


class Inference(StrictModel):
    """A short real run, for --model."""

    program: Name
    args: tuple[Annotated[Line, _placeholders_among(PLACEHOLDERS)], ...]
    stdin: Line = ""
    weights: Pattern = Field(description="Matches the log; its group is the buffer that holds the weights.")
    answer: AnswerCheck | None = None

    @property
    def model_count(self) -> int:
        return 2 if any("{model2}" in argument for argument in self.args) else 1


class RecipeChanges(Stored):
    """What a command line changes in a recipe."""

    source: Source | None = None
    version: EngineVersion | None = Field(default=None, description="If the source is one of upstream's tags.")
    revision: str | None = Field(default=None, description="What followed `ENGINE@`, if that named the source.")
    options: Options = Field(default={})

    def described(self) -> list[str]:
        source = self.source
        places = [source.path or source.url or f"{source.git}@{source.commit}"] if source else []
        defines = [f"-D {name}={as_cmake(value)}" for name, value in self.options.items()]
        named_by = f"@{self.revision}, which is" if self.revision else "--source"
        return [*(f"{named_by} {place}" for place in places), *defines]


def _nothing_required_of_an_extension(schema: dict[str, Any]) -> None:
    schema |= {"if": {"required": ["extends"]}, "else": {"required": schema.pop("required")}}


class Recipe(StrictModel):
    model_config = ConfigDict(json_schema_extra=_nothing_required_of_an_extension)

    format: Format
    extends: EngineName | None = Field(default=None, description="A built-in recipe, which this one adds to.")
    name: EngineName
    aliases: tuple[Name, ...] = ()
    description: str = ""
    upstream: str | None = None
    version: EngineVersion
    revision: int = Field(default=1, ge=1, description="Raise it to publish the same version again.")
    programs: tuple[Name, ...] = Field(min_length=1, description="Executables; run.sh starts the first.")
    targets: dict[Name, Name] = Field(default={}, description="The CMake target of a program that has another name.")
    licenses: tuple[RelativePath, ...] = Field(min_length=1)
    runtimes: tuple[Annotated[Name, Lowercase], ...] = ()
    minutes: int = Field(default=2, ge=1, description="Roughly how long the core compiles on two cores.")
    megabytes: int | None = Field(default=None, ge=1, description="Roughly how large its source is to download.")
    source: Source
    patches: tuple[RelativePath, ...] = Field(default=(), description="Relative to the recipe; applied with -p1.")
    optional_patches: tuple[RelativePath, ...] = Field(
        default=(), description="Those of `patches` that another revision may do without."
    )
    options: Options = Field(default={}, description="CMake options for every part.")
    revision_options: Options = Field(default={}, description="More, for any other revision that declares them.")
    part_options: dict[Annotated[Name, Lowercase], Options] = Field(default={}, description="By core, cpu or runtime.")
    tls_option: Variable | None = Field(default=None, description="The option that makes it look for OpenSSL.")
    commit_option: Variable | None = Field(default=None, description="The option that takes upstream's commit.")
    rebuilds: dict[str, Annotated[int, Field(ge=1)]] = Field(
        default={}, description="By PART or PLATFORM/PART. A new number gives that part a new key, so it is built anew."
    )
    example: Example | None = None
    inference: Inference | None = None
    model_flags: tuple[Line, ...] | None = Field(default=None, description="The flag before each of a model's files.")
    models: dict[Name, NamedModel] | None = Field(
        default=None, description="Well-known ones; the first is the example."
    )
    model_flags_by_program: dict[Name, tuple[Line, ...]] | None = Field(
        default=None, description="For programs that differ from `model_flags`. An empty flag passes the file alone."
    )
    samples: dict[Name, RelativePath] | None = Field(
        default=None, description="Files of the source that the example reads, by the word that it has for each."
    )
    run: Run | None = None
    library: Library | None = None
    threads: Threads | None = None
    server: Server | None = None
    compile: tuple[CompileHint, ...] | None = Field(default=None, description="Ways to compile the core sooner.")
    edits: tuple[Edit, ...] | None = Field(default=None, description="Small changes that the core can do without.")
    page: Page | None = None
    localai: LocalAI | None = None
    releases: Releases | None = Field(default=None, description="The binaries that `--from upstream` installs.")
    _is_for_other_source: bool = PrivateAttr(default=False)

    @property
    def is_for_other_source(self) -> bool:
        """Whether a command replaced the source that it was written for. What does not suit is then left out."""
        return self._is_for_other_source

    def with_source(self, source: Source) -> "Recipe":
        changed = self.model_copy(update={"source": source, "revision": 1})
        changed._is_for_other_source = True  # noqa: SLF001 - of this class
        return changed

    def without_page(self) -> "Recipe":
        patches = tuple(name for name in self.patches if not (self.page and name == self.page.patch))
        return self.model_copy(update={"page": None, "patches": patches})

    def target_of(self, program: str) -> str:
        return self.targets.get(program, program)

    @property
    def commit_options(self) -> Options:
        """An engine cannot find its commit for itself: its tree is copied without git's files."""
        commit = self.source.upstream_commit or self.source.commit or ""
        return {self.commit_option: commit} if self.commit_option and _COMMIT.fullmatch(commit) else {}

    @model_validator(mode="after")
    def _runs_own_program(self) -> Self:
        if self.inference and self.inference.program not in self.programs:
            raise ValueError(f"inference.program '{self.inference.program}' is not one of programs")
        if self.run and self.run.model and self.run.model not in (self.models or ()):
            raise ValueError(f"run.model '{self.run.model}' is not one of models")
        if self.localai and self.localai.worker and not self.library:
            raise ValueError("localai.worker is built over the engine's library, so it needs [library]")
        if self.localai and not self.localai.worker and self.localai.program not in self.programs:
            raise ValueError(f"localai.program '{self.localai.program}' is not one of programs")
        return self
