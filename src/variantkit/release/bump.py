"""`variantkit bump`: moves a recipe's pin to the newest source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from variantkit.builder.downloads import download, find_sdist
from variantkit.builder.sources import git_environment, unpack_source
from variantkit.config.project import Project
from variantkit.config.reader import read_text
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, InputError
from variantkit.events import Reporter
from variantkit.files import file_digest, rewrite_users_file, scratch_directory
from variantkit.model.recipe import Recipe
from variantkit.model.versions import is_prerelease, version_order
from variantkit.processes import run

_PROJECT_VERSION = re.compile(r"(?i)project\([^)]*VERSION\s+([0-9][0-9.]*)")
_VERSION_PIECES = re.compile(r"set\(\w+_VERSION_(?:MAJOR|MINOR|PATCH)\s+([0-9]+)\)")


@dataclass(frozen=True)
class Bump:
    engine: str
    changed: bool
    summary: str


def is_step_forward(pinned: str, offered: str) -> bool:
    """Only a pin that is on a pre-release moves to another one."""
    return version_order(pinned) < version_order(offered) and (is_prerelease(pinned) or not is_prerelease(offered))


def _declared_version(tree: Path) -> str | None:
    text = (tree / "CMakeLists.txt").read_text(errors="replace")
    found = _PROJECT_VERSION.search(text)
    return found[1] if found else ".".join(_VERSION_PIECES.findall(text)[:3]) or None


def _newest_pin(recipe: Recipe, reporter: Reporter) -> tuple[dict[str, str], str | None]:
    """The source's keys that change, and the engine's version there if it states one."""
    source = recipe.source
    if source.git:
        outcome = run(["git", "ls-remote", "--", source.git, "HEAD"], env=git_environment(), timeout=120)
        if not (head := re.match(r"[0-9a-f]{40}", outcome.stdout)):
            raise BuildError(f"git ls-remote for {source.git} {outcome}.", "Check the URL and the network.")
        return {} if head[0] == source.commit else {"commit": head[0]}, None
    version, url = find_sdist(source.pypi or "", None)
    if not is_step_forward(source.version or "0", version):
        return {}, None
    with scratch_directory(cache_directory() / "tmp") as scratch:
        download(url, scratch / "archive", reporter)
        (scratch / "tree").mkdir()
        tree = unpack_source(scratch / "archive", scratch / "tree") / (source.subdirectory or "")
        if not (tree / "CMakeLists.txt").is_file():
            raise BuildError(f"{source.pypi} {version} no longer has the engine's tree.", "Update the recipe by hand.")
        pin = {"version": version, "sha256": file_digest(scratch / "archive").removeprefix("sha256:")}
        return pin, _declared_version(tree)


def bump(project: Project, engine: str, reporter: Reporter, *, dry_run: bool) -> Bump:
    recipe, path = project.recipe(engine), project.recipe_path(engine)
    if recipe.source.hold:
        return Bump(engine, changed=False, summary=f"held: {recipe.source.hold}")
    if not (recipe.source.git or recipe.source.pypi):
        return Bump(engine, changed=False, summary="only git and pypi sources have a newest version")
    if not dry_run and not (project.directory and path.is_relative_to(project.directory)):
        raise InputError(f"The recipe for {engine} is a built-in one.", "Run this in a checkout, with --project .")
    pin, version = _newest_pin(recipe, reporter)
    if not pin:
        return Bump(engine, changed=False, summary="up to date")
    document = tomlkit.parse(read_text(path))
    table = document.setdefault("source", {})
    table.update(pin)
    table.pop("upstream_commit", None)
    if version and is_step_forward(recipe.version, version):
        document.update(version=version, revision=1)
    else:
        document.update(revision=recipe.revision + 1)
    if not dry_run:
        rewrite_users_file(path, tomlkit.dumps(document))
    new = pin.get("version") or pin["commit"]
    return Bump(engine, changed=True, summary=f"source {new}, release {document['version']}-{document['revision']}")


def bump_recipes(project: Project, engines: Sequence[str], reporter: Reporter, *, dry_run: bool) -> list[Bump]:
    """Those named, or else the project's own, or else all."""
    directory = project.directory
    own = [name for name in project.engines() if directory and project.recipe_path(name).is_relative_to(directory)]
    names = map(project.engine_named, engines or own or project.engines())
    return [bump(project, name, reporter, dry_run=dry_run) for name in list(names)]
