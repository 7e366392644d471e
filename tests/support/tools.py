"""Running variantkit and other programs as a user would."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import platformdirs
import pytest

from support.forked import can_fork, run_forked
from variantkit.system.machine import SYSTEM

REPOSITORY = Path(__file__).parents[2]
KEPT = Path(os.environ.get("VARIANTKIT_TEST_CACHE") or platformdirs.user_cache_path("variantkit-tests"))
"""Builds and models, kept between runs."""
BUILD_CACHE = {"VARIANTKIT_CACHE": str(KEPT / "cache")}

needs_symbolic_links = pytest.mark.skipif(not SYSTEM.has_symbolic_links, reason="this system has no symbolic links")
not_on_windows = partial(pytest.mark.skipif, sys.platform == "win32")


def nightly(*values):
    """Cases of a slow test that wait for --builds, while another runs with --long."""
    return [pytest.param(value, marks=pytest.mark.builds) for value in values]


def unavailable(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            unavailable(program)


def shared(path):
    found = REPOSITORY.parent / "shared" / path
    if not found.exists():
        if os.environ.get("VARIANTKIT_TEST_WITHOUT_SHARED"):
            pytest.skip(f"needs ../shared/{path}")
        unavailable(f"../shared/{path}")
    return found


def _environment(changes):
    return {name: str(value) for name, value in (os.environ | (changes or {})).items() if value is not None}


def _checked(done, status):
    done.text = done.stdout + done.stderr
    assert status in (None, done.returncode), f"status {done.returncode} from {done.args}\n{done.text[-3000:]}"
    return done


def run(*command, status=0, env=None, **options):
    """`status=None` accepts any. A value of None in `env` unsets the variable."""
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    options |= {"capture_output": True, "errors": "replace", "env": _environment(env)}
    return _checked(subprocess.run(list(map(str, command)), check=False, **options), status)


def vk(*arguments, status=0, **options):
    """The `variantkit` command. It takes the options of `run`."""
    if can_fork(options):
        options["env"] = _environment(options.get("env"))
        done = _checked(run_forked(list(map(str, arguments)), **options), status)
    else:
        done = run(sys.executable, "-m", "variantkit", *arguments, status=status, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def vk_json(*arguments, **options):
    return json.loads(vk(*arguments, "--json", **options).stdout)


def emulated(cpu):
    need("qemu-x86_64")
    return {"VARIANTKIT_RUNNER": f"qemu-x86_64 -cpu {cpu}"}


def snapshot(root):
    """Every path with its size or link target, to show that nothing changed."""
    return {
        str(path.relative_to(root)): path.readlink() if path.is_symlink() else path.is_file() and path.stat().st_size
        for path in root.rglob("*")
    }


def compile_c(output, source, *flags, compiler="cc"):
    need(compiler)
    output.parent.mkdir(parents=True, exist_ok=True)
    run(compiler, "-O2", "-x", "c", "-", "-x", "none", "-o", output, *flags, input=source)
    return output


def in_mount(mount, *command, **options):
    need("unshare")
    if run("unshare", "-rm", "true", status=None).returncode:
        unavailable("mount namespaces")
    return run("unshare", "-rm", "sh", "-c", f'{mount} && exec "$@"', "sh", *command, **options)
