"""What --source and -D mean, pinned so that a later upgrade builds the same."""

import re
from collections.abc import Sequence
from pathlib import Path

from variantkit.config.project import Project
from variantkit.errors import InputError, recordable
from variantkit.model.base import Options
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.recipe import Recipe, RecipeChanges, Source
from variantkit.sources.git import commit_of, is_local

_COMMIT = re.compile(r"[0-9a-fA-F]{40}")
_REF = re.compile(r"\w[\w.+/-]*")
_DEFINITION = re.compile(r"(?P<name>[A-Za-z_][A-Za-z0-9_]{0,99})(:[A-Z]+)?=(?P<value>[^\x00\n]*)")
_SOURCE_FORMS = (
    "Give a directory, a tag, a branch or a full commit hash, GIT_URL@ one of those, or ARCHIVE_URL#sha256=HEX."
)
_SWITCH_VALUES = {"ON": True, "OFF": False}


def other_source(recipe: Recipe, text: str, *, is_offline: bool = False) -> Source:
    repository, _, revision = recordable(text).rpartition("@")
    if text and Path(text).is_dir():
        return Source(path=recordable(str(Path(text).resolve())))
    if found := re.fullmatch(r"(.+)#sha256=([0-9a-f]{64})", text):
        return Source(url=found[1], sha256=found[2])
    url = repository or recipe.source.git or recipe.upstream
    if not url or not _REF.fullmatch(revision):
        raise InputError(f"--source {text} is not a pinned source.", _SOURCE_FORMS)
    if Path(url).is_dir():
        url = recordable(str(Path(url).resolve()))
    if is_offline and not is_local(url) and not _COMMIT.fullmatch(revision):
        message = f"--offline fetches nothing, and only {url} knows which commit '{revision}' is."
        raise InputError(message, "Give the full commit hash of a source that is in the cache, or a directory.")
    commit = revision if _COMMIT.fullmatch(revision) else commit_of(url, revision)
    if commit is None:
        raise InputError(f"{url} has no tag or branch '{revision}'.", _SOURCE_FORMS)
    return Source(git=url, commit=commit, submodules=True)


def _reserved(variants: Variants) -> dict[str, str]:
    """The options that decide which part is built, each with what to do instead."""
    reserved = dict.fromkeys(("BUILD_SHARED_LIBS", "GGML_BACKEND_DL", "GGML_CPU"), "Leave it out.")
    reserved |= dict.fromkeys(
        ("GGML_NATIVE", "GGML_CPU_ALL_VARIANTS", *variants.cpu_switches), "Use --cpu, or leave it out."
    )
    for name, runtime in variants.runtimes.items():
        reserved |= dict.fromkeys(filter(None, (runtime.switch, runtime.target_option)), f"Use --gpu {name}.")
    return reserved


def defined_options(definitions: Sequence[str], variants: Variants) -> Options:
    options: Options = {}
    reserved = _reserved(variants)
    for text in definitions:
        found = _DEFINITION.fullmatch(recordable(text))
        if found is None:
            raise InputError(f"-D {text} does not set an option.", "Write -D NAME=VALUE, as for CMake.")
        if found["name"] in reserved:
            raise InputError(f"variantkit sets {found['name']} itself, for each part.", reserved[found["name"]])
        # ON and OFF become booleans, as in a recipe, so that repeating a recipe's option rebuilds nothing.
        options[found["name"]] = _SWITCH_VALUES.get(found["value"], found["value"])
    return options


def recipe_changes(
    project: Project, engine: str, source: str | None, definitions: Sequence[str], *, is_offline: bool = False
) -> RecipeChanges:
    options = defined_options(definitions, project.variants)
    other = None if source is None else other_source(project.recipe(engine), source, is_offline=is_offline)
    return RecipeChanges(source=other, options=options)
