"""The audit on PE files: published builds, and small ones with the same traits."""

import re
import shutil
import struct
import tarfile
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import packages, releases
from support.hosts import HASWELL, SSE42, cuda, host, host_file, rocm
from support.pe_files import assembled, hip_module, pe_file, runtime_dll
from support.tools import run, vk, vk_json

from variantkit import api
from variantkit.audit.linker import Linker
from variantkit.audit.tree import read_binaries, read_files
from variantkit.binaries import x86, x86_capstone
from variantkit.config.project import Project
from variantkit.errors import BuildError, CorruptError
from variantkit.model.release.part import Part, Requirements
from variantkit.parts.checks import PartChecks

pytestmark = pytest.mark.long

VARIANTS = Project.load().variants
AVX2 = "vpaddd %ymm0, %ymm1, %ymm2"
MUTEX = {"MSVCP140.dll": ["_Mtx_lock"]}


def windows(flags=HASWELL, **fields):
    return host(flags, os="windows", **fields)


def test_a_wheel_that_visual_cpp_built_for_avx2(tmp_path):
    wheel = packages.wheel("pywhispercpp", "1.5.1", "win_amd64")
    old = host_file(tmp_path / "host.json", SSE42, os="windows", msvc_runtime="14.29")

    report = vk_json("audit", wheel, "--host", old, status=3)

    assert (report["cpu_flags"], report["uncertain"]) == (["avx", "avx2", "bmi2", "f16c", "fma"], [])
    assert all("ggml-cpu" in each["file"] for each in report["evidence"])
    assert (report["msvc_runtime"], report["host_libraries"]) == ("14.44", ["python311.dll"])
    cpu, runtime = report["problems"]
    assert "0xC000001D" in cpu
    assert "14.44, and this host has 14.29" in runtime
    assert "comes with 14.40" in report["warnings"][0]
    assert api.audit(wheel, host=windows(msvc_runtime="14.44")).fits


def test_each_module_of_a_published_build_needs_its_level_and_no_more(tmp_path):
    with tarfile.open(packages.npm("@node-llama-cpp/win-x64", "3.21.1")) as archive:
        archive.extractall(tmp_path)  # noqa: S202 - a pinned package
    folder = tmp_path / "package/bins/win-x64"
    telling = {"x64": set(), "sse42": {"sse4_1"}, "haswell": {"avx2", "fma", "bmi2"}, "alderlake": {"avx_vnni"}}
    telling |= {"zen4": {"avx512f", "avx512_vnni", "avx512_bf16"}}

    for level, flags in telling.items():
        report = api.audit(folder / f"ggml-cpu-{level}.dll")
        assert flags <= set(report.cpu_flags) <= set(VARIANTS.level_flags("windows/x86_64", level))
        assert (report.files, report.problems, report.uncertain) == (2, [], [])
    # Its C++ library has AVX2 code, which runs only where the CPU has it.
    assert "ymm" in run("objdump", "-d", folder / "ggml.v0.4.0.dll").stdout
    assert api.audit(folder / "ggml.v0.4.0.dll").cpu_flags == []


def function(name, body, *, is_listed=True):
    start, end = (f".seh_proc {name}\n.seh_endprologue", ".seh_endproc") if is_listed else ("", "")
    return f".text\n.p2align 4, 0xcc\n.globl {name}\n{name}:\n{start}\n{body}\n{end}\nint3\n"


# As the runtime of Visual C++ has it.
START_UP = ".data\nlevel: .long 1\nunset: .long 0\n" + function(
    "start_up", "cpuid\ncmp eax, 0x106c0\nmov dword ptr [rip+level], 5\nret"
)
WIDE = "vpaddd ymm0, ymm1, ymm2\nret"
TEST = "cmp dword ptr [rip+level], 5\njl 1f\n{}\n1: ret"
HELPER = function("helper", WIDE, is_listed=False)
# The bytes that index this table would decode as AVX instructions.
SWITCH = """mov ecx, dword ptr [rdx+rax*4+table@IMGREL]\njmp rcx\ncase: ret\n.p2align 2\ntable:
.rept 250\n.long case@IMGREL\n.endr\n.fill 16, 1, 1\n.rept 8\n.byte 0xc5, 0xf8, 0x77\n.endr"""


