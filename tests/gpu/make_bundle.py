"""Makes the bundle from which prove.py builds and tests whisper on a machine with no network."""

import argparse
import json
import platform
import shutil
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

from gpu import prove
from packaging.requirements import Requirement
from support import engines
from support.tools import BUILD_CACHE, REPOSITORY, run, vk

from variantkit.system.files import replacing

LIMIT_BYTES = 60_000_000
TOP = "gpu-proof"
QUANTISATION = "q5_0"
# Imported only to download something.
UNUSED_DEPENDENCIES = {"huggingface-hub", "py-rattler", "unearth"}
# Over half of the wheels' size, and no build runs them.
UNUSED_FILES = ("cmake/data/bin/ctest", "cmake/data/bin/cpack", "zstandard/_cffi.*")
NEWEST_GLIBC_MINOR = 28


def requirements():
    declared = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    return [line for line in declared if Requirement(line).name not in UNUSED_DEPENDENCIES]


def add_packages(site, python, scratch):
    """Unpacked, so that the target needs neither pip nor venv, and so that xz can compress them."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    run(*pip, "wheel", "--no-deps", "--wheel-dir", scratch, REPOSITORY)
    tags = ["linux", "manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, NEWEST_GLIBC_MINOR + 1))]
    target = [f"--python-version={python}", *(f"--platform={tag}_{platform.machine()}" for tag in tags)]
    install = [*pip, "install", "--no-compile", "--only-binary=:all:", "--target", site, *target]
    run(*install, *requirements())
    run(*install, "--no-deps", *scratch.glob("variantkit-*.whl"))
    for pattern in UNUSED_FILES:
        for file in site.glob(pattern):
            file.unlink()
    # A build has this folder on its PATH, and the scripts in it name this machine's Python.
    for script in (site / "bin").iterdir():
        if script.name != "ninja":
            script.unlink()


def add_model(top, scratch):
    home = scratch / "home"
    vk("install", "whisper", "--gpu", "none", "--from", "source", env=BUILD_CACHE | {"VARIANTKIT_HOME": home})
    programs = home / "engines/whisper/bin"
    run(programs / "whisper-quantize", engines.model("whisper"), top / prove.MODEL, QUANTISATION)
    # Or the proof would blame a GPU for the model.
    heard = run(programs / "whisper-cli", *prove.TRANSCRIBE, cwd=top)
    if faults := prove.transcription_faults(heard.stdout, heard.stderr, []):
        raise SystemExit(f"error: The {QUANTISATION} model fails on the CPU: {'; '.join(faults)}.")


def fill(top, python, scratch):
    source = engines.source_tree("whisper")
    shutil.copytree(source, top / "cache/sources" / source.name, symlinks=True)
    shutil.copy(engines.speech(), top / prove.AUDIO)
    shutil.copy(prove.__file__, top)
    commit = run("git", "describe", "--always", "--dirty", "--exclude=*", cwd=REPOSITORY, status=None).stdout.strip()
    made_for = {"python": python, "machine": platform.machine(), "commit": commit or "unknown"}
    (top / prove.MANIFEST).write_text(json.dumps(made_for))
    print("Quantising whisper-tiny", file=sys.stderr)
    add_model(top, scratch)
    print(f"Collecting packages for Python {python}", file=sys.stderr)
    add_packages(top / "site", python, scratch)


def _without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write_archive(top, out, limit=LIMIT_BYTES):
    with replacing(out) as unfinished:
        with tarfile.open(unfinished, "w:xz", preset=2) as archive:
            archive.add(top, TOP, filter=_without_owner)
        if (size := unfinished.stat().st_size) >= limit:
            raise SystemExit(f"error: The bundle would be {size:,} bytes, and must be under {limit:,}.")
    return size


def main():
    parser = argparse.ArgumentParser(prog="tests/gpu/bundle", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(f"out/{TOP}.tar.xz"), help="default: %(default)s")
    parser.add_argument(
        "--python", default=prove.python_version(), metavar="X.Y", help="the GPU machine's; default: %(default)s"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch, TOP)
        fill(top, arguments.python, Path(scratch))
        size = write_archive(top, arguments.out)
    print(f"Wrote {arguments.out} ({size / 1e6:.1f} MB). On the GPU machine, run:")
    print(f"  python3 -m tarfile -e {arguments.out.name} && python3 {TOP}/prove.py --gpu RUNTIME")


if __name__ == "__main__":
    main()
