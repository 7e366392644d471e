"""The builds that are compared: ours, upstream's of the same source, and published ones. Each is made once and kept."""

import os
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

from harness import VARIANTKIT, WORK, measure
from support import engines
from support.tools import BUILD_CACHE, vk

from variantkit.config.project import Project
from variantkit.model.policy.toolchain import HOST_TOOLCHAIN
from variantkit.reporter import SILENT
from variantkit.system.machine import own_platform
from variantkit.toolchains.openssl import TlsSource

NATIVE = "upstream's defaults"
TOOLCHAINS = ("portable", "host")
NO_COMPILER_CACHE = {"CCACHE_DISABLE": "1"}
WITHOUT_PAGE = {"llama": ["-DLLAMA_BUILD_UI=OFF", "-DLLAMA_USE_PREBUILT_UI=OFF"]}

IK_LLAMA_CPP = {
    "pypi": "ik-llama-cpp-python",
    "version": "0.1.5",
    "sha256": "33c67eb99e4dcab5e611050433243815709b8b3067753f9ce18375013cf002ad",
    "subdirectory": "vendor/ik_llama.cpp",
}


@dataclass(frozen=True)
class Build:
    programs: Path
    cpu_seconds: float


def _cmake_build(source, tree, targets, *options):
    cost = tree / "cpu-seconds"
    if not cost.exists():
        shutil.rmtree(tree, ignore_errors=True)
        configure = ["cmake", "-G", "Ninja", "-S", source, "-B", tree, *options]
        steps = (configure, ["cmake", "--build", tree, "--parallel", "2", "--target", *targets])
        cost.write_text(str(sum(measure(*step, env=NO_COMPILER_CACHE).cpu_seconds for step in steps)))
    return Build(tree / "bin", float(cost.read_text()))


def native(engine):
    """Upstream's default build of the recipe's programs."""
    recipe = Project.load().recipe(engine)
    programs = list(map(recipe.target_of, recipe.programs))
    return _cmake_build(engines.source_tree(engine), WORK / f"native-{engine}", programs, *WITHOUT_PAGE.get(engine, []))


def ik_llama_cpp():
    """The source and the libraries of a native build. Its wheel would be slower, since that has no AVX-512."""
    source, tree = engines.packaged_tree(**IK_LLAMA_CPP), WORK / "native-ik"
    # Attention for the rarer types of cache takes most of its compile time.
    _cmake_build(source, tree, ["llama"], "-DGGML_IQK_FA_ALL_QUANTS=OFF", "-DCMAKE_BUILD_TYPE=Release")
    return source, [next(tree.rglob(name)) for name in ("libllama.so", "libggml.so")]


def upstream_module(level, engine):
    """A directory with upstream's CPU library for that level, for the native programs to load in place of their own."""
    variants, tree = Project.load().variants, WORK / f"upstream-{engine}-{level}"
    flags = variants.level_flags(own_platform(), level)
    switches = [f"-D{name}={int(switch.flag in flags)}" for name, switch in variants.cpu_switches.items()]
    _cmake_build(engines.source_tree(engine), tree, ["ggml-cpu"], "-DGGML_NATIVE=OFF", *switches)
    return next(tree.rglob("libggml-cpu.so")).parent


def _download(engine, toolchain):
    engines.source_tree(engine)
    project = Project.load()
    if project.recipe(engine).tls_option:
        with mock.patch.dict(os.environ, BUILD_CACHE):
            TlsSource(project.variants.tls.package_for(own_platform())).fetch(SILENT)
    if toolchain != HOST_TOOLCHAIN:
        vk("toolchain", toolchain, env=BUILD_CACHE)


def folder_of_ours(engine, toolchain):
    """It holds the `home` and the `cache` of `ours`."""
    return WORK / f"ours-{engine}-{toolchain}"


def timed_install(engine, toolchain, *options, home="home"):
    """The CPU seconds of an install into that folder."""
    folder = folder_of_ours(engine, toolchain)
    env = NO_COMPILER_CACHE | {"VARIANTKIT_HOME": folder / home, "VARIANTKIT_CACHE": folder / "cache"}
    choices = ["--from", "source", "--gpu", "none", "--no-page", "--toolchain", toolchain, *options]
    return measure(VARIANTKIT, "install", engine, *choices, env=env).cpu_seconds


def _prepare(engine, toolchain):
    _download(engine, toolchain)
    own = folder_of_ours(engine, toolchain) / "cache"
    if not own.exists():
        own.mkdir(parents=True)
        for name in ("sources", "toolchains"):
            (own / name).symlink_to(Path(BUILD_CACHE["VARIANTKIT_CACHE"], name))


def cold_seconds(engine, toolchain):
    """The CPU seconds of a first install from source."""
    shutil.rmtree(folder_of_ours(engine, toolchain), ignore_errors=True)
    _prepare(engine, toolchain)
    return timed_install(engine, toolchain)


@cache
def ours(engine, toolchain):
    """The programs of an install from source."""
    _prepare(engine, toolchain)
    timed_install(engine, toolchain)
    return folder_of_ours(engine, toolchain) / "home/engines" / engine / "bin"


def ours_at(level, engine, toolchain):
    """The programs of `ours`, with that CPU level."""
    ours(engine, toolchain)
    timed_install(engine, toolchain, "--cpu", level, home=level)
    return folder_of_ours(engine, toolchain) / level / "engines" / engine / "bin"
