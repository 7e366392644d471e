"""The bridge's life: it listens until it is told to stop, or LocalAI is gone."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from .arguments import read_table
from .engine import Engine
from .messages import BridgeError
from .process import TOKEN_VARIABLE, say, wait_for_shutdown
from .service import Service

_MESSAGE_BYTES = 50 << 20
_OPTIONS = (
    ("grpc.max_receive_message_length", _MESSAGE_BYTES),
    ("grpc.max_send_message_length", _MESSAGE_BYTES),
    ("grpc.so_reuseport", 0),  # or two backends could share a port, and each get some of the other's calls
)
_THREADS = 1024
"""Made only as needed. So many that Health does not wait behind calls that wait for the engine."""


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


def serve(parent: int) -> int:
    arguments = _arguments()
    root = arguments.root.absolute()
    try:
        engine = Engine(root, read_table(root))
        server = _listen(engine, arguments.addr)
    except BridgeError as error:
        say(str(error))
        return 1
    wait_for_shutdown(parent)
    server.stop(grace=None).wait(timeout=1)
    engine.unload()
    return 0
