"""Cross-compiles the win_amd64 wheel on Linux, with the pinned MinGW. Takes the folder to write it to."""

import os
import subprocess
import sys
from pathlib import Path

from variantkit.archives.extraction import EPOCH
from variantkit.config.project import Project
from variantkit.model.policy.toolchain import PORTABLE_TOOLCHAIN
from variantkit.reporter import Reporter
from variantkit.toolchains.toolchain import Toolchain

REPOSITORY = Path(__file__).resolve().parents[1]


def main() -> int:
    toolchain = Toolchain(Project.load(), PORTABLE_TOOLCHAIN, "windows/x86_64")
    toolchain.provision(None, Reporter())
    defined = {"SYSTEM_NAME": "Windows", "SYSTEM_PROCESSOR": "x86_64", "C_COMPILER": toolchain.compilers(None).cc}
    settings = [f"--config-settings=cmake.define.CMAKE_{name}={value}" for name, value in defined.items()]
    # The first names the wheel's platform. With the second, `strip` writes no time of its own into the binaries.
    env = os.environ | {"_PYTHON_HOST_PLATFORM": "win-amd64", "SOURCE_DATE_EPOCH": str(EPOCH)}
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", sys.argv[1], *settings, str(REPOSITORY)]
    return subprocess.run(pip, env=env, check=False).returncode


if __name__ == "__main__":
    raise SystemExit(main())
