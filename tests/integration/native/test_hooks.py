"""When ggml's source changes under variantkit's hooks, the build stops or says what it left out. Only CMake runs."""

import json
import re
import shutil
from pathlib import Path

import cmake
import ninja
import pytest
from support import engines
from support.tools import need, run

from variantkit.sources.native import NATIVE_SOURCES, additions_for

pytestmark = pytest.mark.long

PROJECT = """cmake_minimum_required(VERSION 3.14)
project(engine C CXX)
add_subdirectory(ggml)
add_executable(program program.cpp)
"""
PROGRAM = "#include <thread>\nint main() { return std::thread::hardware_concurrency(); }\n"
OPTIONS = {
    "CMAKE_MAKE_PROGRAM": Path(ninja.BIN_DIR, "ninja"),
    "CMAKE_PROJECT_INCLUDE": NATIVE_SOURCES / "engine.cmake",
    "BUILD_SHARED_LIBS": "ON",
    "GGML_BACKEND_DL": "ON",
    "GGML_NATIVE": "OFF",
    "GGML_OPENMP": "OFF",
    "VARIANTKIT_HUGE_PAGES": "ON",
    "VARIANTKIT_KERNELS": "ON",
    "VARIANTKIT_TLS_PACKAGE": "",
}
CPU_C, REGISTRY = "ggml/src/ggml-cpu/ggml-cpu.c", "ggml/src/ggml-backend-reg.cpp"
CPU_CMAKE, CPU_CHECK = "ggml/src/ggml-cpu/CMakeLists.txt", "ggml/src/ggml-cpu/arch/x86/cpu-feats.cpp"


class Engine:
    """A real ggml under a small project."""

    def __init__(self, root, name):
        self.root = root
        shutil.copytree(engines.source_tree(name) / "ggml", root / "ggml")
        (root / "CMakeLists.txt").write_text(PROJECT)
        (root / "program.cpp").write_text(PROGRAM)
        self.tree = root.with_name("tree")

    def configure(self, kind, status=0, **options):
        # The CPU module stands in for Vulkan's, which takes long to configure.
        module = "" if kind == "core" else "ggml-cpu"
        options = OPTIONS | {"VARIANTKIT_ADDITIONS": additions_for(kind), "VARIANTKIT_MODULE": module} | options
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        program = Path(cmake.CMAKE_BIN_DIR, "cmake")
        return run(program, "-G", "Ninja", "-S", self.root, "-B", self.tree, *definitions, status=status)

    def configure_changed(self, kind, file, old, new, status=0):
        path = self.root / file
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new))
        try:
            return self.configure(kind, status)
        finally:
            path.write_text(text)


def left_out(configured):
    return re.findall(r"(?m)^-- variantkit left out (.+?): (.+)\.$", configured.stdout)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return Engine(tmp_path_factory.mktemp("hooks") / "source", "whisper")


@pytest.mark.parametrize("name", ["whisper", "llama"])
def test_everything_fits_the_pinned_ggml(engine, tmp_path, name):
    pinned = engine if name == "whisper" else Engine(tmp_path / "source", name)
    assert [line for kind in ("core", "cpu", "vulkan") for line in left_out(pinned.configure(kind))] == []


@pytest.mark.parametrize(
    ("kind", "file", "name", "what"),
    [
        ("core", REGISTRY, "ggml_backend_load_all", "its loader"),
        ("core", REGISTRY, "ggml_backend_load_all_from_path", "its loader"),
        ("core", REGISTRY, "ggml_backend_dev_count", "its loader"),
    ],
)
def test_the_build_stops_and_names_a_required_function_that_is_gone(engine, kind, file, name, what):
    said = " ".join(engine.configure_changed(kind, file, f"{name}(", "renamed(", status=1).stderr.split())

    assert re.search(rf"variantkit cannot add {what}: [^:]*\b{name}\b", said)


def test_the_build_stops_if_ggml_would_ignore_the_choice_of_vulkan_devices(engine):
    change = ["ggml/src/ggml-vulkan/ggml-vulkan.cpp", "GGML_VK_VISIBLE_DEVICES", "GGML_VK_DEVICES"]
    said = " ".join(engine.configure_changed("vulkan", *change, status=1).stderr.split())
    assert "there is no GGML_VK_VISIBLE_DEVICES in ggml's Vulkan backend" in said


