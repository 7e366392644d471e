"""`variantkit bump`: moves a recipe's pin to the newest source, and OpenSSL's to its newest package."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import tomlkit

from variantkit.config import BUILT_IN
from variantkit.config.project import Project
from variantkit.config.reader import read_text
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, InputError, VariantkitError, explaining_os_errors
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.recipe.recipe import Recipe
from variantkit.net.downloads import download
from variantkit.net.package_index import find_sdist
from variantkit.plan import Inputs, Planner
from variantkit.release.ci.git_tags import is_step_forward, next_pin, read_refs
from variantkit.reporter import Reporter
from variantkit.sources.git import is_ancestor, remote_refs
from variantkit.sources.sources import unpack_source
from variantkit.system.files import file_digest, rewrite_users_file, scratch_directory

ResultT = TypeVar("ResultT")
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


def _why_not_bumped(recipe: Recipe) -> str | None:
    if recipe.source.hold:
        return f"held: {recipe.source.hold}"
    return None if recipe.source.git or recipe.source.pypi else "only git and pypi sources have a newest version"


def _stale_rebuilds(project: Project, recipe: Recipe) -> list[str]:
    """The entries of `[rebuilds]` that a new source makes unnecessary.

    Vendor parts keep their keys when the source changes, so their entries must stay.
    """
    variants = project.variants
    planners = (Planner.for_any_machine(Inputs(recipe), variants, platform) for platform in variants.platforms)
    parts = [each.part for planner in planners for each in planner.candidates([], GpuChoice())]
    from_source = {part.name for part in parts if part.kind != "runtime"}
    return [name for name in recipe.rebuilds if name.rpartition("/")[2] in from_source]


def _source_update(recipe: Recipe, reporter: Reporter) -> _Update | None:
    if _why_not_bumped(recipe):
        return None
    return _git_update(recipe) if recipe.source.git else _sdist_update(recipe, reporter)


def _rewrite(project: Project, recipe: Recipe, update: _Update | None, *, dry_run: bool) -> str:
    """Returns the recipe's new release. If the source has no new version, the revision is raised."""
    path = project.recipe_path(recipe.name)
    document = tomlkit.parse(read_text(path))
    if update and update.pin:
        table = document.setdefault("source", {})
        table.update(update.pin)
        table.pop("upstream_commit", None)
        for name in _stale_rebuilds(project, recipe):
            document.get("rebuilds", {}).pop(name)
        if not document.get("rebuilds"):
            document.pop("rebuilds", None)
    if update and update.version:
        document.update(version=update.version, revision=1)
    else:
        document.update(revision=recipe.revision + 1)
    if not dry_run:
        rewrite_users_file(path, tomlkit.dumps(document))
    return f"{document.get('version', recipe.version)}-{document['revision']}"


def _move_tls(project: Project, reporter: Reporter, *, dry_run: bool) -> str | None:
    """Moves the OpenSSL pins, and returns what changed. A project with no pins of its own uses variantkit's."""
    from variantkit.toolchains.conda import published_files  # noqa: PLC0415 - rattler is slow to import

    tls, path = project.variants.tls, (project.directory or BUILT_IN) / "variants.toml"
    if tls.hold or not path.exists():
        return None
    document = tomlkit.parse(read_text(path))
    versions = set()
    for platform, table in document.get("tls", {}).get("packages", {}).items():
        if pin := tls.packages[platform].newer_among(published_files("openssl", platform, reporter)):
            table.update(pin.model_dump())
            versions.add(pin.version)
    if versions and not dry_run:
        rewrite_users_file(path, tomlkit.dumps(document))
    return f"OpenSSL {' and '.join(sorted(versions))}" if versions else None


def _attempt(step: Callable[[], ResultT], failures: list[str]) -> ResultT | None:
    try:
        with explaining_os_errors():
            return step()
    except VariantkitError as error:
        failures.append(f"failed: {error.message} {error.hint}".strip())
        return None


def bump_recipes(project: Project, engines: Sequence[str], reporter: Reporter, *, dry_run: bool) -> list[Bump]:
    """Bumps the named recipes, or else the project's own, or else all. One that fails does not stop the others."""
    directory = project.directory
    own = [name for name in project.engines() if directory and project.recipe_path(name).is_relative_to(directory)]
    names = list(dict.fromkeys(map(project.engine_named, engines or own or project.engines())))
    for recipe in map(project.recipe, names):
        if not (dry_run or recipe.name in own or _why_not_bumped(recipe)):
            message = f"The recipe for {recipe.name} is a built-in one."
            raise InputError(message, "Run this in a checkout, with --project .")
    tls_users = [name for name in dict.fromkeys([*own, *(names if dry_run else ())]) if project.recipe(name).tls_option]
    tls_failures: list[str] = []
    tls = None
    if set(tls_users) & set(names):
        tls = _attempt(partial(_move_tls, project, reporter, dry_run=dry_run), tls_failures)

    def bump(recipe: Recipe) -> Bump:
        has_tls = recipe.name in tls_users
        failures = list(tls_failures) if has_tls else []
        update = _attempt(partial(_source_update, recipe, reporter), failures) if recipe.name in names else None
        moves = [*([f"source {update.label}"] if update else []), *([tls] if tls and has_tls else [])]
        release = _attempt(partial(_rewrite, project, recipe, update, dry_run=dry_run), failures) if moves else None
        done = [", ".join([*moves, f"release {release}"])] if release else []
        summary = "; ".join([*done, *failures]) or _why_not_bumped(recipe) or "up to date"
        return Bump(recipe.name, changed=bool(release), summary=summary, failed=bool(failures))

    # A new OpenSSL changes the core of every engine that has it, so each of those needs a new release, named or not.
    return [bump(project.recipe(name)) for name in dict.fromkeys([*names, *(tls_users if tls else ())])]