@pytest.fixture(params=["iced", "capstone"])
def _each_decoder(request, monkeypatch):
    if request.param == "capstone":
        monkeypatch.setattr(x86, "decoder", lambda: x86_capstone)


@pytest.mark.usefixtures("_each_decoder")
@pytest.mark.parametrize(
    ("assembly", "flags"),
    [
        (function("plain", WIDE), ["avx2"]),
        (function("leaf", WIDE, is_listed=False), ["avx2"]),
        (function("tests", TEST.format(WIDE)), []),
        (function("tests", TEST.format(WIDE), is_listed=False) + HELPER, ["avx2"]),
        (function("tests", TEST.format("jmp helper")) + ".fill 256, 1, 0xcc\n" + HELPER, []),
        (function("tests", TEST.format("call helper")) + function("other", "call helper\nret") + HELPER, ["avx2"]),
        (function("dormant", TEST.format(WIDE).replace("level", "unset")), []),
        (function("switch", SWITCH), []),
        (function("switch", SWITCH, is_listed=False) + function("after", "popcnt eax, ebx\nret"), ["popcnt"]),
        (function("before", "ret") + function("data", ".byte 6, 7, 0xc5, 0xf8, 0x77\n.fill 40", is_listed=False), []),
    ],
    ids=["plain", "leaf", "test", "beside", "callee", "shared", "dormant", "table", "leaf-table", "data"],
)
def test_only_code_that_runs_on_every_cpu_counts(tmp_path, assembly, flags):
    unit = assembled(tmp_path / "unit.obj", START_UP + assembly + function("last", ".fill 32, 1, 0x90\nret"))
    report = api.audit(pe_file(tmp_path / "some.dll", objects=[unit], flags=["/opt:noref"]))
    assert (report.cpu_flags, report.uncertain, report.unjudged) == (flags, [], [])


def test_a_cpu_test_of_its_own_leaves_a_file_uncertain(tmp_path):
    report = api.audit(pe_file(tmp_path / "crypto.dll", code=f"cpuid; {AVX2}"))
    assert (report.cpu_flags, report.uncertain) == ([], [{"file": "crypto.dll", "cpu_flags": ["avx2"]}])


@pytest.mark.parametrize(
    ("imports", "linker", "needed"),
    [
        ({"KERNEL32.dll": ["Sleep"], "api-ms-win-crt-heap-l1-1-0.dll": ["_heapmin"]}, (14, 44), None),
        ({"VCRUNTIME140.dll": ["_purecall"]}, (14, 38), "14.38"),
        ({"VCOMP140.DLL": ["_vcomp_fork"]}, (14, 29), "14.29"),
        ({"VCRUNTIME140_1.dll": ["__CxxFrameHandler4"]}, (2, 45), "14.20"),
        (MUTEX, (14, 0), "14.40"),
        ({"MSVCP140.dll": ["_Mtx_lock", "_Mtx_init_in_situ"]}, (14, 0), "14.0"),
    ],
)
def test_the_visual_cpp_runtime_that_it_needs(tmp_path, imports, linker, needed):
    program = pe_file(tmp_path / "main.exe", imports=imports, linker=linker)

    report = api.audit(program, host=windows(msvc_runtime="0"))

    assert (report.msvc_runtime, report.host_libraries, report.fits) == (needed, [], needed is None)
    assert all("Redistributable" in problem for problem in report.problems)
    assert api.audit(program, host=windows()).fits


@pytest.mark.parametrize(("carried", "fits"), [("14.29", False), ("14.40", True)])
def test_a_runtime_beside_the_program_is_the_one_that_counts(tmp_path, carried, fits):
    runtime_dll(tmp_path / "MSVCP140.dll", carried, ["_Mtx_lock"])
    program = pe_file(tmp_path / "main.exe", imports=MUTEX)
    for given_path in (program, tmp_path):
        report = api.audit(given_path, host=windows(msvc_runtime="0" if fits else "14.50"))
        assert (report.msvc_runtime, report.fits) == (None, fits)
        assert fits or "replace MSVCP140.dll" in report.problems[0]


