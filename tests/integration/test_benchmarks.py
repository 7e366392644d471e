"""The benchmarks run only by hand, so a renamed function would otherwise break them unseen."""

import sys

import pytest
from support.tools import REPOSITORY, run

pytestmark = pytest.mark.long


def test_they_load_and_an_unknown_name_lists_them():
    command = [sys.executable, REPOSITORY / "benchmarks/main.py", "unknown"]
    assert "Choose from: server" in run(*command, env={"PYTHONPATH": REPOSITORY / "tests"}, status=1).stderr
