"""The `variantkit` command. `run` and `detect` start without the parser when their words leave nothing to parse."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable

_COMPLETING = "_VARIANTKIT_COMPLETE"
_INTERRUPTED = 130


def _print_profile() -> None:
    from variantkit.cli.output import show_json
    from variantkit.host.quick_profile import quick_profile

    show_json(quick_profile())


def _parse_and_run() -> None:
    from variantkit.cli.app import app

    # On Windows, the parser would expand `*`, `~` and `%NAME%` even in an engine's arguments.
    app(prog_name="variantkit", windows_expand_args=False)


def run_reporting_errors(command: Callable[[], None]) -> None:
    """The one place where an error becomes an exit status."""
    from variantkit.cli.output import flush_or_abandon, open_closed_streams, say
    from variantkit.errors import VariantkitError, explaining_os_errors

    open_closed_streams()
    # In the encoding of paths: a pipe on Windows has a legacy one. A device's name may still not fit the locale.
    encoding = None if os.environ.get("PYTHONIOENCODING") else sys.getfilesystemencoding()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        with explaining_os_errors():
            command()
    except VariantkitError as error:
        say(error.message, "error:", 31)
        if error.hint:
            say(error.hint, "hint:", 36)
        raise SystemExit(error.exit_status) from None
    # These two end as they do inside typer, which catches them for the commands that it runs.
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None
    except BrokenPipeError:
        raise SystemExit(1) from None
    finally:
        flush_or_abandon(sys.stdout)
        flush_or_abandon(sys.stderr)


def main() -> None:
    # Most objects come from imports and live until exit, so searching them for cycles is wasted time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Libraries ask `platform` for the system's name. On Windows it would query WMI, and a slow answer can crash Python.
    sys.modules.setdefault("_wmi", None)  # type: ignore[arg-type]
    words = [] if os.environ.get(_COMPLETING) else sys.argv[1:]
    if words[:1] == ["run"]:
        from variantkit.cli.quick_run import start_if_ordinary

        start_if_ordinary(words[1:])

    run_reporting_errors(_print_profile if words == ["detect", "--json"] else _parse_and_run)