@pytest.mark.parametrize(
    ("library", "said"),
    [("ucrtbased.dll", "Release build"), ("libomp140.x86_64.dll", "OpenMP"), ("libstdc++-6.dll", "-static")],
)
def test_a_runtime_that_windows_lacks_rules_every_host_out(tmp_path, library, said):
    program = pe_file(tmp_path / "main.exe", imports={library: ["helper"]})
    assert said in vk("audit", program, "--host", host_file(tmp_path / "host", os="windows"), status=3).stderr
    pe_file(tmp_path / library, exports=["helper"])
    assert api.audit(program, host=windows()).fits


def test_imports_are_checked_by_name_by_ordinal_and_through_forwarders(tmp_path):
    pe_file(tmp_path / "Inner.dll", exports=["real"])
    forwards = ["/export:good=inner.real", "/export:bad=inner.gone", "/export:hidden=work,@7,NONAME"]
    pe_file(tmp_path / "outer.dll", flags=forwards)
    sound = pe_file(tmp_path / "sound.exe", imports={"OUTER.dll": ["good", "seventh @7 NONAME"]})
    broken = pe_file(tmp_path / "broken.exe", imports={"outer.dll": ["bad", "real", "ninth @99 NONAME"]})

    assert (api.audit(sound).files, api.audit(sound).problems) == (3, [])
    report = api.audit(broken, host=windows())
    assert report.problems == ["broken.exe imports #99, bad, real from outer.dll, which has no such export"]
    assert report.fits is False


def test_a_delay_loaded_dll_is_listed_and_is_no_fault(tmp_path):
    program = pe_file(tmp_path / "main.exe", imports={"Later.dll": ["later"]}, flags=["/delayload:Later.dll"])
    report = api.audit(program)
    assert (report.delay_loaded, report.host_libraries, report.problems) == (["later.dll"], [], [])


def holding(section, file):
    values = ",".join(map(str, file.read_bytes()))
    return f'__declspec(dllexport) __attribute__((section("{section}"))) const unsigned char code[] = {{{values}}};'


def test_cuda_code(tmp_path):
    source = holding(".nv_fatb", releases.cuda_fatbin(tmp_path, "sm_75"))
    module = pe_file(tmp_path / "ggml-cuda.dll", source, imports={"nvcuda.dll": ["cuInit"]})

    assert api.audit(module, host=windows(cuda=cuda("7.5")), expect="cuda").fits
    assert "capability 6.1" in api.audit(module, host=windows(cuda=cuda("6.1"))).problems[0]
    assert api.audit(module, expect="rocm").fits is False


def test_hip_code_and_rocblas_data(tmp_path):
    hip_module(tmp_path / "ggml-hip.dll", "gfx1100", "gfx1030", imports={"rocblas.dll": ["rocblas_initialize"]})
    pe_file(tmp_path / "rocblas.dll", exports=["rocblas_initialize"])
    (tmp_path / "rocblas/library").mkdir(parents=True)
    (tmp_path / "rocblas/library/TensileLibrary_lazy_gfx1100.dat").touch()

    report = api.audit(tmp_path, host=windows(rocm=rocm("gfx1100")), expect="rocm")

    assert (report.rocm, report.host_libraries, report.fits) == (["gfx1030", "gfx1100"], ["amdhip64_7.dll"], True)
    assert "no data for gfx1030" in api.audit(tmp_path, host=windows(rocm=rocm("gfx1030"))).problems[0]


def test_a_large_file_is_not_read_into_memory(tmp_path):
    shaders = '.section .rdata,"dr"\n.long 0x07230203, 0x00010500\n.fill 0x3000000\n.long 0x07230203, 0x00010500'
    module = pe_file(tmp_path / "ggml-vulkan.dll", objects=[assembled(tmp_path / "shaders.obj", shaders)])
    read_binaries(pe_file(tmp_path / "warm.dll"), "warm.dll")

    tracemalloc.start()
    (binary,) = read_binaries(module, module.name)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert binary.code["vulkan"].units == 2
    assert peak < 8 << 20


