"""Running variantkit and other programs as a user would."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest

REPOSITORY = Path(__file__).parents[2]
KEPT = Path(os.environ.get("VARIANTKIT_TEST_CACHE") or platformdirs.user_cache_path("variantkit-tests"))
"""Builds and models, kept between runs."""
BUILD_CACHE = {"VARIANTKIT_CACHE": str(KEPT / "cache")}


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


def run(*command, status=0, env=None, **arguments):
    """`status=None` accepts any. A value of None in `env` unsets the variable."""
    merged = {name: str(value) for name, value in (os.environ | (env or {})).items() if value is not None}
    if "input" not in arguments:
        arguments["stdin"] = subprocess.DEVNULL
    done = subprocess.run(
        list(map(str, command)), capture_output=True, errors="replace", env=merged, check=False, **arguments
    )
    done.text = done.stdout + done.stderr
    assert status in (None, done.returncode), f"status {done.returncode} from {command}\n{done.text[-3000:]}"
    return done


def vk(*arguments, **options):
    done = run(sys.executable, "-m", "variantkit", *arguments, **options)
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
