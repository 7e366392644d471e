"""Writes data to stdout and everything else to stderr. Other people's text never acts as markup or escape codes."""

import io
import json
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO

from variantkit.errors import VariantkitError
from variantkit.reporter import Progress, Reporter
from variantkit.system.machine import SYSTEM

if TYPE_CHECKING:
    import rich.progress

_USUAL_COLUMNS = 80
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# GitHub Actions obeys these wherever a step prints them.
_WORKFLOW_COMMAND = re.compile(r"(?m)^(\s*):(?=:)|#(?=#\[)")
# Wrapping keeps whole what may be pasted: text in backticks, an option with its value, and a command.
_COMMAND = r"variantkit |sudo |mkdir -p |skopeo copy |export \w+="
_WORD = re.compile(rf"(?:(?<=: )|^)(?:{_COMMAND}).*|(?:`[^`]*`|--[a-z-]+ (?=\S)|\S)+")


def plain(text: str) -> str:
    shown = _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    return _WORKFLOW_COMMAND.sub(lambda found: f"{found[0]} ", shown)


def one_line(text: str) -> str:
    """So that someone else's text cannot pass for a line of variantkit's."""
    return text.replace("\n", " ")


def open_closed_streams() -> None:
    """In this order, so that no file that is opened later gets a standard stream's number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode, encoding="utf-8"))  # noqa: SIM115


def flush_or_abandon(stream: TextIO) -> None:
    """Python would try once more at exit, and then change the exit status."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _write_result(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"The command was carried out, but its report could not be written to stdout: {error.strerror}."
        raise VariantkitError(message, "Send stdout elsewhere. `variantkit list` shows what is installed.") from None


def show(text: str = "") -> None:
    _write_result(plain(text) + "\n")


def show_paths(paths: Iterable[Path]) -> None:
    """For a script to read, so byte for byte unless a terminal would act on them."""
    if not SYSTEM.is_terminal(sys.stdout) and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=sys.getfilesystemencoding(), errors="surrogateescape")
        _write_result("".join(f"{path}\n" for path in paths))
    else:
        show("\n".join(map(str, paths)))


def show_json(value: object, *, indent: int | None = 2) -> None:
    # The same string to a JSON reader, and no command to GitHub Actions.
    _write_result(json.dumps(value, indent=indent).replace("##[", "#\\u0023[") + "\n")


def _wrapped_line(line: str, columns: int, hanging: str, start: str) -> list[str]:
    text = line.lstrip(" ")
    indent = line.removesuffix(text)
    if len(start + line) <= columns or not text:
        return [start + line]
    first, *words = _WORD.findall(text) or [text]
    lines = [start + indent + first]
    for word in words:
        if len(lines[-1]) + 1 + len(word) > columns:
            lines.append(hanging + indent + word)
        else:
            lines[-1] += f" {word}"
    return lines


def wrapped(text: str, columns: int, hanging: str = "", start: str = "") -> str:
    """`start` begins the first line, and `hanging` each continuation. A word too long is left to the terminal."""
    if not columns:
        return start + text
    first, *others = text.split("\n")
    lines = _wrapped_line(first, columns, hanging, start)
    for line in others:
        lines += _wrapped_line(line, columns, hanging, "")
    return "\n".join(lines)


def _columns(stream: TextIO) -> int:
    """0 for a log or a pipe, whose lines stay whole."""
    return (os.get_terminal_size(stream.fileno()).columns or _USUAL_COLUMNS) if SYSTEM.is_terminal(stream) else 0


def show_text(text: str, hanging: str = "") -> None:
    show(wrapped(plain(text), _columns(sys.stdout), hanging))


def show_table(rows: Iterable[Sequence[str]], indent: str = "") -> None:
    """The last column wraps under itself."""
    cells = [[one_line(plain(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
    for *first, last in cells:
        start = indent + "".join(cell.ljust(width) for cell, width in zip(first, widths, strict=False))
        show(wrapped(last, _columns(sys.stdout), " " * len(start), start).rstrip())


def say(text: str, label: str = "", colour: int = 0) -> None:
    shown = wrapped(plain(text), _columns(sys.stderr), "  ", f"{label} " if label else "")
    if label and SYSTEM.is_terminal(sys.stderr) and not os.environ.get("NO_COLOR"):
        shown = f"\x1b[1;{colour}m{label}\x1b[0m{shown.removeprefix(label)}"
    with suppress(OSError):  # a message that cannot be shown is no reason to stop
        sys.stderr.write(f"{shown}\n")


class Terminal(Reporter):
    """Progress bars on a terminal; in a log, one line as each task starts."""

    def __init__(self, *, asks: bool = True) -> None:
        self._asks = asks
        self._bars: rich.progress.Progress | None = None
        self._guard = threading.Lock()
        self._last_label = ""

    def note(self, message: str) -> None:
        say(message)

    def warn(self, message: str) -> None:
        say(message, "warning:", 33)

    @property
    def can_ask(self) -> bool:
        return self._asks and SYSTEM.is_terminal(sys.stdin) and SYSTEM.is_terminal(sys.stderr)

    def confirm(self, question: str) -> bool:
        import typer

        return not self.can_ask or typer.confirm(plain(question), default=True, err=True)

    def _started_bars(self) -> "rich.progress.Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        if self._bars is None:
            label, amount = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[amount]}"))
            columns = (label, BarColumn(), amount, TimeElapsedColumn())
            self._bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bars.start()
        return self._bars

    @contextmanager
    def task(self, label: str, unit: Literal["steps", "bytes"] = "steps") -> Iterator[Progress]:
        from variantkit.model.install.cost import size

        if self._bars is None and not SYSTEM.is_terminal(sys.stderr):
            if label != self._last_label:
                self._last_label = label
                say(label)
            yield lambda _done, _total: None
            return
        with self._guard:
            bars = self._started_bars()
            task = bars.add_task(plain(label), total=None, amount="")
        spell = size if unit == "bytes" else str
        try:
            yield lambda done, total: bars.update(
                task, completed=done, total=total or None, amount=f"{spell(done)} of {spell(total)}"
            )
        finally:
            with self._guard:
                bars.remove_task(task)
                if not bars.tasks:
                    bars.stop()
                    self._bars = None
