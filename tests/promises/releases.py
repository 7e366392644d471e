"""The released commits, taken from git history, and the code under test, behind one interface."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
from filelock import FileLock
from support.tools import KEPT, REPOSITORY, need, run, unavailable, vk

FIRST, SECOND = "e0fbd4b", "873b3ef"
SCRIPTS = Path(__file__).with_name("scripts")


def long_cases(*commits):
    """A released commit has to compile an engine first, so every test that uses one waits for --long."""
    return [pytest.param(commit, marks=pytest.mark.long) for commit in commits]


def only(commit):
    """Marks a test of data that only this commit wrote. Other tests run for both."""
    return pytest.mark.parametrize("commit", long_cases(commit))


@dataclass(frozen=True)
class Variantkit:
    """The `variantkit` command of one version."""

    command: Callable
    env: dict = field(default_factory=dict)

    def using(self, **env):
        return replace(self, env=self.env | env)

    def __call__(self, *arguments, env=None, **options):
        return self.command(*arguments, env=self.env | (env or {}), **options)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


CURRENT = Variantkit(vk)


def kept_for(commit):
    return KEPT / f"released-{commit}"


def made_once(directory, make):
    """What is made here holds its own path, so it cannot be renamed into place. A mark says that it is complete."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if not (directory / "complete").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            make(directory)
            (directory / "complete").touch()
    return directory


def source_tree(commit):
    """The commit's files, with its probe compiled and put where its wheel would have it."""

    def unpack(directory):
        need("git", "tar", "cc")
        if run("git", "cat-file", "-e", f"{commit}^{{commit}}", cwd=REPOSITORY, status=None).returncode:
            unavailable(f"the git history back to {commit} (git fetch --unshallow)")
        run("git", "archive", "--prefix=tree/", "--output", directory / "tree.tar", commit, cwd=REPOSITORY)
        run("tar", "-xf", "tree.tar", cwd=directory)
        cmake = [sys.executable, "-m", "cmake"]
        run(*cmake, "-G", "Ninja", "-S", "tree/build/native/probe", "-B", "probe", cwd=directory)
        run(*cmake, "--build", "probe", cwd=directory)
        run(*cmake, "--install", "probe", "--prefix", directory / "tree/src", cwd=directory)

    return made_once(kept_for(commit) / "source", unpack) / "tree"


def python_with(tree, venv):
    """A Python that imports `variantkit` from `tree`, and shares the packages of the Python that runs the tests."""
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "shared.pth").write_text(f"{tree / 'src'}\n{sysconfig.get_path('purelib')}\n")
    # This fetches only what the current code no longer depends on.
    dependencies = tomllib.loads((tree / "pyproject.toml").read_text())["project"]["dependencies"]
    run(venv / "bin/python", "-m", "pip", "install", "--quiet", "--no-warn-conflicts", *dependencies)
    return venv / "bin/python"


@contextmanager
def released(tree, python):
    """The command of a released commit. It writes data for the tests, so it must succeed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, "-I", SCRIPTS / "serve_commands.py"], **pipes) as server:
        assert Path(server.stdout.readline().strip()).is_relative_to(tree)

        def command(*arguments, env):
            variables = {name: str(value) for name, value in (os.environ | env).items() if value is not None}
            print(json.dumps([list(map(str, arguments)), variables]), file=server.stdin, flush=True)
            done = subprocess.CompletedProcess(arguments, *json.loads(server.stdout.readline()))
            assert done.returncode == 0, f"status {done.returncode} from the released {arguments}\n{done.stderr}"
            return done

        yield Variantkit(command)