@pytest.mark.parametrize(
    ("kind", "file", "old", "new", "what", "reason"),
    [
        ("core", "ggml/src/ggml.c", "= posix_memalign(", "= allocate(", "huge pages", "no posix_memalign in ggml.c"),
        ("core", "program.cpp", "hardware_concurrency", "count", "thread counts", "no hardware_concurrency"),
        ("cpu", CPU_C, "ggml_graph_plan(", "renamed(", "kernels", "no ggml_graph_plan"),  # a comment still names it
        ("cpu", CPU_C, "ggml_cpu_extra_compute_forward(", "renamed(", "kernels", "no ggml_cpu_extra_compute_forward"),
        ("cpu", CPU_C, "ggml_thread_cpu_relax", "relax", "yielding", "0 definitions of ggml_thread_cpu_relax"),
        ("cpu", CPU_C, "(ggml_gelu_f32(f))", "(erf_gelu(f))", "GELU", "ggml_gelu_f32(f));` exactly once"),
        ("cpu", CPU_C, "// NUMA support", "void *table = ggml_table_gelu_f16;", "GELU", "exactly 2 times"),
        ("cpu", CPU_CHECK, "ggml_backend_cpu_x86_score", "score", "CPU check", "0 definitions"),
        ("cpu", CPU_CMAKE, "ggml_add_cpu_backend_features(${GGML_CPU_NAME} x86", "#", "CPU check", "by no target"),
    ],
)
def test_a_speed_up_that_does_not_fit_is_left_out_in_one_line(engine, kind, file, old, new, what, reason):
    [(said_what, said_reason)] = left_out(engine.configure_changed(kind, file, old, new))
    assert what in said_what
    assert reason in said_reason


def test_a_speed_up_is_left_out_whole_and_the_others_stay(engine):
    """With only its first hooks, nothing would ever fill the GELU tables."""
    copy = engine.tree / "variantkit-hooked" / CPU_C
    engine.configure("cpu")
    assert "if (0) ggml_table_gelu_f16" in copy.read_text()

    engine.configure_changed("cpu", CPU_C, "ggml_status ggml_graph_compute(", "ggml_status compute(")

    text = copy.read_text()
    assert not re.search(r"if \(0\) ggml_table|late_gelu_tables", text)
    assert "variantkit_yield_now_and_then();" in text
    assert "#define ggml_graph_plan " in text


def test_a_library_function_that_is_left_out_is_not_wrapped(engine):
    engine.configure("core")
    assert "--wrap=posix_memalign" in (engine.tree / "build.ninja").read_text()
    engine.configure_changed("core", "ggml/src/ggml.c", "= posix_memalign(", "= allocate(")
    assert not re.search("--wrap=posix_memalign|huge_pages", (engine.tree / "build.ninja").read_text())


def test_a_moved_file_is_named(tmp_path):
    moved = Engine(tmp_path / "source", "whisper")
    lists = moved.root / CPU_CMAKE
    for old, new in (("hbm.cpp", "memory.cpp"), ("ggml-cpu.c", "graph.c")):
        lists.with_name(old).rename(lists.with_name(new))
        lists.write_text(lists.read_text().replace(f"ggml-cpu/{old}\n", f"ggml-cpu/{new}\n"))

    reasons = [reason for _, reason in left_out(moved.configure("cpu", VARIANTKIT_KERNELS="OFF"))]

    assert reasons == [*[f"{CPU_C} does not exist"] * 3, "no file matches ggml-cpu/hbm.cpp"]


def test_an_engine_that_does_not_ask_for_openssl_is_told(engine):
    [(what, _)] = left_out(engine.configure("core", VARIANTKIT_TLS_PACKAGE="anywhere"))
    assert what == "its OpenSSL"


def test_an_edit_is_made_whole_or_left_out(engine):
    def edited(*olds):
        edits = json.dumps([{"what": "a change", "file": "program.cpp", "replace": dict.fromkeys(olds, "/*; new*/")}])
        configured = engine.configure("core", VARIANTKIT_EDITS=edits)
        return left_out(configured), "variantkit-hooked/program.cpp" in (engine.tree / "build.ninja").read_text()

    assert edited("return") == ([], True)
    assert "/*; new*/ std::thread" in (engine.tree / "variantkit-hooked/program.cpp").read_text()
    ((what, reason),), is_changed = edited("return", "throw")
    assert (what, "does not hold `throw`" in reason, is_changed) == ("a change", True, False)
    engine.configure("core", VARIANTKIT_EDITS="[]")


def test_shader_extensions_that_glslc_lacks_are_named(tmp_path):
    need("glslc")
    options = {"GGML_VULKAN": "ON", "GGML_CPU": "OFF", "VARIANTKIT_MODULE": "ggml-vulkan"}
    configured = Engine(tmp_path / "source", "whisper").configure("vulkan", **options)
    ((what, _),) = left_out(configured)
    assert len(what.split(", ")) == configured.stdout.count("not supported by glslc")
