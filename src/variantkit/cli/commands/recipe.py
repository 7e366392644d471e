"""`variantkit recipe`."""

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json


def command(
    engine: options.Engine,
    engine_source: options.EngineSource = None,
    defines: options.Defines = None,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Print the recipe that an engine is built from.

    The recipe that it extends, ENGINE@VERSION, --source and -D are applied first.
    """
    import tomlkit

    from variantkit.config.project import Project
    from variantkit.sources.overrides import recipe_changes
    from variantkit.sources.sources import Sources

    loaded = Project.load(project)
    name = loaded.engine_named(engine.partition("@")[0])
    changed = loaded.changing(name, recipe_changes(loaded, engine, engine_source, defines or []))
    resolved = changed.recipe(name)
    if resolved.is_for_other_source:
        resolved = Sources(changed, name, Terminal()).inputs.recipe
    if as_json:
        show_json(resolved.model_dump(mode="json", exclude_none=True))
    else:
        show(tomlkit.dumps(resolved.model_dump(mode="json", exclude_none=True, exclude_unset=True)).rstrip())
