"""The recipes, variants and toolchains in force: the built-in ones, and a project's on top."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from variantkit.config import BUILT_IN
from variantkit.config.extending import extended_recipe, merged, without_options
from variantkit.config.reader import Location, faults_in, parse, read_text, read_toml, validate
from variantkit.config.settings import read_public_key
from variantkit.errors import InputError
from variantkit.model.base import suggest
from variantkit.model.policy.toolchain import HOST_TOOLCHAIN, ToolchainDefinition
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.recipe import Recipe, RecipeChanges


def _fields_of(path: Path) -> dict[str, Any]:
    return parse(read_text(path), path, "TOML")


def is_project(directory: Path) -> bool:
    return any((directory / name).exists() for name in ("recipes", "variants.toml"))


@dataclass(frozen=True)
class Project:
    variants: Variants
    directory: Path | None = None
    changes: Mapping[str, RecipeChanges] = field(default_factory=dict)
    """By engine."""

    @classmethod
    def load(cls, directory: Path | None = None) -> "Project":
        if directory and not is_project(directory):
            raise InputError(f"{directory} has neither recipes/ nor variants.toml.", "Check --project.")
        fields: dict[str, Any] = {}
        for path in (root / "variants.toml" for root in (BUILT_IN, directory) if root):
            if path.exists():
                text = read_text(path)
                own = parse(text, path, "TOML")
                if isinstance(key := own.get("public_key"), str):
                    own["public_key"] = read_public_key(key, path.resolve().parent)
                elif "registry" in own:
                    # A key belongs to the registry in the same file, so it is dropped when a project names another.
                    fields.pop("public_key", None)
                fields = merged(fields, own)
                variants = validate(fields, Variants, path, text)
        return cls(variants, directory.resolve() if directory else None)

    def changing(self, engine: str, changes: RecipeChanges | None) -> "Project":
        return replace(self, changes={**self.changes, engine: changes}) if changes else self

    def variants_faults(self, faults: Mapping[Location, str]) -> InputError:
        """An error for faults in variants.toml that show only together with the recipes and a toolchain."""
        paths = (root / "variants.toml" for root in (self.directory, BUILT_IN) if root)
        path = next(filter(Path.exists, paths))
        return faults_in(path, read_text(path), faults)

    def recipe_faults(self, engine: str, faults: Mapping[Location, str]) -> InputError:
        path = self.recipe_path(engine)
        return faults_in(path, read_text(path), faults)

    def _files(self, folder: str) -> dict[str, Path]:
        roots = [root / folder for root in (BUILT_IN, self.directory) if root]
        return {path.stem: path for root in roots for path in sorted(root.glob("[!.]*.toml"))}

    def engines(self) -> list[str]:
        return list(self._files("recipes"))

    def engine_named(self, text: str) -> str:
        """Resolves an alias. A name with no recipe is returned as it is, because a registry may have that engine."""
        word = text.strip().lower()
        if word in self.engines():
            return word
        return next((name for name in self.engines() if word in self.recipe(name).aliases), word)

    def engine_and_version(self, text: str) -> tuple[str, str | None]:
        """Of `ENGINE[@VERSION]`."""
        name, at, version = text.strip().partition("@")
        engine = self.engine_named(name)
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", engine):
            raise InputError(f"'{name}' is not an engine's name.", suggest(name, self.engines()))
        if at and not re.fullmatch(r"v?[0-9][A-Za-z0-9._]{0,39}(-[0-9]{1,9})?", version):
            raise InputError(f"'{version}' is not a version.", f"Write it as in {engine}@1.8.5 or {engine}@1.8.5-1.")
        return engine, version.removeprefix("v") or None

    def recipe_path(self, engine: str) -> Path:
        recipes = self._files("recipes")
        if engine not in recipes:
            hint = f"{suggest(engine, recipes)} For a recipe of your own, pass --project DIR."
            raise InputError(f"There is no recipe for '{engine}'.", hint)
        return recipes[engine]

    def _base_recipe(self, engine: str, own: dict[str, Any]) -> dict[str, Any] | None:
        if "extends" not in own:
            return None
        built_in = Project(self.variants)
        name = built_in.engine_named(str(own["extends"]))
        if name not in built_in.engines():
            fault = f"not a built-in recipe. {suggest(name, built_in.engines())}"
            raise self.recipe_faults(engine, {("extends",): fault})
        return _fields_of(built_in.recipe_path(name))

    def recipe_file(self, engine: str, name: str) -> Path:
        """Looks beside the recipe, and then among the built-in files, which a copy or an extension may use."""
        places = (self.recipe_path(engine).resolve().parent / name, (BUILT_IN / "recipes").resolve() / name)
        return next(filter(Path.exists, places), places[0])

    def recipe(self, engine: str) -> Recipe:
        """Resolved: with what it extends, and with the command line's changes."""
        recipe = self._written_recipe(engine)
        if (changes := self.changes.get(engine)) is None:
            return recipe
        options = {"options": recipe.options | changes.options}
        part_options = {"part_options": without_options(recipe.part_options, changes.options)}
        if changes.source:
            recipe = recipe.with_source(changes.source)
        return recipe.model_copy(update={"version": changes.version or recipe.version} | options | part_options)

    def _written_recipe(self, engine: str) -> Recipe:
        path = self.recipe_path(engine)
        text = read_text(path)
        fields = parse(text, path, "TOML")
        if base := self._base_recipe(engine, fields):
            fields = extended_recipe(base, fields, engine)
        recipe = validate(fields, Recipe, path, text)
        faults: dict[Location, str] = {}
        if recipe.name != engine:
            faults["name",] = f"must be '{engine}', as the file is named"
        runtimes = tuple(self.variants.runtime_named(name) or name for name in recipe.runtimes)
        for place, name in enumerate(runtimes):
            if name not in self.variants.runtimes:
                faults["runtimes", place] = f"unknown runtime '{name}'. {suggest(name, self.variants.runtimes)}"
        kinds = ["core", "cpu", *runtimes]
        options = {self.variants.runtime_named(kind) or kind: values for kind, values in recipe.part_options.items()}
        for kind in options.keys() - kinds:
            faults["part_options", kind] = f"not core, cpu or one of the recipe's runtimes. {suggest(kind, kinds)}"
        if faults:
            raise self.recipe_faults(engine, faults)
        if recipe.page and recipe.page.patch not in (None, *recipe.patches):
            recipe = recipe.without_page()
        return recipe.model_copy(update={"runtimes": runtimes, "part_options": options})

    def toolchain(self, name: str) -> ToolchainDefinition | None:
        """None stands for whatever compilers this machine has."""
        if name == HOST_TOOLCHAIN:
            return None
        definitions = self._files("build/toolchains")
        if name not in definitions:
            raise InputError(f"There is no toolchain '{name}'.", suggest(name, [HOST_TOOLCHAIN, *definitions]))
        return read_toml(definitions[name], ToolchainDefinition)
