"""The first release, installed from git history, and the code under test, behind one interface."""

import json
import shutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock
from support.tools import BUILD_CACHE, KEPT, REPOSITORY, need, run, unavailable

COMMIT = "e0fbd4b"
ROOT = KEPT / f"release-{COMMIT}-python{sys.version_info.major}.{sys.version_info.minor}"
TREE = ROOT / "installed/tree"
SCRIPTS = Path(__file__).with_name("scripts")


@dataclass(frozen=True)
class Variantkit:
    python: Path
    build_cache: dict
    """The environment for a command that compiles. It is kept between runs, so `gc` must never see it."""
    env: dict = field(default_factory=dict)

    def using(self, **env):
        return replace(self, env=self.env | env)

    def run(self, *arguments, env=None, **options):
        # Isolated, so that neither PYTHONPATH nor the working directory can put one release in the other's place.
        done = run(self.python, "-I", *arguments, env=self.env | (env or {}), **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def __call__(self, *arguments, **options):
        return self.run("-m", "variantkit", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


CURRENT = Variantkit(Path(sys.executable), BUILD_CACHE)


def made_once(directory, make):
    """A venv or a git submodule cannot be renamed into place, so a mark says that the directory is complete."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if not (directory / "complete").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            make(directory)
            (directory / "complete").touch()
    return directory


def _install(directory):
    need("git", "tar", "cc")
    if run("git", "cat-file", "-e", f"{COMMIT}^{{commit}}", cwd=REPOSITORY, status=None).returncode:
        unavailable(f"the git history back to {COMMIT} (git fetch --unshallow)")
    TREE.mkdir()
    run("git", "archive", "--output", directory / "tree.tar", COMMIT, cwd=REPOSITORY)
    run("tar", "-xf", directory / "tree.tar", "-C", TREE)
    run(sys.executable, "-m", "venv", directory / "venv")
    # Its test support, which makes the stand-in engine and GPU parts, imports pytest.
    run(directory / "venv/bin/python", "-m", "pip", "install", "--quiet", TREE, "pytest")


def first_release():
    installed = made_once(TREE.parent, _install)
    return Variantkit(installed / "venv/bin/python", {"VARIANTKIT_CACHE": str(ROOT / "cache")})
