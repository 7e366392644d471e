"""`variantkit bump`: moves a recipe's pin to another of upstream's versions, and OpenSSL's to its newest package."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import tomlkit

from variantkit.config import BUILT_IN
from variantkit.config.project import Project
from variantkit.config.reader import read_text
from variantkit.errors import InputError, VariantkitError, explaining_os_errors
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.recipe.recipe import Recipe
from variantkit.plan import Inputs, Planner
from variantkit.release.ci.next_source import NextSource, Update
from variantkit.reporter import Reporter
from variantkit.system.files import rewrite_users_file

ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class Bump:
    engine: str
    changed: bool
    summary: str
    failed: bool = False


def _why_not_bumped(recipe: Recipe) -> str | None:
    if recipe.source.hold:
        return f"held: {recipe.source.hold}"
    if recipe.source.url and not recipe.upstream:
        return "the recipe has no `upstream` to ask"
    return "a directory has no versions" if recipe.source.path else None


def _stale_rebuilds(project: Project, recipe: Recipe) -> list[str]:
    """The entries of `[rebuilds]` that a new source makes unnecessary.

    Vendor parts keep their keys when the source changes, so their entries must stay.
    """
    variants = project.variants
    planners = (Planner.for_any_machine(Inputs(recipe), variants, platform) for platform in variants.platforms)
    parts = [each.part for planner in planners for each in planner.candidates([], GpuChoice())]
    from_source = {part.name for part in parts if part.kind != "runtime"}
    return [name for name in recipe.rebuilds if name.rpartition("/")[2] in from_source]


def _rewrite(project: Project, recipe: Recipe, update: Update | None, *, dry_run: bool) -> str:
    """Returns the recipe's new release. If the source has no new version, the revision is raised."""
    path = project.recipe_path(recipe.name)
    document = tomlkit.parse(read_text(path))
    if update and update.pin:
        table = document.setdefault("source", {})
        for key in list(table) if "git" in update.pin else ["upstream_commit"]:
            table.pop(key, None)
        table.update(update.pin)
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


def _source_update(source: NextSource, target: str | None, failures: list[str]) -> Update | None:
    if _why_not_bumped(source.recipe):
        return None
    if target:
        return _attempt(partial(source.named, target), failures)
    from_upstream = _attempt(source.newest, failures) if source.repository else None
    return from_upstream or _attempt(source.in_package, failures)


def _unchanged(source: NextSource, target: str | None) -> str:
    """It names who was asked, because a fork or a package may lag behind upstream."""
    pin = source.recipe.source
    usual = f"already at {target}" if target else f"up to date with {source.repository or pin.pypi or pin.npm}"
    return _why_not_bumped(source.recipe) or usual


def _targets(project: Project, engines: Sequence[str]) -> dict[str, str | None]:
    """What follows each `ENGINE@`, by engine."""
    targets: dict[str, str | None] = {}
    for name, at, target in (each.strip().partition("@") for each in engines):
        if at and not target:
            raise InputError(f"No version follows {name}@.", "Leave the @ out, to take the newest.")
        if targets.setdefault(project.engine_named(name), target or None) != (target or None):
            raise InputError(f"{name} is named with two versions.", "Name it once.")
    return targets


def bump_recipes(project: Project, engines: Sequence[str], reporter: Reporter, *, dry_run: bool) -> list[Bump]:
    """Bumps each `ENGINE[@VERSION]`, or else the project's own, or else all. One that fails does not stop the rest."""
    directory = project.directory
    own = [name for name in project.engines() if directory and project.recipe_path(name).is_relative_to(directory)]
    names = _targets(project, engines or own or project.engines())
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
        source, target = NextSource(project, recipe, reporter, dry_run), names.get(recipe.name)
        update = _source_update(source, target, failures) if recipe.name in names else None
        moves = [*([f"source {update.label}"] if update else []), *([tls] if tls and has_tls else [])]
        release = _attempt(partial(_rewrite, project, recipe, update, dry_run=dry_run), failures) if moves else None
        done = [", ".join([*moves, f"release {release}"])] if release else []
        summary = "; ".join([*done, *failures]) or _unchanged(source, target)
        return Bump(recipe.name, changed=bool(release), summary=summary, failed=bool(failures))

    # A new OpenSSL changes the core of every engine that has it, so each of those needs a new release, named or not.
    return [bump(project.recipe(name)) for name in dict.fromkeys([*names, *(tls_users if tls else ())])]
