import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.releases import Variation
from support.tools import unavailable

from variantkit import api


@pytest.fixture(scope="session")
def files():
    if not (folder := os.environ.get("VARIANTKIT_TEST_WINDOWS_FILES")):
        unavailable("VARIANTKIT_TEST_WINDOWS_FILES, a folder that support/wine.py has written on Linux")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def first_install(files, tmp_path_factory):
    """A home with revision 1 installed, from a layout that has since gained revision 2."""
    folder = tmp_path_factory.mktemp("first")
    release = Variation(files / "layout", folder / "layout")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VARIANTKIT_CACHE", str(folder / "cache"))
        api.install("whisper", source=release.ref, gpu="none", home=folder / "home")
    release.publish(revision=2)
    return folder / "home"


@pytest.fixture
def installed(first_install, home):
    """A copy of that home. As in the original, each installed file is a hard link to the store's."""
    copies = {}

    def copy(source, target):
        first = copies.setdefault(Path(source).stat().st_ino, target)
        return shutil.copy2(source, target) if first == target else os.link(first, target)

    shutil.copytree(first_install, home, copy_function=copy)
    return home


@pytest.fixture
def running_engine(files):
    """Starts whisper, which has loaded its model and then waits for audio on stdin."""

    @contextmanager
    def running(launcher):
        # With no -of, audio from stdin is transcribed to the console and not to stdout.
        command = [launcher, "-m", files / "model.bin", "-t", "2", "-bs", "1", "-of", "unused", "-f", "-"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as engine:
            try:
                assert any(b"model size" in line for line in engine.stderr)
                yield engine
            finally:
                engine.kill()

    return running
