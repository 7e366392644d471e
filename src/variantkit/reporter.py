"""How workflows tell their caller what is happening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Progress = Callable[[int, int], None]
"""Called with the amount done and the total."""


class Reporter:
    """Says nothing. Subclass it to show messages and progress."""

    def note(self, message: str) -> None:
        """Something the user will want to know."""

    def warn(self, message: str) -> None:
        """Something the user may want to act on."""

    def confirm(self, question: str) -> bool:  # noqa: ARG002
        """Whether to go on with a large download."""
        return True

    @contextmanager
    def task(self, label: str, unit: Literal["steps", "bytes"] = "steps") -> Iterator[Progress]:  # noqa: ARG002
        """A piece of work that takes a while. Tasks may run in several threads at once."""
        yield lambda _done, _total: None


SILENT = Reporter()
