"""How workflows tell their caller what is happening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Progress = Callable[[int, int], None]
"""Called with the amount done and the total."""


class Reporter:
    """Receives messages and progress. It drops them, so subclass it and override what you want to show.

    Its methods may be called from several threads at once.
    """

    def note(self, message: str) -> None:
        """Receives a `message` that needs no action, such as what is about to be downloaded."""

    def warn(self, message: str) -> None:
        """Receives a `message` that the user may want to act on, such as a GPU that cannot be used."""

    def confirm(self, question: str) -> bool:  # noqa: ARG002
        """Answers a `question` before a download of more than 1 GB, or of a model that will not fit in memory.

        Returning False ends the call with an error.
        """
        return True

    @contextmanager
    def task(self, label: str, unit: Literal["steps", "bytes"] = "steps") -> Iterator[Progress]:  # noqa: ARG002
        """A context manager around a piece of work that takes a while. Several tasks may run at once.

        `label` says what the work is, such as "Fetching core". `unit` is what its progress is counted in.
        It yields a function, which is called with the amount done and the total. A short task may never call it.
        """
        yield lambda _done, _total: None


SILENT = Reporter()
