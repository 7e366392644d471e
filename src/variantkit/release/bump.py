"""`variantkit bump`: moves a recipe's pin to the newest source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from variantkit.builder.downloads import download, find_sdist
from variantkit.builder.git import is_ancestor, remote_refs
from variantkit.builder.sources import unpack_source
from variantkit.config.project import Project
from variantkit.config.reader import read_text
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, InputError, VariantkitError, explaining_os_errors
from variantkit.events import Reporter
from variantkit.files import file_digest, rewrite_users_file, scratch_directory
from variantkit.model.recipe import Recipe
from variantkit.model.request import GpuChoice
from variantkit.plan import Inputs, Planner
from variantkit.release.git_tags import is_step_forward, next_pin, read_refs

_PROJECT_VERSION = re.compile(r"(?i)project\([^)]*VERSION\s+([0-9][0-9.]*)")
_VERSION_PIECES = re.compile(r"set\(\w+_VERSION_(?:MAJOR|MINOR|PATCH)\s+([0-9]+)\)")


@dataclass(frozen=True)
class Bump:
    engine: str
    changed: bool
    summary: str
    failed: bool = False


@dataclass(frozen=True)
class _Update:
    label: str
    pin: dict[str, str]
    """The source's keys that change."""
    version: str | None
    """The recipe's new version. None raises its revision."""


def _declared_version(tree: Path) -> str | None:
    text = (tree / "CMakeLists.txt").read_text(errors="replace")
    found = _PROJECT_VERSION.search(text)
    return found[1] if found else ".".join(_VERSION_PIECES.findall(text)[:3]) or None


def _git_update(recipe: Recipe) -> _Update | None:
    url, commit = recipe.source.git or "", recipe.source.commit or ""
    head, tags = read_refs(remote_refs(url))
    if not head and not tags:
        raise BuildError(f"{url} has no default branch and no version tag.", "Check the URL.")
    move = next_pin(commit, recipe.version, head, tags)
    if move is None or (move.may_be_behind and is_ancestor(url, move.commit, commit)):
        return None
    return _Update(move.tag or move.commit, {} if move.commit == commit else {"commit": move.commit}, move.version)


def _sdist_update(recipe: Recipe, reporter: Reporter) -> _Update | None:
    source = recipe.source
    version, url = find_sdist(source.pypi or "", None)
    if not is_step_forward(source.version or "0", version):
        return None
    with scratch_directory(cache_directory() / "tmp") as scratch:
        download(url, scratch / "archive", reporter)
        (scratch / "tree").mkdir()
        tree = unpack_source(scratch / "archive", scratch / "tree") / (source.subdirectory or "")
        if not (tree / "CMakeLists.txt").is_file():
            raise BuildError(f"{source.pypi} {version} no longer has the engine's tree.", "Update the recipe by hand.")
        pin = {"version": version, "sha256": file_digest(scratch / "archive").removeprefix("sha256:")}
        declared = _declared_version(tree)
    return _Update(version, pin, declared if declared and is_step_forward(recipe.version, declared) else None)


def _why_fixed(recipe: Recipe) -> str | None:
    if recipe.source.hold:
        return f"held: {recipe.source.hold}"
    return None if recipe.source.git or recipe.source.pypi else "only git and pypi sources have a newest version"


def _stale_rebuilds(project: Project, recipe: Recipe) -> list[str]:
    """A new source gives a new key to every part but the vendors', whose entries must stay to keep a bad one out."""
    variants = project.variants
    planners = (Planner.for_any_machine(Inputs(recipe), variants, platform) for platform in variants.platforms)
    parts = [each.part for planner in planners for each in planner.candidates([], GpuChoice())]
    from_source = {part.name for part in parts if part.kind != "runtime"}
    return [name for name in recipe.rebuilds if name.rpartition("/")[2] in from_source]


def _bump(project: Project, recipe: Recipe, reporter: Reporter, *, dry_run: bool) -> Bump:
    if reason := _why_fixed(recipe):
        return Bump(recipe.name, changed=False, summary=reason)
    update = _git_update(recipe) if recipe.source.git else _sdist_update(recipe, reporter)
    if update is None:
        return Bump(recipe.name, changed=False, summary="up to date")
    path = project.recipe_path(recipe.name)
    document = tomlkit.parse(read_text(path))
    if update.pin:
        table = document.setdefault("source", {})
        table.update(update.pin)
        table.pop("upstream_commit", None)
        for name in _stale_rebuilds(project, recipe):
            document.get("rebuilds", {}).pop(name)
        if not document.get("rebuilds"):
            document.pop("rebuilds", None)
    if update.version:
        document.update(version=update.version, revision=1)
    else:
        document.update(revision=recipe.revision + 1)
    if not dry_run:
        rewrite_users_file(path, tomlkit.dumps(document))
    release = f"{document['version']}-{document['revision']}"
    return Bump(recipe.name, changed=True, summary=f"source {update.label}, release {release}")


def bump_recipes(project: Project, engines: Sequence[str], reporter: Reporter, *, dry_run: bool) -> list[Bump]:
    """Those named, or else the project's own, or else all. A source that fails is reported, and the rest go on."""
    directory = project.directory
    own = [name for name in project.engines() if directory and project.recipe_path(name).is_relative_to(directory)]
    names = dict.fromkeys(map(project.engine_named, engines or own or project.engines()))
    recipes = [project.recipe(name) for name in names]
    for recipe in recipes:
        if not (dry_run or recipe.name in own or _why_fixed(recipe)):
            message = f"The recipe for {recipe.name} is a built-in one."
            raise InputError(message, "Run this in a checkout, with --project .")
    bumps = []
    for recipe in recipes:
        try:
            with explaining_os_errors():
                bumps.append(_bump(project, recipe, reporter, dry_run=dry_run))
        except VariantkitError as error:
            summary = f"failed: {error.message} {error.hint}".strip()
            bumps.append(Bump(recipe.name, changed=False, summary=summary, failed=True))
    return bumps
