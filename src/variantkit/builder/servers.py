"""Reads a core's binaries, to see that each one that listens for requests has the check of origins."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from variantkit.binaries.binary import Binary
from variantkit.errors import BuildError
from variantkit.model.recipe.localai import WORKER
from variantkit.model.recipe.recipe import Recipe
from variantkit.model.recipe.tables import CHECK_OPTION, CHECKED_SERVERS
from variantkit.reporter import Reporter

_REFUSAL = b"This server refuses other web sites."  # of origins.h, and in a binary only if that calls the check


def check_servers(
    recipe: Recipe, binaries: Iterable[Binary], files: Mapping[str, Path], scratch: Path, reporter: Reporter
) -> dict[str, Path]:
    """Checks the compiled `files`. If they hold servers and all check origins, returns a file that lists them."""
    listeners = (each for each in binaries if each.path in files and "listen" in each.imports | each.versioned_imports)
    servers = sorted(each.path for each in listeners if each.name != WORKER)  # which has only a Unix socket
    if unchecked := [path for path in servers if _REFUSAL not in files[path].read_bytes()]:
        message = f"{', '.join(unchecked)} can listen for requests, and would not refuse those of other web sites."
        if recipe.server:
            hint = f"The check needs cpp-httplib, as httplib.h or httplib.cpp. To go without, -D {CHECK_OPTION}=OFF."
            raise BuildError(message, hint)
        reporter.warn(f"{message} Only a server that uses cpp-httplib gets that check.")
    if unchecked or not servers:
        return {}
    (scratch / "servers").write_text("".join(f"{path}\n" for path in servers), encoding="utf-8")
    return {CHECKED_SERVERS: scratch / "servers"}
