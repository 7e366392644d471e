"""Archives like those that the engines' makers release: the pinned sources, built with upstream's release settings."""

import re
import shutil
import tarfile
from pathlib import Path

from support import engines
from support.tools import KEPT, need, run
from support.windows_wheel import mingw_compiler
from variantkit.config.project import Project
from variantkit.model.base import key_of
from variantkit.system.files import locked, scratch_directory

WHISPER, LLAMA = "ggml-org/whisper.cpp", "ggml-org/llama.cpp"
WHISPER_ARCHIVE, LLAMA_ARCHIVE = "whisper-bin-ubuntu-x64.tar.gz", "llama-b9222-bin-ubuntu-x64.tar.gz"
LEVELS = ("x64", "haswell")
"""Upstream builds all 14, which would take minutes more."""

_OPTIONS = {
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_INSTALL_RPATH": "$ORIGIN",
    "CMAKE_BUILD_WITH_INSTALL_RPATH": "ON",
    "GGML_BACKEND_DL": "ON",
    "GGML_NATIVE": "OFF",
    "GGML_CPU_ALL_VARIANTS": "ON",
}
_OWN_OPTIONS = {
    "whisper": {"WHISPER_BUILD_TESTS": "OFF"},
    # Its page would be downloaded.
    "llama": {
        "LLAMA_BUILD_EXAMPLES": "OFF",
        "LLAMA_BUILD_TESTS": "OFF",
        "GGML_RPC": "ON",
        "LLAMA_BUILD_UI": "OFF",
        "LLAMA_USE_PREBUILT_UI": "OFF",
    },
}


def _keep_only(levels, tree):
    script = tree / "ggml/src/CMakeLists.txt"
    others = rf"(?m)^ *ggml_add_cpu_backend_variant\((?!({'|'.join(levels)})\b).*$"
    script.write_text(re.sub(others, "", script.read_text()))


def _for_windows():
    """Upstream compiles with MSVC, which does not run here. The runtime is linked in, as Windows has none for GCC."""
    compiler = Path(mingw_compiler())
    return {
        "CMAKE_SYSTEM_NAME": "Windows",
        "CMAKE_SYSTEM_PROCESSOR": "AMD64",
        "CMAKE_C_COMPILER": str(compiler),
        "CMAKE_CXX_COMPILER": str(compiler.with_name(compiler.name.replace("gcc", "g++"))),
        "BUILD_SHARED_LIBS": "ON",
        "GGML_OPENMP": "OFF",
        **{f"CMAKE_{language}_FLAGS": "-Wa,-muse-unaligned-vector-move" for language in ("C", "CXX")},
        **{f"CMAKE_{kind}_LINKER_FLAGS": "-static -Wl,--exclude-libs,ALL" for kind in ("EXE", "SHARED", "MODULE")},
    }


def release_build(engine, levels=LEVELS, *, for_windows=False):
    """The directory that upstream's workflow archives."""
    need("cmake", "ninja")
    options = _OPTIONS | _OWN_OPTIONS[engine] | (_for_windows() if for_windows else {})
    source = Project.load().recipe(engine).source
    built = KEPT / "upstream" / f"{engine}-{key_of(source.model_dump(exclude_defaults=True), options, levels)}"
    with locked(built.with_suffix(".lock")):
        if not built.exists():
            with scratch_directory(built.parent) as scratch:
                tree = shutil.copytree(engines.source_tree(engine), scratch / "source")
                _keep_only(levels, tree)
                defines = [f"-D{name}={value}" for name, value in options.items()]
                defines.append(f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={scratch / 'build/bin'}")
                run("cmake", "-G", "Ninja", "-S", tree, "-B", scratch / "build", *defines)
                run("cmake", "--build", scratch / "build", "--parallel", "2")
                shutil.copy(tree / "LICENSE", scratch / "build/bin")
                (scratch / "build/bin").rename(built)
    return built


def archived(path, *directories, level=1):
    """Writes a .tar.gz with the directories' files in one folder, as upstream's have them."""
    with tarfile.open(path, "w:gz", compresslevel=level) as archive:
        for file in sorted(file for directory in directories for file in directory.iterdir()):
            archive.add(file, f"engine/{file.name}")
    return path
