"""os.h and os.cmake for Windows: small programs, built as a part's are and run under Wine."""

import ctypes
import random
import re
import shutil
from pathlib import Path

import cmake
import ninja
import pytest
from support import engines
from support.tools import run
from support.windows_wheel import mingw_compiler

from variantkit.sources.native import NATIVE_SOURCES

pytestmark = pytest.mark.long

PROJECT = """
cmake_minimum_required(VERSION 3.24)
project(trial C)
include(${NATIVE}/os/os.cmake)
add_executable(os_calls os_calls.c)
target_include_directories(os_calls PRIVATE ${NATIVE}/os)
variantkit_os_accept_any_path(os_calls)
foreach(name vectors plain_vectors)
  add_executable(${name} vectors.c)
  target_compile_options(${name} PRIVATE -mavx)
endforeach()
add_library(needed SHARED needed.c)
add_library(module SHARED module.c)
target_link_libraries(module PRIVATE needed)
foreach(target os_calls variantkit-os vectors needed module)
  variantkit_os_finish_target(${target})
endforeach()
"""
# A register is spilled to two places on the stack, 16 bytes apart, so one of them is not aligned for AVX.
# conda-forge's GCC never emits this instruction, but MinGW's usual GCC does, so it is written out.
VECTORS = """
#include <stdio.h>
int main(void) {
    _Alignas(16) char slots[48];
    __asm__ volatile("vmovaps %%ymm0, (%0); vmovaps %%ymm0, 16(%0)" : : "r"(slots) : "memory");
    printf("ran");
}
"""
SOURCES = {
    "CMakeLists.txt": PROJECT,
    "vectors.c": VECTORS,
    "needed.c": "int needed(void) { return 1; }",
    "module.c": "int needed(void); int module(void) { return needed(); }",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for name, text in SOURCES.items():
        (folder / name).write_text(text)
    shutil.copy(engines.HERE / "native/os_calls.c", folder)
    defined = {
        "SYSTEM_NAME": "Windows",
        "C_COMPILER": mingw_compiler(),
        "C_FLAGS": "-O1",
        "MAKE_PROGRAM": f"{ninja.BIN_DIR}/ninja",
    }
    options = [f"-DNATIVE={NATIVE_SOURCES}", *(f"-DCMAKE_{name}={value}" for name, value in defined.items())]
    run(Path(cmake.CMAKE_BIN_DIR, "cmake"), "-G", "Ninja", *options, ".", cwd=folder)
    run(defined["MAKE_PROGRAM"], cwd=folder)
    return folder


@pytest.fixture
def call(wine, built):
    return lambda *words, **options: wine.run(built / "os_calls.exe", *words, **options).stdout


def test_avx_code_runs_at_either_alignment_of_the_stack(wine, built):
    assert wine.run(built / "vectors.exe").stdout == "ran"
    assert wine.run(built / "plain_vectors.exe", status=None).returncode != 0


def test_a_long_path_outside_ascii_is_opened_with_the_prefix(call, tmp_path):
    file = tmp_path.joinpath(*["模型 é" * 12] * 5, "model.bin")
    file.parent.mkdir(parents=True)
    file.write_text("x")
    relative = file.relative_to(tmp_path).as_posix()
    for path in (file, relative, f"../{tmp_path.name}/{relative}"):
        assert call("read", path, cwd=tmp_path).split() == ["x", "x", "refused"]


def test_patterns_match_as_they_do_on_linux(call):
    seeded, pieces = random.Random(1), ["a", "b", "-", "*", "?", "[ab]", "[!a]", "[a-c]", "[]a]", "[a-]", "]"]
    cases = [
        (
            "".join(seeded.choices(pieces, k=seeded.randrange(5))),
            "".join(seeded.choices("abc-]", k=seeded.randrange(5))),
        )
        for _ in range(3000)
    ]
    expected = "".join(
        str(int(ctypes.CDLL(None).fnmatch(pattern.encode(), text.encode(), 0) == 0)) for pattern, text in cases
    )
    assert expected.count("1") > 100
    assert call("match", input="".join(f"{pattern} {text}\n" for pattern, text in cases)) == expected


def test_a_child_gets_its_words_as_they_are(call, built):
    words = ["", "two words", 'a"b', "back\\", '\\"', "%PATH% & ^", "é模"]
    printed = call("child", built / "os_calls", "echo", *words, env={"MILLISECONDS": 60000})
    assert printed == "".join(f"<{word}>" for word in words)


def test_a_silent_child_times_out(call, built):
    call("child", built / "os_calls", "sleep", env={"MILLISECONDS": 100}, status=4)


def test_a_child_is_not_taken_from_the_working_directory(call, built):
    call("child", "vectors", cwd=built, status=3)
    assert call("child", "vectors", env={"WINEPATH": built, "MILLISECONDS": 60000}) == "ran"


def test_a_variable_reaches_every_c_runtime(call):
    assert call("variable").splitlines() == ["first first first", "first first first", "- - -"]


def test_no_library_comes_from_the_working_directory_or_path_and_a_missing_one_is_named(wine, built, tmp_path):
    for folder, name in (("lib", "module.dll"), ("elsewhere", "needed.dll"), ("bin", "os_calls.exe")):
        (tmp_path / folder).mkdir()
        shutil.copy(built / name, tmp_path / folder)

    def opening(name):
        planted = {"cwd": tmp_path / "elsewhere", "env": {"WINEPATH": tmp_path / "elsewhere"}}
        return wine.run(tmp_path / "bin/os_calls.exe", "open", name, **planted).stdout

    assert opening("needed.dll").splitlines() == ["needed.dll: no such file", "absent"]
    assert opening(tmp_path / "lib/module.dll").endswith(
        "module.dll: it needs needed.dll, which was not found\npresent"
    )
    shutil.copy(built / "needed.dll", tmp_path / "lib")
    assert opening(tmp_path / "lib/module.dll").splitlines() == ["opened", "present"]
    (tmp_path / "lib/module.dll").write_bytes(b"MZ" + bytes(100))
    assert re.search(r"module\.dll: .*\(Windows error \d+\)\npresent", opening(tmp_path / "lib/module.dll"))


def test_an_affinity_mask_limits_the_cpus(call):
    before, after, online = map(int, call("cpus").split())
    assert before >= online
    assert after == 1 or online == 1


def test_the_settings_file_is_held_by_a_shared_lock(call, tmp_path):
    (tmp_path / "é.conf").write_text("text")
    assert call("lock", tmp_path / "é.conf").split() == ["0", "1", "text"]
