"""The `variantkit` command. `run` and `detect` start without the parser when their words leave nothing to parse."""

import atexit
import gc
import os
import sys

_COMPLETING = "_VARIANTKIT_COMPLETE"


def _print_profile() -> None:
    from variantkit.cli.output import show_json
    from variantkit.host.quick_profile import quick_profile

    show_json(quick_profile())


def _parse_and_run() -> None:
    from variantkit.cli.app import run_command

    run_command()


def main() -> None:
    # Most objects come from imports and live until exit, so searching them for cycles is wasted time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    words = [] if os.environ.get(_COMPLETING) else sys.argv[1:]
    if words[:1] == ["run"]:
        from variantkit.cli.quick_run import start_if_ordinary

        start_if_ordinary(words[1:])

    from variantkit.cli.exiting import run_reporting_errors

    run_reporting_errors(_print_profile if words == ["detect", "--json"] else _parse_and_run)
