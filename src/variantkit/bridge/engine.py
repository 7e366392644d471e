"""The loaded model, and the process that holds it between calls."""

import threading
from http.client import HTTPException
from pathlib import Path

from grpc import ServicerContext

from . import web
from .arguments import Model, Table, model_of
from .call import Call
from .messages import BridgeError, CancelledError, HungUpError, NotLoadedError, OtherModelError, Request
from .process import Process, say

_POLL_SECONDS = 0.02


class Engine:
    def __init__(self, root: Path, table: Table) -> None:
        self._root, self.table = root, table
        self._lock = threading.Lock()
        """Held while a process starts or stops, and never while it works."""
        self._model: Model | None = None
        self._process: Process | None = None

    def load(self, request: Request, context: ServicerContext) -> None:
        model = model_of(self.table, request)
        if model.ignored:
            say(f"{self.table.engine} ignores these options: {', '.join(model.ignored)}")
        with self._lock:
            if self._model is None or self._model.arguments != model.arguments:
                self._stop()
            self._model = None
            self._running(model, context)
            self._model = model

    def unload(self) -> None:
        with self._lock:
            self._model = None
            self._stop()

    def call(self, request: Request, context: ServicerContext) -> Call:
        # LocalAI recognises both errors by their exact words.
        with self._lock:
            model = self._model
            if model is None:
                raise NotLoadedError(f"{self.table.engine}: model not loaded")
            if model.name and (wanted := getattr(request, "ModelIdentity", "")) not in ("", model.name):
                names = f"loaded {model.name!r}, requested {wanted!r}"
                raise OtherModelError(f"{self.table.engine}: model identity mismatch: {names}")
            return Call(self.table, model, self._running(model, context), context)

    def _running(self, model: Model, context: ServicerContext) -> Process:
        if self._process and self._process.has_ended():
            say(f"starting again, since {self._process.why_it_ended()}")
            self._stop()
        elif self._process and not self._process.socket.exists():
            say("starting again, since something has deleted the engine's socket")
            self._stop()
        if self._process is None:
            self._process = Process(self._root, self.table, model.arguments)
            try:
                self._wait_until_ready(self._process, model, context)
            except BaseException:
                self._stop()
                raise
        return self._process

    def _wait_until_ready(self, process: Process, model: Model, context: ServicerContext) -> None:
        """There is no time limit here. A large model on a slow disk may take as long as LocalAI will wait."""
        while not self._is_ready(process):
            if process.has_ended(within=_POLL_SECONDS):
                raise BridgeError(f"Could not load {model.file}: {process.why_it_ended()}")
            if not context.is_active():
                raise CancelledError

    def _is_ready(self, process: Process) -> bool:
        """A worker listens only once it has its model."""
        try:
            with process.connect() as connection:
                return not self.table.routes or web.is_healthy(connection, self.table.routes["health"])
        except (HungUpError, OSError, HTTPException):
            return False

    def _stop(self) -> None:
        if self._process:
            self._process.stop()
            self._process = None
