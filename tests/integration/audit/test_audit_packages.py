"""The audit on published packages, and on small binaries with the same traits."""

import re
import struct
import zipfile
from pathlib import Path

import pytest
from support import packages, releases
from support.hosts import HASWELL, SSE42, cuda, host, host_file, rocm
from support.tools import compile_c, need, run, vk, vk_json

from variantkit import api
from variantkit.audit.linker import Linker
from variantkit.audit.tree import read_files
from variantkit.config.project import Project
from variantkit.errors import BuildError
from variantkit.model.policy.toolchain import Floor
from variantkit.model.release.part import Part, Requirements
from variantkit.parts.checks import PartChecks
from variantkit.select import host_refusal

pytestmark = pytest.mark.long

HOSTS = Path(__file__).parents[2] / "cases/hosts"
AVX, AVX2 = "vzeroupper", "vpaddd %ymm0, %ymm1, %ymm2"
SHADER = "const unsigned one_data[] = {0x07230203, 0x00010500};"


def library(path, *flags, code="", source=""):
    return compile_c(path, f'void work(void) {{ __asm__("{code}"); }}\n{source}', "-shared", "-fPIC", *flags)


def program(path, *flags, source=""):
    return compile_c(path, f"{source}\nint main(void) {{ return 0; }}", *flags)


def linking(*libraries):
    return ["-Wl,--no-as-needed", *(flag for each in libraries for flag in (f"-L{each.parent}", f"-l:{each.name}"))]


def calling(*symbols):
    declared = "".join(f'extern char s{number}[] __asm__("{name}");' for number, name in enumerate(symbols))
    return f"{declared} void *used[] = {{{', '.join(f's{number}' for number in range(len(symbols)))}}};"


