"""Downloads from the Hugging Face hub, as a program: its argument is a request, and each line that it prints an event.

huggingface_hub logs to stderr, reads its variables once, and sleeps and downloads where no other thread can stop it.
In a process of its own, none of that reaches a program that embeds variantkit.
"""

import json
import os
import signal
import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import Any, Self

import huggingface_hub as hub
from huggingface_hub import constants, errors

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# The more particular come first.
_FAULTS = (
    (errors.GatedRepoError, "gated"),
    (errors.RepositoryNotFoundError, "no repository"),
    (errors.RevisionNotFoundError, "no revision"),
    (errors.RemoteEntryNotFoundError, "no file"),
    (errors.HFValidationError, "no repository"),
    (errors.OfflineModeIsEnabled, "offline"),
)


def _tell(**event: object) -> None:
    # A new line first, in case the library left one unfinished on stderr, which shares the pipe.
    os.write(sys.stdout.fileno(), f"\n{json.dumps(event)}\n".encode())


class _Bar:
    """What the library takes for a tqdm bar. Having `update_transfer` makes it ask for one bar and not two."""

    def __init__(self, total: int | None = None, initial: int = 0, **_: object) -> None:
        self.total, self.n = total, initial
        self._transferred = 0

    def update(self, count: int = 1) -> None:
        self.n += count
        _tell(done=max(self.n, self._transferred))

    def update_transfer(self, count: int) -> None:
        self._transferred += count
        self.update(0)

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401 - whatever else a bar can do
        return lambda *_, **__: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


def _status(error: BaseException) -> int | None:
    return error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None


def _size(repository: str, revision: str, path: str) -> int:
    """One try, so that a wrong name or a dead network is reported at once."""
    url = hub.hf_hub_url(repository, path, revision=revision)
    try:
        found = hub.get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status != HTTPStatus.TOO_MANY_REQUESTS and status < HTTPStatus.INTERNAL_SERVER_ERROR:
            raise
        return 0  # the hub is busy, and the download waits for it
    return found.size or 0


def _files_of(repository: str, revision: str) -> list[str]:
    with suppress(Exception):  # they only improve a message
        return hub.list_repo_files(repository, revision=revision)
    return []


def _tell_fault(error: Exception, repository: str, revision: str, path: str) -> None:
    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ else error
    fault = next((name for kind, name in _FAULTS if isinstance(cause, kind)), "other")
    if status := _status(cause):
        detail = f"it answered with status {status}"
        if fault == "other" and status == HTTPStatus.NOT_FOUND:  # a mirror may not say what it lacks
            fault = "no file"
    elif isinstance(cause, OSError) and cause.strerror:
        fault, detail = "disk", cause.strerror
    else:
        detail = type(cause).__name__  # the library's text holds URLs, and signed ones are secrets
    files = _files_of(repository, revision) if fault == "no file" else []
    _tell(fault=fault, path=path, detail=detail, status=status, files=files)


def main(repository: str, revision: str, paths: list[str], cache: str) -> None:
    path = paths[0]
    try:
        sizes = {}
        for path in paths:
            sizes[path] = _size(repository, revision, path)
        for path in paths:
            _tell(start=PurePosixPath(path).name, size=sizes[path])
            bar: Any = _Bar
            file = hub.hf_hub_download(repository, path, revision=revision, cache_dir=cache, tqdm_class=bar)
            _tell(file=file)
            # Shards must lie side by side, so the rest come from the first one's commit.
            revision = PurePosixPath(file).parts[-1 - len(PurePosixPath(path).parts)]
    except Exception as error:  # noqa: BLE001 - the library lets those of its HTTP and Xet clients through
        _tell_fault(error, repository, revision, path)


def _interrupt_once(*_: object) -> None:
    """The library then stops its transfers and deletes the unfinished file. A second time would cut that short."""
    for each in _ENDING_SIGNALS:
        signal.signal(each, lambda *_: None)
    raise KeyboardInterrupt


def _end_with_parent() -> None:
    """It holds stdin open and sends nothing, so the read returns only when it has gone."""
    os.read(sys.stdin.fileno(), 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


if __name__ == "__main__":
    for ending in _ENDING_SIGNALS:
        if signal.getsignal(ending) != signal.SIG_IGN or ending == signal.SIGTERM:
            signal.signal(ending, _interrupt_once)
    with suppress(KeyboardInterrupt, BrokenPipeError):
        threading.Thread(target=_end_with_parent, daemon=True).start()
        main(**json.loads(sys.argv[1]))
