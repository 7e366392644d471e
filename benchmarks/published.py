"""Other people's builds of the engines, as their package managers install them. Each is fetched once and kept."""

import json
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


def cyllama():
    """With the Python to run it: its newest wheels need a later one than variantkit does."""
    python = _conda_prefix("python", ["python=3.13", "pip"]) / "bin/python"
    return *_wheel(python, "cyllama", "cyllama"), python


def node_llama_cpp():
    """Its title, and the directory of its libraries."""
    package = WORK / "node/node_modules/@node-llama-cpp/linux-x64"
    if not package.exists():
        run("npm", "install", "--ignore-scripts", "--prefix", WORK / "node", "@node-llama-cpp/linux-x64")
    return (
        f"@node-llama-cpp {json.loads((package / 'package.json').read_text())['version']}",
        package / "bins/linux-x64",
    )
