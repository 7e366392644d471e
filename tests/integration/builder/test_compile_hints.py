"""A recipe's [[compile]] tables, and what a second build of a core compiles."""

import re
from pathlib import Path

import pytest
from support import engines
from support.tools import need, run, vk

from variantkit.builder.build_graph import files_read
from variantkit.config.project import Project
from variantkit.model.recipe.tables import CompileHint, hint_options
from variantkit.sources.native import additions_for

pytestmark = pytest.mark.long

REPORT = """
#include <cstdio>
#include "../level.h"
void NAME() { printf("NAME %s %d %s\\n", LEVEL, MARK, __INCLUDE_LEVEL__ ? "joined" : "alone"); }
"""
LEVEL = """
#pragma once
#ifdef __OPTIMIZE_SIZE__
#define LEVEL "small"
#elif defined __OPTIMIZE__
#define LEVEL "fast"
#else
#define LEVEL "none"
#endif
#ifndef MARK
#define MARK 0
#endif
template <class T> __attribute__((noinline)) const char *shared_template() { static T calls; calls++; return LEVEL; }
"""
CMAKE = """
cmake_minimum_required(VERSION 3.25)
project(hinted CXX)
add_library(cold SHARED src/cold_a.cpp src/cold_b.cpp src/cold_own.cpp src/cold_hooked.cpp)
add_library(mixed SHARED src/cold_first.cpp src/hot.cpp)
set_property(SOURCE src/cold_own.cpp PROPERTY COMPILE_DEFINITIONS MARK=3)
add_executable(main main.cpp)
target_link_libraries(main cold mixed)
include({core}/../os/os.cmake)
include({core}/../hooks.cmake)
variantkit_hook(${{CMAKE_SOURCE_DIR}}/src/cold_hooked.cpp cold_hooked "puts(\\"hook\\");")
variantkit_apply_hooks()
include({core}/compile_hints.cmake)
"""
FILES = ("cold_a", "cold_b", "cold_own", "cold_hooked", "cold_first", "hot")


def built(directory, compiler, hints):
    """What CMake said, and what each file of a small project says of how it was compiled."""
    need(compiler)
    source, tree = directory / "source", directory / "tree"
    (source / "src").mkdir(parents=True)
    (source / "level.h").write_text(LEVEL)
    (source / "CMakeLists.txt").write_text(CMAKE.format(core=additions_for("core")))
    for name in FILES:
        uses_template = f"const char *template_of_{name}() {{ return shared_template<int>(); }}"
        (source / f"src/{name}.cpp").write_text(REPORT.replace("NAME", name) + uses_template)
    declarations, calls = "".join(f"void {name}();" for name in FILES), "".join(f"{name}();" for name in FILES)
    template = 'printf("template %s\\n", template_of_hot());'
    main = f"#include <cstdio>\n{declarations} const char *template_of_hot(); int main() {{ {calls} {template} }}"
    (source / "main.cpp").write_text(main)
    options = [f"-D{name}={value}" for name, value in hint_options(hints).items()]
    options += ["-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_CXX_COMPILER={compiler}"]
    said = run("cmake", "-G", "Ninja", "-S", source, "-B", tree, *options).stdout
    run("cmake", "--build", tree)
    return said, run(tree / "main").stdout.splitlines()


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_each_file_follows_its_first_hint_and_hot_code_keeps_its_own_templates(tmp_path, compiler):
    hints = [
        CompileHint(files=["src/cold_first.cpp"], optimize="0", defines=["MARK=7"]),
        CompileHint(files=["src/cold_*.cpp", "src/gone.cpp"], optimize="s", together=4),
    ]

    said, lines = built(tmp_path, compiler, hints)

    assert lines == [
        "cold_a small 0 joined",
        "cold_b small 0 joined",
        "cold_own small 3 alone",
        "hook",
        "cold_hooked small 0 alone",
        "cold_first none 7 alone",
        "hot fast 0 alone",
        "template fast",
    ]
    assert re.findall(r"compile hints: no file matches (\S+)\.\n", said) == ["src/gone.cpp"]
    read = files_read(tmp_path / "tree", ["main"], tmp_path / "source")
    assert {path.stem for path in read} == {*FILES, "level", "main"}


def hinted_project(directory, hint):
    engines.standin_project(directory, f"[[compile]]\n{hint}")
    return ["build", "qwentts", "--project", directory, "--quick", "--out", directory / "out"]


def test_a_hint_that_breaks_the_build_is_dropped_with_a_warning(standin, tmp_path):
    build = hinted_project(tmp_path, 'files = ["src/main.c"]\ndefines = ["FAULT_SYNTAX"]')

    message = " ".join(vk(*build, "--parts", "core", env=standin[1]).stderr.split())

    assert "core was built without the compile hints" in message
    assert "this source does not compile" in Path(re.search(r"The reason is in (\S+)", message)[1]).read_text()


def test_what_a_build_leaves_out_is_a_warning(standin, tmp_path):
    build = hinted_project(tmp_path, 'files = ["src/gone.cpp"]\noptimize = "1"')
    message = " ".join(vk(*build, "--parts", "core", env=standin[1]).stderr.split())
    assert "core was built without some compile hints: no file matches src/gone.cpp." in message


def test_one_more_program_compiles_only_its_own_files_even_after_a_module(standin, tmp_path):
    build = hinted_project(tmp_path, 'files = ["src/*.cpp"]\noptimize = "1"\ntogether = 2')
    recipe = tmp_path / "recipes/qwentts.toml"
    whole = recipe.read_text()
    recipe.write_text(whole.replace(', "tts-server"]', "]"))
    assert "built without" not in vk(*build, "--cpu", "x64", env=standin[1]).stderr
    recipe.write_text(whole)

    vk(*build, "--parts", "core", env=standin[1])

    logs = Path(standin[1]["VARIANTKIT_CACHE"], "logs").glob("qwentts-core-*.log")
    # Other tests write logs to the same cache at the same time. A log's name ends with the start of its part's key.
    own_parts = Path(build[build.index("--out") + 1], "index.json").read_text()
    logs = [path for path in logs if path.stem.rpartition("-")[2] in own_parts]
    log = max(logs, key=lambda path: path.stat().st_mtime).read_text()
    assert "--target qwen-tts qwen-codec tts-server" in log
    assert set(re.findall(r"Building \w+ object \S*CMakeFiles/(\S+?)\.dir", log)) <= {"tts-server"}


@pytest.mark.parametrize("engine", ["whisper", "llama"])
def test_every_built_in_hint_names_a_file_that_no_earlier_one_took(engine):
    source, taken = engines.source_tree(engine), set()
    for hint in Project.load().recipe(engine).compile:
        for pattern in hint.files:
            files = set(source.glob(pattern))
            assert files - taken, pattern
            taken |= files
