"""Commands that start an engine: run."""

import os
import signal
from typing import TYPE_CHECKING, Annotated

import typer

from variantkit.cli import options
from variantkit.errors import VariantkitError

if TYPE_CHECKING:
    pass


def run(
    engine: options.Engine,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="-- ARGS", help="Passed on unchanged.")] = None,
) -> None:
    """Start an engine: the same as its run.sh."""
    from variantkit.install.home import Home

    home, words = Home.default(), arguments or []
    name = home.engine_named(engine)
    home.require_installed(name)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    launcher = str(home.launcher(name))
    try:
        os.execv(launcher, [launcher, *(words[1:] if words[:1] == ["--"] else words)])  # noqa: S606
    except OSError as error:
        message = f"Cannot start {launcher}: {error.strerror}."
        raise VariantkitError(message, f"Run: variantkit verify {name} --repair") from None
