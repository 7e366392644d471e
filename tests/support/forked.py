"""Runs the command line in a fork of a process that has imported it, which saves most of a command's time."""

import gc
import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import variantkit
from variantkit.cli.main import main
from variantkit.model.base import Stored, StrictModel

# The hub's library reads its variables once, when it is imported.
_NOT_PRELOADED = ("variantkit.__main__", "variantkit.bridge", "variantkit.weights.hub", "variantkit.weights.inventory")
# Python reads these before any of our code runs.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")
_STREAMS = ("stdin", "stdout", "stderr")

_HAS_FORK = "forkserver" in multiprocessing.get_all_start_methods()


def _build_validators(model):
    model.model_rebuild()
    for each in model.__subclasses__():
        _build_validators(each)


@cache
def _prepare_once():
    """Each fork would otherwise build its own validators, and copy every page that its collector visits."""
    _build_validators(StrictModel)
    _build_validators(Stored)
    gc.freeze()


if _HAS_FORK:
    os.register_at_fork(before=_prepare_once)


@cache
def _server():
    from multiprocessing import forkserver  # noqa: PLC0415 - only where there is fork

    modules = (module.name for module in pkgutil.walk_packages(variantkit.__path__, "variantkit."))
    forkserver.set_forkserver_preload(["pytest", __name__, *(m for m in modules if not m.startswith(_NOT_PRELOADED))])
    # The server may not be given this process's path, and would then skip this module in silence.
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def can_fork(options):
    changed = options.get("env") or {}
    is_usual = options.keys() <= {"env", "cwd", "input"} and not any(
        name.startswith(_READ_AT_START) for name in changed
    )
    return _HAS_FORK and is_usual


def _command(arguments, env, cwd, folder):
    assert "huggingface_hub" not in sys.modules
    for number, name in enumerate(_STREAMS):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # noqa: SIM115
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    tempfile.tempdir = None
    sys.argv = [str(Path(variantkit.__file__).with_name("__main__.py")), *arguments]
    main()


def run_forked(arguments, env, cwd=None, input=""):  # noqa: A002
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, text in zip(_STREAMS, (input, "", ""), strict=True):
            (folder / name).write_text(text)
        child = _server().Process(target=_command, args=(arguments, env, cwd or Path.cwd(), folder))
        child.start()
        child.join()
        printed = [(folder / name).read_text(errors="replace") for name in _STREAMS[1:]]
    return subprocess.CompletedProcess(["variantkit", *arguments], child.exitcode, *printed)
