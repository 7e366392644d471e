"""Checks what a program passed to `variantkit.api`, and runs each call under its rules."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from variantkit.config.cache_lock import using_cache
from variantkit.config.reader import read_json, validate
from variantkit.errors import CancelledError, InputError, explaining_os_errors
from variantkit.home.home import Home
from variantkit.install.options import given_trust
from variantkit.model.host import Host
from variantkit.model.install.settings import Trust
from variantkit.reporter import SILENT, Progress, Reporter
from variantkit.system.files import TREE_ROOM
from variantkit.system.machine import SYSTEM
from variantkit.system.stopping import Stopped, check_stopped, stopped_by

PathName = str | PathLike[str]
HostLike = Host | Mapping[str, Any] | PathName
"""A profile, its JSON as a dictionary, or a file that holds it."""


def _wrong_type(argument: str, value: object, wanted: str) -> InputError:
    return InputError(f"`{argument}` cannot be {value!r:.80}.", f"Pass {wanted}.")


def check_text(**arguments: object) -> None:
    for argument, value in arguments.items():
        is_text = isinstance(value, str) and "\0" not in value
        if not is_text and (value is not None or argument in ("engine", "format", "toolchain")):
            raise _wrong_type(argument, value, "a string")


def path(argument: str, name: object) -> Path:
    if not isinstance(name, str | PathLike) or "\0" in str(name):
        raise _wrong_type(argument, name, "a path")
    return Path(name)


def optional_path(argument: str, name: object) -> Path | None:
    return None if name is None else path(argument, name)


def items(argument: str, values: object) -> list[object]:
    if isinstance(values, str | Mapping | Host) or not isinstance(values, Iterable):
        raise _wrong_type(argument, values, "a list")
    return [value for value in values if value is not None]


def words(argument: str, values: object) -> list[str]:
    listed = items(argument, values)
    for value in listed:
        check_text(**{argument: value})
    return list(map(str, listed))


def host(value: object) -> Host:
    if isinstance(value, Mapping):
        return validate(value, Host, "The host profile")
    return value if isinstance(value, Host) else read_json(path("host", value), Host)


def home(name: object) -> Home:
    return Home(SYSTEM.long_path(path("home", name).absolute(), TREE_ROOM)) if name else Home.default()


def engine_in(engine: str, home_name: object) -> tuple[str, Home]:
    check_text(engine=engine)
    chosen = home(home_name)
    return chosen.engine_named(engine), chosen


def path_or_name(argument: str, value: object) -> str | Path:
    """Text stays text, since it may be a name."""
    file = path(argument, value)
    return value if isinstance(value, str) else file


def models(values: object) -> list[str | Path]:
    return [path_or_name("models", value) for value in items("models", values)]


def trust(key: object, identity: str | None, issuer: str | None) -> Trust | None:
    check_text(identity=identity, issuer=issuer)
    return given_trust(optional_path("key", key), identity, issuer)


def defines(values: object) -> list[str]:
    """As -D takes them."""
    if not isinstance(values, Mapping | None):
        raise _wrong_type("defines", values, "a dictionary")
    words = []
    for name, value in (values or {}).items():
        if not isinstance(name, str) or "=" in name or not isinstance(value, str | int):
            raise _wrong_type("defines", {name: value}, "names, each with a string, an integer or a boolean")
        words.append(f"{name}={('ON' if value else 'OFF') if isinstance(value, bool) else value}")
    return words


class _Checking(Reporter):
    """Checks for cancellation at each report of progress."""

    def __init__(self, inner: Reporter) -> None:
        self._inner = inner

    def note(self, message: str) -> None:
        self._inner.note(message)

    def warn(self, message: str) -> None:
        self._inner.warn(message)

    def confirm(self, question: str) -> bool:
        return self._inner.confirm(question)

    @contextmanager
    def task(self, label: str, unit: Literal["steps", "bytes"] = "steps") -> Iterator[Progress]:
        check_stopped()
        with self._inner.task(label, unit) as progress:

            def report(done: int, total: int) -> None:
                progress(done, total)
                check_stopped()

            yield report


@contextmanager
def call(reporter: Reporter = SILENT, cancel: object = None) -> Iterator[Reporter]:
    """Whatever goes wrong in the block leaves it as a `VariantkitError`."""
    if not isinstance(cancel, threading.Event | None):
        raise _wrong_type("cancel", cancel, "a threading.Event")
    try:
        with explaining_os_errors(), stopped_by(*([cancel] if cancel else [])), using_cache(reporter):
            check_stopped()
            yield _Checking(reporter) if cancel else reporter
    except Stopped:
        raise CancelledError(
            "Cancelled.", "What was live still is. Finished parts are kept for the next try."
        ) from None