@pytest.mark.parametrize(("machine", "platform"), [(0x14C, "windows/i386"), (0xAA64, "windows/aarch64")])
def test_another_architecture_is_named_and_never_fits(tmp_path, machine, platform):
    module = pe_file(tmp_path / "ggml-cpu.dll")
    module.write_bytes(module.read_bytes().replace(b"PE\0\0\x64\x86", b"PE\0\0" + struct.pack("<H", machine)))

    assert re.search(rf"not read\n.*{platform}, which the audit cannot read", vk("audit", module).stdout)
    assert api.audit(module, host=windows()).fits is False
    assert platform in vk("pack", "other", module, "--out", tmp_path / "out", status=2).stderr


def test_windows_helpers_do_not_outvote_an_engine_for_linux(tmp_path):
    launcher = pe_file(tmp_path / "pip/t64.exe")
    shutil.copy(launcher, launcher.with_name("w64.exe"))
    run("cc", "-shared", "-x", "c", "-", "-o", tmp_path / "libggml.so", input="int ggml_init;")
    assert api.audit(tmp_path).platform == "linux/x86_64"


def checked(folder, kind, *flags):
    tree = read_files((file, f"lib/{file.name}") for file in folder.iterdir() if file.is_file())
    needs = Requirements(cpu_flags=flags)
    part = Part(name=kind, kind=kind, platform="windows/x86_64", key="0" * 32, requires=needs)
    return PartChecks(part, tree.binaries, tree, Linker(tree, [], VARIANTS.audit), VARIANTS).measured()


@pytest.mark.parametrize(
    ("program", "fault"),
    [
        ({}, None),
        ({"code": AVX2}, "uses avx2 in work"),
        ({"imports": {"libgcc_s_seh-1.dll": ["_Unwind_Resume"]}}, "MinGW's runtime"),
        ({"imports": {"ggml.dll": ["ggml_backend_load_all", "ggml_new"]}}, "imports ggml_new from lib/ggml.dll"),
        ({"imports": MUTEX}, r"needs the Visual C\+\+ runtime"),
        ({"imports": {}}, "no program calls ggml_backend_load_all"),
    ],
)
def test_the_checks_of_a_core(tmp_path, program, fault):
    loads = {"imports": {"ggml.dll": ["ggml_backend_load_all"]}}
    pe_file(tmp_path / "ggml.dll", exports=["ggml_backend_load_all", "ggml_init"])
    pe_file(tmp_path / "variantkit-selftest.exe", **loads)
    pe_file(tmp_path / "whisper-cli.exe", **(loads | program))
    if fault:
        with pytest.raises(BuildError, match=fault):
            checked(tmp_path, "core")
    else:
        assert checked(tmp_path, "core").requires == Requirements()


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    unit = assembled(folder / "unit.obj", START_UP + function("tests", TEST.format(WIDE)) + function("switch", SWITCH))
    imports = MUTEX | {"later.dll": ["later"]}
    flags = ["/delayload:later.dll", "/export:other=inner.real", "/opt:noref"]
    return folder / "damaged.dll", pe_file(folder / "a.dll", imports=imports, objects=[unit], flags=flags).read_bytes()


@settings(max_examples=100)
@given(data=st.data())
def test_a_corrupt_file_is_read_or_refused_cleanly(sound, data):
    path, content = sound[0], bytearray(sound[1])
    places = st.sampled_from([place for place in range(2, len(content)) if any(content[place - 2 : place + 1])])
    for place, value in data.draw(
        st.dictionaries(places, st.sampled_from([0, 1, 0x7F, 0x80, 0xFF]), max_size=8)
    ).items():
        content[place] = value
    path.write_bytes(content)
    with suppress(api.InputError):
        assert api.audit(path).files == 1


@settings(max_examples=30)
@given(share=st.floats(0, 0.999))
def test_a_truncated_file_is_never_taken_for_whole(sound, share):
    path, content = sound
    path.write_bytes(content[: max(2, int(len(content) * share))])
    with pytest.raises(CorruptError):
        read_binaries(path, path.name)
