"""`variantkit pull`."""

from typing import Annotated, Any

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, say, show_json, show_paths, show_table

USES_CACHE = False
"""Models are kept elsewhere, and a download may take hours."""


def command(
    engine: options.Engine,
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help=f"{options.MODEL_IS} Leave it out to list the names.")
    ] = None,
    project: options.ProjectDirectory = None,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Download a model and print its path, or list the models that an engine knows by name."""
    from variantkit.home.home import Home
    from variantkit.weights import models

    home = Home.default()
    described = models.described_engine(engine, home, project)
    if model is not None:
        files = models.pull_for_user(described, model, home, Terminal(), is_offline=offline)
        if as_json:
            show_json({"engine": described.name, "model": model, "files": list(map(str, files))})
        else:
            show_paths(files)
        return
    listed: list[dict[str, Any]] = [
        each.model_dump() | {"pulled": models.is_pulled(each.files)} for each in described.models or ()
    ]
    if as_json:
        show_json(listed)
    elif listed:
        rows = [(each["name"], "yes" if each["pulled"] else "no", each["description"]) for each in listed]
        show_table([("MODEL", "PULLED", "DESCRIPTION"), *rows])
        if default := models.default_models(described):
            say(f"The default is {' and '.join(map(str, default))}.")
    else:
        say(f"{described.name} lists no models. Name one as hf:OWNER/REPO/FILE.")
