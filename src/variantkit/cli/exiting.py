"""The one place where an error becomes an exit status."""

import io
import sys
from collections.abc import Callable

from variantkit.cli.output import flush_or_abandon, open_closed_streams, say
from variantkit.errors import VariantkitError, explaining_os_errors

_INTERRUPTED = 130


def run_reporting_errors(command: Callable[[], None]) -> None:
    open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a device's name may not fit the locale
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
