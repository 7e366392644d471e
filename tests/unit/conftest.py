import socket
import subprocess

import pytest

from variantkit.config.project import Project


@pytest.fixture(autouse=True)
def _no_processes_or_network(monkeypatch):
    def refuse(*_, **__):
        pytest.fail("unit tests start no processes and open no sockets")

    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


@pytest.fixture(scope="session")
def variants():
    return Project.load().variants
