"""What `ENGINE@REVISION`, --source and -D mean, pinned so that a repair builds the same."""

import re
from collections.abc import Sequence
from pathlib import Path

from variantkit.config.project import Project
from variantkit.errors import InputError, recordable
from variantkit.model.base import Options
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.recipe import Recipe, RecipeChanges, Source
from variantkit.model.release.versions import STABLE, channel_named, is_channel, tags_for, version_of_tag
from variantkit.sources.git import commits_starting, first_ref, is_local

_COMMIT = re.compile(r"[0-9a-fA-F]{40}")
_SHORT_COMMIT = re.compile(r"[0-9a-fA-F]{7,40}")
_REF = re.compile(r"\w[\w.+/-]{0,199}")
_BUILD_TAG = re.compile(r"b[0-9]+")
_VERSION = re.compile(r"[0-9][A-Za-z0-9._]{0,39}")
_RELEASE_OF_COMMIT = re.compile(r".+\.g([0-9a-f]{7})(-1)?")
_TAGS = "refs/tags/"
_DEFINITION = re.compile(r"(?P<name>[A-Za-z_][A-Za-z0-9_]{0,99})(:[A-Z]+)?=(?P<value>[^\x00\n]*)")
_SOURCE_FORMS = "Give a directory, a tag, a branch or a commit, GIT_URL@ one of those, or ARCHIVE_URL#sha256=HEX."
_SWITCH_VALUES = {"ON": True, "OFF": False}


def _find(url: str, name: str, refs: Sequence[str], *, is_offline: bool) -> tuple[str, str] | None:
    """The ref that `name` means, which is empty for a commit, and its commit."""
    if _COMMIT.fullmatch(name):
        return "", name.lower()
    if is_offline and not is_local(url):
        message = f"--offline fetches nothing, and only {url} knows which commit '{name}' is."
        raise InputError(message, "Give the full commit hash of a source that is in the cache, or a directory.")
    if (found := first_ref(url, refs)) or not _SHORT_COMMIT.fullmatch(name):
        return found
    commits = commits_starting(url, name)
    if len(commits) > 1:
        raise InputError(f"{len(commits)} commits of {url} begin with {name}.", "Give more of the hash.")
    return ("", commits[0]) if commits else None


def _git_changes(recipe: Recipe, url: str, ref: str, commit: str) -> RecipeChanges:
    """Only upstream's own tags are versions of the engine. A fork may tag anything as v1.9.1."""
    is_upstream = url.removesuffix(".git") == (recipe.upstream or recipe.source.git or "").removesuffix(".git")
    # A dash separates a version from its revision, so v1.2-rc1 is 1.2.rc1.
    version = version_of_tag(ref.removeprefix(_TAGS)).replace("-", ".")
    subdirectory = recipe.source.subdirectory if url == recipe.source.git else None
    return RecipeChanges(
        source=Source(git=url, commit=commit, submodules=True, subdirectory=subdirectory),
        version=version if is_upstream and _VERSION.fullmatch(version) else None,
    )


def other_source(recipe: Recipe, text: str, *, is_offline: bool = False) -> RecipeChanges:
    """What `--source TEXT` changes."""
    repository, _, name = recordable(text).rpartition("@")
    if text and Path(text).is_dir():
        return RecipeChanges(source=Source(path=recordable(str(Path(text).resolve()))))
    if archive := re.fullmatch(r"(.+)#sha256=([0-9a-f]{64})", text):
        return RecipeChanges(source=Source(url=archive[1], sha256=archive[2]))
    url = repository or recipe.source.git or recipe.upstream
    if not url or not _REF.fullmatch(name):
        raise InputError(f"--source {text} is not a pinned source.", _SOURCE_FORMS)
    if Path(url).is_dir():
        url = recordable(str(Path(url).resolve()))
    refs = [f"{_TAGS}{name}", f"refs/heads/{name}", *(["HEAD"] if name == "HEAD" else [])]
    found = _find(url, name, refs, is_offline=is_offline)
    if found is None:
        raise InputError(f"{url} has no tag, branch or commit '{name}'.", _SOURCE_FORMS)
    return _git_changes(recipe, url, *found)


def _is_pinned(recipe: Recipe, name: str) -> bool:
    commit = recipe.source.upstream_commit or recipe.source.commit or ""
    if _SHORT_COMMIT.fullmatch(name) and commit.startswith(name.lower()):
        return True
    is_stable = is_channel(name.lower()) and channel_named(name) == STABLE
    return is_stable or version_of_tag(name) in (recipe.version, f"{recipe.version}-{recipe.revision}")


def other_revision(recipe: Recipe, text: str, *, is_offline: bool = False) -> RecipeChanges:
    """What `ENGINE@TEXT` changes in a build from source. It also takes a release, as `list` shows one."""
    forms = f"Write a version, a tag or a commit, as in {recipe.name}@{recipe.version}."
    if not _REF.fullmatch(text):
        raise InputError(f"'{text}' is not a version.", forms)
    if _is_pinned(recipe, text):
        return RecipeChanges()
    if is_channel(text.lower()) and not (_BUILD_TAG.match(text) or _SHORT_COMMIT.fullmatch(text)):
        message = f"'{text}' is not a version, and a build from source has no channels."
        raise InputError(message, f"For a channel, add --from REF. For a branch or such a tag, write --source {text}.")
    url = recipe.upstream or recipe.source.git
    if url is None:
        message = f"The recipe builds {recipe.name} {recipe.version}, and names no repository that could have {text}."
        raise InputError(message, "Add `upstream` to the recipe, or use --source or --from REF.")
    name = _RELEASE_OF_COMMIT.sub(r"\1", text)
    refs = [f"{_TAGS}{tag}" for each in (name, name.removesuffix("-1")) for tag in tags_for(each)]
    found = _find(url, name, list(dict.fromkeys(refs)), is_offline=is_offline)
    if found is None:
        hint = f"Check the name. A commit needs 7 digits or more, and the recipe's version is {recipe.version}."
        raise InputError(f"{url} has no version, tag or commit '{text}'.", hint)
    return _git_changes(recipe, url, *found).model_copy(update={"revision": text})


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
    project: Project, wanted: str, source: str | None, definitions: Sequence[str], *, is_offline: bool = False
) -> RecipeChanges:
    """`wanted` is `ENGINE[@REVISION]`."""
    name, at, revision = wanted.strip().partition("@")
    options, changes = defined_options(definitions, project.variants), RecipeChanges()
    if at and source is not None:
        raise InputError(f"Both @{revision} and --source name the source to compile.", "Leave one of them out.")
    if at:
        changes = other_revision(project.recipe(project.engine_named(name)), revision, is_offline=is_offline)
    elif source is not None:
        changes = other_source(project.recipe(project.engine_named(name)), source, is_offline=is_offline)
    return changes.model_copy(update={"options": options})
