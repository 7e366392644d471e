"""Other people's builds of the engines, as their package managers install them. Each is fetched once and kept."""

import sys

from harness import WORK
from support.tools import run


def _conda_prefix(name, package):
    prefix = WORK / name
    if not prefix.exists():
        run("micromamba", "create", "-qy", "-c", "conda-forge", "-p", prefix, *package)
    return prefix


def _wheel(python, requirement, name):
    """Its title, and the directory to import it from."""
    directory = WORK / name
    if not directory.exists():
        run(python, "-m", "pip", "install", "--only-binary", ":all:", "--target", directory, requirement)
    return next(directory.glob(f"{name}-*.dist-info")).stem.replace("-", " "), directory


def conda(package, program):
    prefix = _conda_prefix(f"conda-{program}", [package])
    version = next(prefix.glob(f"conda-meta/{package.partition('=')[0]}-*.json")).name.split("-")[1]
    return f"conda-forge {version}", prefix / "bin" / program


def pywhispercpp():
    return _wheel(sys.executable, "pywhispercpp==1.5.1", "pywhispercpp")


def faster_whisper():
    return "faster-whisper", _wheel(sys.executable, "faster-whisper==1.2.1", "faster_whisper")[1]
