"""The retry policy for all transfers. Code that runs under it tries only once, so that retry loops never nest."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import monotonic

import tenacity

from variantkit.errors import RegistryError
from variantkit.reporter import Reporter
from variantkit.system.stopping import sleep

ATTEMPTS = 6
RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 120
_IDLE_SECONDS = 150
"""No new try starts once the stalls and waits add up to this."""
_PROGRESS_BYTES = 128 << 10
"""A try that gains this many bytes resets the count of failures."""


class TransientError(RegistryError):
    """A failure that may not happen on the next try."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message, "Try again later; downloads resume where they stopped.")
        self.wait = wait


def retry_after(header: str | None) -> float | None:
    if not header:
        return None
    if re.fullmatch(r"[0-9]{1,9}", header.strip()):
        return float(header)
    try:
        return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError, OverflowError):
        return None


def _failure(state: tenacity.RetryCallState) -> TransientError:
    error = state.outcome.exception() if state.outcome else None
    if not isinstance(error, TransientError):
        raise TypeError("tenacity waits only after a TransientError")
    return error


class Retries:
    """The tries of one request or transfer: `for attempt in retries:`, then `with attempt:`."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._failures = 0
        self._idle_seconds = 0.0
        self._kept_bytes = 0
        self.moved_at = monotonic()

    def moved(self, *, kept_bytes: int = 0) -> None:
        """Records progress. `kept_bytes` need not be fetched again, so they let a long download survive many cuts."""
        self.moved_at = monotonic()
        self._kept_bytes += kept_bytes
        if self._kept_bytes >= _PROGRESS_BYTES:
            self._failures, self._idle_seconds = 0, 0.0

    def __iter__(self) -> Iterator[tenacity.AttemptManager]:
        policy = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            before=self._begin,
            after=self._count_failure,
            wait=self._wait,
            stop=self._should_stop,
            before_sleep=self._report,
            sleep=sleep,
            reraise=True,
        )
        return iter(policy)

    def _begin(self, _state: tenacity.RetryCallState) -> None:
        self.moved_at, self._kept_bytes = monotonic(), 0

    def _count_failure(self, _state: tenacity.RetryCallState) -> None:
        self._failures += 1
        self._idle_seconds += monotonic() - self.moved_at

    def _wait(self, state: tenacity.RetryCallState) -> float:
        asked = _failure(state).wait
        return _FIRST_WAIT * 2.0 ** (self._failures - 1) if asked is None else asked

    def _should_stop(self, state: tenacity.RetryCallState) -> bool:
        wait = state.upcoming_sleep
        return self._failures >= ATTEMPTS or wait > _LONGEST_WAIT or self._idle_seconds + wait > _IDLE_SECONDS

    def _report(self, state: tenacity.RetryCallState) -> None:
        wait = state.upcoming_sleep
        self._idle_seconds += wait
        self._reporter.note(
            f"{_failure(state).message} Trying again in {wait:.3g} s (try {self._failures + 1} of at most {ATTEMPTS})."
        )
