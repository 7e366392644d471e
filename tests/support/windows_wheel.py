"""variantkit's own wheel for Windows, cross-compiled from this checkout, and the compiler that makes it."""

import os
import sys
from unittest import mock

from support.tools import BUILD_CACHE, REPOSITORY, run
from variantkit.config.project import Project
from variantkit.reporter import SILENT
from variantkit.toolchains.toolchain import Toolchain


def mingw_compiler():
    with mock.patch.dict(os.environ, BUILD_CACHE):
        toolchain = Toolchain(Project.load(), "portable", "windows/x86_64")
        toolchain.provision(None, SILENT)
        return toolchain.compilers(None).cc


def windows_wheel(folder):
    """Builds it into `folder`, and returns its path. It takes about 20 seconds, so ask once for a session."""
    run(sys.executable, REPOSITORY / ".ci/windows_wheel.py", folder, env=BUILD_CACHE)
    (wheel,) = folder.glob("variantkit-*-py3-none-win_amd64.whl")
    return wheel
