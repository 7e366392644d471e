"""`variantkit recipe`."""

from variantkit.cli import options
from variantkit.cli.output import show, show_json


def command(
    engine: options.Engine,
    engine_source: options.EngineSource = None,
    defines: options.Defines = None,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Print the recipe that an engine is built from.

    The recipe that it extends, --source and -D are applied first.
    """
    import tomlkit

    from variantkit.config.project import Project
    from variantkit.sources.overrides import recipe_changes

    loaded = Project.load(project)
    name = loaded.engine_named(engine)
    resolved = loaded.changing(name, recipe_changes(loaded, name, engine_source, defines or [])).recipe(name)
    if as_json:
        show_json(resolved.model_dump(mode="json", exclude_none=True))
    else:
        show(tomlkit.dumps(resolved.model_dump(mode="json", exclude_none=True, exclude_unset=True)).rstrip())
