"""Wine with a Windows Python, and the files that the tests on Windows need from a Linux machine.

`python -m support.wine FOLDER`, run in tests/, writes those files for a real Windows machine.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from support import engines
from support.tools import BUILD_CACHE, KEPT, REPOSITORY, need, run, shared, vk
from variantkit.config.project import Project
from variantkit.model.base import key_of
from variantkit.model.policy.toolchain import PORTABLE_TOOLCHAIN
from variantkit.reporter import SILENT
from variantkit.system.files import locked, scratch_directory
from variantkit.toolchains.toolchain import Toolchain

PLATFORM = "windows/x86_64"
LEVELS = "x64,haswell"
PYTHON_VERSION = "3.13"
TEST_PACKAGES = ("hypothesis", "jsonschema", "markdown-it-py", "pytest", "pyyaml")


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@dataclass(frozen=True)
class Wine:
    """Windows programs see only the temporary directory and the root."""

    root: Path
    scratch: Path

    @property
    def python(self):
        return self.root / "python/python.exe"

    def run(self, *command, env=None, cwd=None, **options):
        """Takes the options of `tools.run`. A word or a variable that is a Path is spelled as Windows spells it."""

        def spelled(value):
            return windows_path(value) if isinstance(value, Path) else value

        usual = dict.fromkeys(name for name in os.environ if name.startswith(("VARIANTKIT_", "PYTEST_", "PYTHON")))
        usual |= dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))
        variables = usual | {"XDG_RUNTIME_DIR": str(self.scratch)} | {k: spelled(v) for k, v in (env or {}).items()}
        return run(self.root / "run", *map(spelled, command), env=variables, cwd=cwd or self.scratch, **options)


def _root():
    if named := os.environ.get("VARIANTKIT_TEST_WINE"):
        return Path(named)
    root = KEPT / "wine"
    with locked(root.with_suffix(".lock")):
        if not (root / "ready").exists():
            need("mmdebstrap", "micromamba", "unshare")
            shutil.rmtree(root, ignore_errors=True)
            run(shared("tools/wine-root"), root, env=engines.USUAL_TRUST)
            (root / "ready").touch()
    return root


@contextmanager
def running_wine(scratch):
    """Wine's services stop soon after its last program, and take a second to start. So one program stays."""
    wine = Wine(_root(), scratch)
    command, pipe = [wine.root / "run", "cmd.exe", "/q"], subprocess.PIPE
    with subprocess.Popen(command, cwd=scratch, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as shell:
        shell.stdout.read(1)
        yield wine


def dependency_wheels():
    """A folder with the Windows wheels that variantkit and its tests need."""
    needed = [*tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"], *TEST_PACKAGES]
    folder = KEPT / "wheels" / f"windows-{key_of(needed, PYTHON_VERSION)}"
    with locked(folder.with_suffix(".lock")):
        if not folder.exists():
            need("uv")
            with scratch_directory(folder.parent) as scratch:
                # pip would evaluate the markers for this machine, so uv chooses and pip only downloads.
                target, usual = ["--python-version", PYTHON_VERSION], {"env": engines.USUAL_TRUST}
                choose = ["uv", "pip", "compile", "-", "--python-platform", "x86_64-pc-windows-msvc", *target]
                run(*choose, "--output-file", scratch / "pins.txt", input="\n".join(needed), **usual)
                download = [sys.executable, "-m", "pip", "download", "--no-deps", "--platform", "win_amd64", *target]
                run(*download, "--requirement", scratch / "pins.txt", "--dest", scratch / "wheels", **usual)
                (scratch / "wheels").rename(folder)
    return folder


def _compile_programs(folder):
    with mock.patch.dict(os.environ, BUILD_CACHE):
        toolchain = Toolchain(Project.load(), PORTABLE_TOOLCHAIN, PLATFORM)
        toolchain.provision(None, SILENT)
        compiler = [toolchain.compilers(None).cc, "-O1", "-static", engines.HERE / "native/windows_program.c"]
    run(*compiler, "-DLIBRARY", "-shared", "-o", folder / "dependency.dll")
    run(*compiler, "-municode", "-o", folder / "program.exe", "-x", "none", folder / "dependency.dll")


def write_test_files(folder):
    """What Windows cannot make itself: a real build of whisper, its model and sample, and a program to launch."""
    built = KEPT / "cache" / "windows-parts"
    vk("build", "whisper", "--platform", PLATFORM, "--cpu", LEVELS, "--quick", "--out", built, env=BUILD_CACHE)
    vk("mirror", f"oci:{built}", f"oci:{folder / 'layout'}", "--engine", "whisper", env=BUILD_CACHE)
    shutil.copyfile(engines.model("whisper"), folder / "model.bin")
    shutil.copyfile(engines.speech(), folder / "speech.wav")
    _compile_programs(folder)
    return folder


if __name__ == "__main__":
    write_test_files(Path(sys.argv[1]).absolute())
