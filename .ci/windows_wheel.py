"""Cross-compiles the win_amd64 wheel on Linux, with the pinned MinGW. Takes the folder to write it to."""

import os
import subprocess
import sys
from pathlib import Path

from variantkit.archives.extraction import EPOCH
from variantkit.config.project import Project
from variantkit.model.policy.toolchain import PORTABLE_TOOLCHAIN
from variantkit.reporter import SILENT
from variantkit.toolchains.toolchain import Toolchain

REPOSITORY = Path(__file__).resolve().parents[1]


def main() -> int:
    toolchain = Toolchain(Project.load(), PORTABLE_TOOLCHAIN, "windows/x86_64")
    toolchain.provision(None, SILENT)
    env = {
        "VARIANTKIT_CROSS_WHEEL": "win_amd64",  # see pyproject.toml
        "CC": str(toolchain.compilers(None).cc),
        "SOURCE_DATE_EPOCH": str(EPOCH),  # or `strip` would write the time into each binary
    }
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", sys.argv[1], str(REPOSITORY)]
    return subprocess.run(pip, env=os.environ | env, check=False).returncode


if __name__ == "__main__":
    raise SystemExit(main())