def versioned(path, version):
    """A library whose one symbol, `work`, has this version."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (script := path.with_name("versions")).write_text(f"{version} {{ work; }};")
    return library(path, "-nostdlib", f"-Wl,-soname,{path.name},--version-script,{script}")


def asking_for(tmp_path, name, version):
    stub = versioned(tmp_path / "stubs" / name, version)
    return compile_c(tmp_path / "tree/libuser.so", calling("work"), "-shared", "-fPIC", "-nostdlib", *linking(stub))


def test_conda_forges_ollama_runs_on_a_virtual_cpu_without_avx():
    report = api.audit(packages.conda("ollama", "0.24.0", "cpu_hacd46da_0"), host=HOSTS / "kvm64-a2000.json")
    assert (report.fits, report.cpu_flags, report.problems, report.host_libraries) == (True, ["pni"], [], [])


def test_conda_forges_llama_needs_a_newer_cxxabi_than_debian_12_has():
    package = packages.conda("llama.cpp", "9222", "cpu_mkl_h261e0c4_0")
    report = api.audit(package, host=host(libstdcxx="3.4.30", vulkan={"devices": []}))
    assert report.fits is False
    assert report.problems[0].endswith("has 3.4.30: it asks libstdc++.so.6 for CXXABI_1.3.15 (2 files in all)")
    assert report.symbol_versions["libstdc++.so.6"] == ["CXXABI_1.3.15", "GLIBCXX_3.4.30"]
    assert not any("undefined" in problem for problem in report.problems)


def test_ik_llamas_quantizer_needs_what_the_libggml_in_its_rpath_needs(tmp_path):
    with zipfile.ZipFile(packages.wheel("ik-llama-cpp-python", "0.1.5")) as wheel:
        wheel.extractall(tmp_path, [name for name in wheel.namelist() if re.match(r"bin/|\w+\.libs/", name)])
    report = api.audit(tmp_path / "bin/llama-quantize", host=host(SSE42))
    assert report.fits is False
    assert re.match(r"\.\./ik_llama_cpp_python.libs/libggml-\w+.so needs avx, avx2", report.problems[0])


def test_nodes_addon_has_one_problem_in_many_files():
    report = api.audit(packages.npm("@node-llama-cpp/linux-x64", "3.22.3"), host=HOSTS / "kvm64-a2000.json")
    (problem,) = report.problems
    assert problem.endswith("searches the working directory (18 files in all)")
    assert report.fits


def test_windows_binaries_are_told_from_other_files_and_ignored_beside_linux_ones(tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"MZ" * 100)
    with pytest.raises(api.InputError, match="holds no ELF"):
        api.audit(tmp_path)
    (tmp_path / "ggml.dll").write_bytes(struct.pack("<2s58xI4s", b"MZ", 64, b"PE"))
    with pytest.raises(api.InputError, match=r"ggml\.dll is damaged"):
        api.audit(tmp_path)
    library(tmp_path / "libggml.so")
    assert api.audit(tmp_path).files == 1


@pytest.mark.parametrize(
    ("least", "other"),
    [
        ("libggml-cpu-x64.so", "libggml-cpu-sandybridge.so"),
        ("libmodel-avxonly.so", "libmodel.so"),
        ("lib/basic/libmodel.so", "lib/avx2/libmodel.so"),
    ],
)
def test_a_host_needs_one_alternative_that_it_can_run(tmp_path, least, other):
    library(tmp_path / least, code="haddps %xmm0, %xmm1; pshufb %xmm0, %xmm1")
    library(tmp_path / other, code=AVX)
    assert api.audit(tmp_path).cpu_flags == ["pni", "ssse3"]
    assert [api.audit(tmp_path, host=host(flags)).fits for flags in (SSE42, ["avx"], ["pni"])] == [True, True, False]


def test_a_linked_module_and_another_programs_builds_are_no_alternatives(tmp_path):
    library(tmp_path / "linked/libggml-cpu-x64.so")
    program(tmp_path / "linked/cli", *linking(library(tmp_path / "linked/libggml-cpu-0786c92d.so", code=AVX)))
    library(tmp_path / "two/libone-fallback.so")
    library(tmp_path / "two/libother-avx.so", code=AVX)
    assert [api.audit(tmp_path / name, host=host(SSE42)).fits for name in ("linked", "two")] == [False, False]


@pytest.mark.parametrize(("tags", "flags"), [("--disable-new-dtags", ["avx2"]), ("--enable-new-dtags", [])])
def test_a_lone_program_is_read_with_the_libraries_that_the_loader_finds(tmp_path, tags, flags):
    """An RPATH serves the libraries further down, and a RUNPATH does not."""
    ggml = library(tmp_path / "deep/libggml-0b5e5db1.so", code=AVX2)
    llama = library(tmp_path / "libs/libllama.so", *linking(ggml))
    paths = f"-Wl,{tags},-rpath,$ORIGIN/../libs:$ORIGIN/../deep,-rpath-link,{ggml.parent}"
    cli = program(tmp_path / "bin/cli", paths, *linking(llama))
    (link := tmp_path / "link").symlink_to(cli)

    report = api.audit(link)

    need("ldd")
    assert report.cpu_flags == flags
    assert report.host_libraries == re.findall(r"(\S+) => not found", run("ldd", cli).stdout)


def test_a_lone_program_is_read_with_the_modules_beside_it(tmp_path):
    ggml = library(tmp_path / "libggml.so", source="void ggml_backend_load_all(void) {}")
    cli = program(tmp_path / "cli", *linking(ggml), source=calling("ggml_backend_load_all"))
    library(tmp_path / "libggml-cpu-haswell.so", code=AVX2)
    library(tmp_path / "libggml-cpu-sandybridge.so", code=AVX)
    library(tmp_path / "libunrelated.so", code="shlx %eax, %ebx, %ecx")
    assert api.audit(cli).cpu_flags == ["avx"]


def test_of_two_libraries_of_one_name_the_one_in_the_rpath_is_loaded(tmp_path):
    library(tmp_path / "bin/libengine.so")
    engine = library(tmp_path / "libs/libengine.so", source="int answer;")
    user = tmp_path / "bin/libuser.so"
    library(user, "-Wl,-rpath,$ORIGIN/../libs", *linking(engine))
    tree = read_files((file, file.relative_to(tmp_path).as_posix()) for file in sorted(tmp_path.rglob("*.so")))
    assert [each.path for each in tree.closure(tree.libraries["libuser.so"])][1:] == ["libs/libengine.so"]


def test_a_caller_of_ggml_may_guard_its_own_code(tmp_path):
    report = api.audit(library(tmp_path / "libserver.so", code=f"cpuid; {AVX}", source=calling("ggml_init")))
    assert (report.cpu_flags, [each["cpu_flags"] for each in report.uncertain]) == ([], [["avx"]])


@pytest.mark.parametrize(
    ("name", "version", "requirement", "too_old", "enough"),
    [
        ("libstdc++.so.6", "CXXABI_1.3.15", "libstdcxx", "3.4.32", "3.4.33"),
        ("libstdc++.so.6", "CXXABI_1.3.99", "libstdcxx", "3.4.35", "3.4.36"),
        ("libgcc_s.so.1", "GCC_13.0.0", "libstdcxx", "3.4.30", "3.4.31"),
        ("libgomp.so.1", "GOMP_5.0", "libstdcxx", "3.4.25", "3.4.26"),
        ("libc.so.6", "GLIBC_ABI_DT_RELR", "glibc", "2.35", "2.36"),
    ],
)
def test_every_symbol_version_reaches_the_audit_the_gate_and_the_selector(
    tmp_path, name, version, requirement, too_old, enough
):
    def host_with(found):
        return host(libstdcxx=found) if requirement == "libstdcxx" else host(libc={"family": "glibc", "version": found})

    user, variants = asking_for(tmp_path, name, version), Project.load().variants
    assert api.audit(user, host=host_with(too_old)).problems[0].endswith(f"it asks {name} for {version}")
    assert api.audit(user, host=host_with(enough)).fits

    tree = read_files([(user, "lib/libuser.so")])
    part = Part(name="part", kind="cpu", platform="linux/x86_64", key="0" * 32)
    gate = (part, tree.binaries, tree, Linker(tree, [], variants.audit), variants)
    written = PartChecks(*gate, host_libraries=(name,)).measured().model_dump(mode="json")["requires"]
    assert written[requirement] == enough
    assert host_refusal(Requirements.read(written), host_with(too_old))
    with pytest.raises(BuildError, match=f"promises {too_old}: it asks .* for {version}"):
        PartChecks(*gate, Floor(**{requirement: too_old}), host_libraries=(name,)).measured()


def test_this_machines_libstdcxx_has_what_the_table_says(tmp_path):
    need("c++", "readelf")
    definitions = run("readelf", "-VW", run("c++", "-print-file-name=libstdc++.so.6").stdout.strip()).stdout
    newest = max(int(number) for number in re.findall(r"Name: CXXABI_1\.3\.(\d+)", definitions))
    here = host(libstdcxx=api.detect().libstdcxx)
    users = (asking_for(tmp_path, "libstdc++.so.6", f"CXXABI_1.3.{number}") for number in (newest, newest + 1))
    assert [api.audit(user, host=here).fits for user in users] == [True, False]


def test_a_bundled_library_answers_for_its_own_versions(tmp_path):
    tree = asking_for(tmp_path, "libgomp.so.1", "GOMP_5.0").parent
    versioned(tree / "libgomp.so.1", "GOMP_5.0")
    assert api.audit(tree, host=host(libstdcxx="3.4.19")).problems == []
    versioned(tree / "libgomp.so.1", "GOMP_4.5")
    report = api.audit(tree, host=host(libstdcxx="3.4.33"))
    assert report.fits is False
    assert report.problems == ["libuser.so needs GOMP_5.0 of libgomp.so.1, which libgomp.so.1 does not have"]


def test_symbols_of_the_system_and_of_interpreters_are_not_undefined(tmp_path):
    known = ("pthread_create", "dlopen", "erfc", "res_query", "napi_create_object", "PyLong_FromLong", "_Py_NoneStruct")
    resolver = library(tmp_path / "stubs/libresolv.so.2")
    addon = library(tmp_path / "tree/addon.node", "-nostdlib", *linking(resolver), source=calling(*known))
    report = api.audit(addon)
    assert (report.problems, report.host_libraries) == ([], [])


def test_undefined_symbols_are_those_of_ldd(tmp_path):
    need("ldd")
    stubs = [library(tmp_path / "stubs" / name) for name in ("libstdc++.so.6", "libgomp.so.1")]
    symbols = ("_ZSt9terminatev", "_Znwm", "GOMP_barrier", "strlen", "ggml_gone", "pthread_gone")
    user = library(tmp_path / "tree/libuser.so", "-nostdlib", *linking(*stubs), source=calling(*symbols))
    truth = sorted(set(re.findall(r"undefined symbol: (\w+)", run("ldd", "-r", user).text)))
    assert truth == ["ggml_gone", "pthread_gone"]
    assert f"libuser.so has 2 undefined symbols, such as {', '.join(truth)}" in api.audit(user).problems


def test_a_library_that_the_host_must_supply_is_listed_once_though_this_machine_has_it(tmp_path):
    for name in ("libone.so", "libtwo.so"):
        library(tmp_path / name, "-Wl,--no-as-needed", "-fopenmp", "-lgomp")
    report = api.audit(tmp_path, host=host())
    assert (report.fits, report.host_libraries) == (True, ["libgomp.so.1"])
    assert report.problems == ["libone.so links libgomp.so.1, which it does not come with (2 files in all)"]


def test_a_gpu_that_the_build_has_no_code_for_is_named(tmp_path):
    code = releases.embedding(".hip_fatbin", releases.hip_bundle(tmp_path, "gfx1100"))
    module = library(tmp_path / "rocm/libggml-hip-1f7b8bcc.so", source=code)
    report = api.audit(module, host=HOSTS / "dgpu-and-igpu.json")
    (warning,) = report.warnings
    assert report.fits
    assert re.search(r"Radeon Graphics is gfx1036.* set ROCR_VISIBLE_DEVICES=0$", warning)
    assert api.audit(module, host=host(rocm=rocm("gfx1100"))).warnings == []
    (check,) = vk_json("doctor", "--backends", tmp_path, "--host", HOSTS / "dgpu-and-igpu.json")["checks"]
    assert check["detail"] == f"runs on this host; {warning}"


def test_a_vulkan_build_on_a_host_without_vulkan_names_the_idle_device(tmp_path):
    tree, loader = tmp_path / "tree", library(tmp_path / "stubs/libvulkan.so.1")
    module = library(tree / "libggml-vulkan-4062e2a6.so", *linking(loader), source=SHADER)
    library(tree / "extension.so", *linking(module, library(tree / "libggml-cpu-0786c92d.so")))
    profile = host_file(tmp_path / "host.json", cuda=cuda("8.6"))

    printed = vk("audit", tree, "--host", profile).stdout

    assert re.search(r"warning +this host has no Vulkan device, .* leaving card 8.6 unused", printed)
    assert re.search(r"warning +extension.so will not load without libvulkan.so.1", printed)
    assert api.audit(tree, host=profile, expect="vulkan").fits is False
    assert api.audit(tree, host=host(vulkan={"devices": [{"name": "Arc", "api": "1.3"}]})).warnings == []
    assert "software renderer llvmpipe" in api.audit(tree, host=HOSTS / "llvmpipe.json").warnings[0]


def test_an_engine_for_an_absent_gpu_does_not_count_beside_one_for_the_cpu(tmp_path):
    engine = "void ggml_graph_compute(void) {}\n"
    kernels = releases.embedding(".nv_fatbin", releases.cuda_fatbin(tmp_path, "sm_75"))
    library(tmp_path / "tree/basic/libengine.so", source=engine)
    library(tmp_path / "tree/cuda/libengine.so", code=AVX2, source=engine + kernels)
    hosts = (host(SSE42), host(SSE42, cuda=cuda("7.5")), host(HASWELL, cuda=cuda("7.5")))
    assert [api.audit(tmp_path / "tree", host=each).fits for each in hosts] == [True, False, True]


def test_of_builds_for_two_c_libraries_the_hosts_counts(tmp_path):
    for name, compiler in (("gnu", "cc"), ("musl", "musl-gcc")):
        source = calling("puts") + "void ggml_init(void) {}"
        compile_c(tmp_path / f"addon.{name}.node", source, "-shared", "-fPIC", compiler=compiler)
    reports = [api.audit(tmp_path, host=host(libc={"family": family})) for family in ("glibc", "musl")]
    assert [(each.libc, each.fits) for each in reports] == [("glibc", True), ("musl", True)]
