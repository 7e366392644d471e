"""An engine's HTTP server, on a loopback port."""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress

import requests

from support.registry import free_port, wait_for

FOREIGN = {"Origin": "https://evil.example"}


@contextmanager
def serving(*command, port_flag="--port", env=None, **options):
    """Yields its address."""
    port = free_port()
    address = f"http://127.0.0.1:{port}"

    def is_ready():
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"{address}/health", timeout=30).status_code != 503

    words = list(map(str, (*command, port_flag, port)))
    merged = {name: str(value) for name, value in (os.environ | (env or {})).items()}
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(words, env=merged, **quiet | options) as server:
        try:
            wait_for(is_ready)
            yield address
        finally:
            server.terminate()  # so that a router stops its children


def status_of(address, headers, method="GET", path="/health", **options):
    return requests.request(method, address + path, headers=headers, timeout=300, **options).status_code


def answers_to(address, sent):
    """All that the server says on one connection, to bytes that are sent one piece after each answer."""
    received = b""
    port = int(address.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection, suppress(ConnectionError):
        for piece in sent:
            connection.sendall(piece.encode())
            received += connection.recv(65536)
        while more := connection.recv(65536):
            received += more
    return received.decode()
