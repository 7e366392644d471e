"""The bridge's life: it listens until it is told to stop, or LocalAI is gone."""

import argparse
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from .engine import Engine
from .errors import BridgeError
from .log import say
from .process import TOKEN_VARIABLE
from .service import Service
from .table import read_table

_MESSAGE_BYTES = 50 << 20
_OPTIONS = (
    ("grpc.max_receive_message_length", _MESSAGE_BYTES),
    ("grpc.max_send_message_length", _MESSAGE_BYTES),
    ("grpc.so_reuseport", 0),  # or two backends could share a port, and each get some of the other's calls
)
_THREADS = 1024
"""Made only as needed. So many that Health does not wait behind calls that wait for the engine."""
_WATCH_SECONDS = 0.2


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run.sh", description="A LocalAI backend, which LocalAI starts.")
    parser.add_argument("--root", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--addr", "-addr", default="localhost:50051", metavar="HOST:PORT", help="where to listen")
    return parser.parse_args()


def _listen(engine: Engine, address: str) -> grpc.Server:
    service = Service(engine, os.fsencode(os.environ.get(TOKEN_VARIABLE, "")))
    server = grpc.server(ThreadPoolExecutor(_THREADS), [service], options=_OPTIONS)
    try:
        server.add_insecure_port(f"[::]{address}" if address.startswith(":") else address)
    except RuntimeError:
        raise BridgeError(f"Cannot listen on {address}. Give --addr a HOST:PORT that is free.") from None
    server.start()
    return server


def _wait_for_the_end(parent: int) -> None:
    """Polls, since Linux's signal for a parent's death also comes when just one of a Go program's threads ends."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda caught, _: signals.append(caught))
    is_watching = os.environ.get("LOCALAI_BACKEND_PARENT_WATCH", "").strip().lower() not in ("false", "0", "no", "off")
    while not signals:
        if is_watching and os.getppid() != parent:
            say("stopping, since the program that started this backend has gone")
            return
        time.sleep(_WATCH_SECONDS)


def serve(parent: int) -> int:
    arguments = _arguments()
    root = arguments.root.absolute()
    try:
        engine = Engine(root, read_table(root))
        server = _listen(engine, arguments.addr)
    except BridgeError as error:
        say(str(error))
        return 1
    _wait_for_the_end(parent)
    server.stop(grace=None).wait(timeout=1)
    engine.unload()
    return 0
