import socket
import subprocess
import sys

import pytest

from variantkit.config.project import Project

# A LocalAI backend is neither made nor run on Windows.
collect_ignore = ["bridge", "export/test_localai_export.py"] if sys.platform == "win32" else []


@pytest.fixture(autouse=True)
def _no_processes_or_network(monkeypatch):
    def refuse(*_, **__):
        pytest.fail("unit tests start no processes and open no sockets")

    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


@pytest.fixture(scope="session")
def variants():
    return Project.load().variants
