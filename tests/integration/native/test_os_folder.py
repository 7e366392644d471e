"""Only build/native/os knows the operating system, and it is in the keys of just the parts that compile it."""

import re
import shutil
import sys

import pytest
from support.tools import REPOSITORY, need, run

from variantkit.sources.native import NATIVE_SOURCES, RUNTIME_SOURCES

FILES = sorted(
    file
    for folder in (NATIVE_SOURCES, *RUNTIME_SOURCES.glob("*/native"))
    for file in folder.rglob("*")
    # The launcher is a program for Windows alone.
    if file.is_file() and file.parent not in (NATIVE_SOURCES / "os", NATIVE_SOURCES / "launcher")
)
# Assembly spells its symbols and sections in the way of the object format.
EXCEPTIONS = {NATIVE_SOURCES / "tls/stubs.S"}
# ISO C, the compiler's own headers and two portable libraries. The headers of ISO C++ have no dot in their names.
PORTABLE_HEADER = re.compile(
    r"(assert|ctype|errno|float|inttypes|limits|math|std(arg|atomic|bool|def|int|io|lib)|string|time)\.h"
    r"|(cpuid|immintrin)\.h|(openssl|vulkan)/\w+\.h|\w+"
)
SYSTEM_MACRO = re.compile(r"\b(__(APPLE|MACH|ELF|GLIBC|linux|unix|MINGW\d+)__|_WIN\d+|_MSC_VER|_[A-Z_]+_SOURCE)\b")
SYSTEM_IN_CMAKE = re.compile(r"\b(APPLE|LINUX|UNIX|WIN32|MINGW|MSVC|PLATFORM_ID|CMAKE_(HOST_)?SYSTEM_NAME)\b")


def system_specifics(text):
    headers = re.findall(r"(?m)^\s*#\s*include\s*<(.+?)>", text)
    words = [found[0] for pattern in (SYSTEM_MACRO, SYSTEM_IN_CMAKE) for found in pattern.finditer(text)]
    return [header for header in headers if not PORTABLE_HEADER.fullmatch(header)] + words


def test_no_other_file_includes_a_systems_header_or_asks_which_system_it_is():
    found = {file: words for file in FILES if (words := system_specifics(file.read_text()))}
    assert found.keys() == EXCEPTIONS, found


@pytest.mark.parametrize(
    ("file", "word"), [("posix.c", "unistd.h"), ("linux.c", "__GLIBC__"), ("os.cmake", "CMAKE_SYSTEM_NAME")]
)
def test_that_search_finds_them_in_the_os_folder(file, word):
    assert word in system_specifics((NATIVE_SOURCES / "os" / file).read_text())


def test_the_loader_the_probe_and_the_self_test_call_only_iso_c():
    """POSIX adds functions to ISO C's headers too, such as strsep and setenv. Strict mode hides them."""
    sources = [file for folder in ("core", "probe") for file in (NATIVE_SOURCES / folder).rglob("*.c")]
    definitions = ["-DVARIANTKIT_WITHOUT_GGML_HEADERS", "-DRUNTIMES=", "-DCPUS_PER_THREAD=1"]
    run("cc", "-std=c11", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", *definitions, *sources)


def test_each_system_implements_every_function():
    declared = set(re.findall(r"(?m)^\w.*?\b(os_\w+)\(", (NATIVE_SOURCES / "os/os.h").read_text()))
    for system in ("linux", "darwin"):
        files = [file for prefix in ("posix", system) for file in NATIVE_SOURCES.glob(f"os/{prefix}*.c")]
        defined = [name for file in files for name in re.findall(r"(?m)^\w.*?\b(os_\w+)\(", file.read_text())]
        assert sorted(defined) == sorted(declared), system


def test_windows_implements_all_but_what_it_has_no_use_for():
    header, _, sockets = (NATIVE_SOURCES / "os/os.h").read_text().partition("// Unix sockets")
    function = re.compile(r"(?m)^\w.*?\b(os_\w+)\(")
    defined = {name for file in NATIVE_SOURCES.glob("os/windows*.c") for name in function.findall(file.read_text())}
    assert set(function.findall(header)) - defined == {"os_has_arm_feature"}
    assert defined.isdisjoint(function.findall(sockets))


def test_a_binary_that_only_limits_threads_neither_listens_nor_opens_libraries(tmp_path):
    """All of an engine's binaries link os/. The builder would take one that links `listen` for a server."""
    need("ar", "nm")
    sources = [file for prefix in ("posix", "linux") for file in NATIVE_SOURCES.glob(f"os/{prefix}*.c")]
    run("cc", "-c", "-fPIC", "-Wall", "-Wextra", "-Werror", *sources, cwd=tmp_path)
    run("ar", "rcs", "os.a", *tmp_path.glob("*.o"), cwd=tmp_path)
    threads = ["-DCPUS_PER_THREAD=1", NATIVE_SOURCES / "core/threads.c"]
    run("cc", "-shared", "-fPIC", *threads, "os.a", "-o", "engine.so", cwd=tmp_path)

    symbols = set(re.findall(r" [A-Za-z] (\w+)", run("nm", "-D", tmp_path / "engine.so").stdout))

    assert "sched_getaffinity" in symbols
    assert not {name for name in symbols if name in ("listen", "dlopen") or name.startswith("os_")}


KEYS_AFTER_EACH_CHANGE = """
import sys
from variantkit.config.project import Project
from variantkit.plan import Planner
from variantkit.sources.native import NATIVE_SOURCES
from variantkit.sources.sources import Sources, native_key

project = Project.load()

def keys():
    native_key.cache_clear()
    planner = Planner.for_any_machine(Sources(project, "whisper").inputs, project.variants, "linux/x86_64")
    gpus = {toolkit.runtime: planner.gpu(toolkit) for toolkit in planner.usable_toolkits()}
    return {name: each.part.key for name, each in ({"core": planner.core(), "cpu": planner.cpu("x64")} | gpus).items()}

assert NATIVE_SOURCES.is_relative_to(sys.argv[1])
for name in sys.argv[2:]:
    before = keys()
    with (NATIVE_SOURCES / name).open("a") as file:
        file.write("\\n")
    print(*sorted(part for part, key in keys().items() if key != before[part]))
"""


def test_a_change_gives_new_keys_to_the_parts_that_read_the_file(tmp_path):
    for name in ("build", "recipes"):
        shutil.copytree(REPOSITORY / name, tmp_path / name)
    shutil.copy(REPOSITORY / "variants.toml", tmp_path)
    using_the_copy = "import pathlib, sys, variantkit.config as data; data.BUILT_IN = pathlib.Path(sys.argv[1])"
    expected = {
        "os/posix.c": "core cpu vulkan",
        "hooks.cmake": "core cpu vulkan",
        "os/os.cmake": "core cpu cuda rocm sycl vulkan",
        "core/threads.c": "core",
        "cpu/yielding.h": "cpu",
    }

    printed = run(sys.executable, "-c", using_the_copy + KEYS_AFTER_EACH_CHANGE, tmp_path, *expected).stdout

    assert dict(zip(expected, printed.splitlines(), strict=True)) == expected
