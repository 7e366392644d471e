"""Fails unless every dependency installs from a wheel on each supported platform. Takes a pyproject.toml."""

import ast
import os
import subprocess
import sys
from itertools import product
from pathlib import Path

# uv evaluates markers for the platform that it is given; pip's --platform does not.
PLATFORMS = (
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "aarch64-apple-darwin",
    "x86_64-unknown-linux-musl",
    "x86_64-pc-windows-msvc",
)
PYTHONS = ("3.11", "3.14")
OLDEST_MACOS = "13.0"


def environment() -> dict[str, str]:
    """With pip's index and certificates, since uv reads none of pip's settings."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    settings = dict(line.split("=", 1) for line in listed.splitlines())
    found = {}
    for option, variable in (("index-url", "UV_DEFAULT_INDEX"), ("cert", "SSL_CERT_FILE")):
        for section in ("global", "install", ":env:"):
            if value := settings.get(f"{section}.{option}"):
                found[variable] = ast.literal_eval(value)
    return found | dict(os.environ) | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}


def fault(project: Path, platform: str, python: str, env: dict[str, str]) -> str | None:
    resolve = [sys.executable, "-m", "uv", "pip", "compile", "--no-header", "--no-annotate", "--no-python-downloads"]
    resolve += ["--python-platform", platform, "--python-version", python]
    # Told to take only wheels, a resolver falls back to old releases. A user's pip takes the newest and compiles it.
    chosen = subprocess.run([*resolve, str(project)], env=env, capture_output=True, text=True, check=False)
    if chosen.returncode:
        return chosen.stderr
    wheels_only = [*resolve, "--only-binary", ":all:", "-"]
    wheels = subprocess.run(wheels_only, input=chosen.stdout, env=env, capture_output=True, text=True, check=False)
    return wheels.stderr if wheels.returncode else None


def main() -> int:
    project, env = Path(sys.argv[1]), environment()
    status = 0
    for platform, python in product(PLATFORMS, PYTHONS):
        found = fault(project, platform, python, env)
        print(f"{platform}, Python {python}: {'FAILED' if found else 'all wheels'}")
        if found:
            print(found)
            status = 1
    return status


if __name__ == "__main__":
    raise SystemExit(main())
