"""`pack` on builds in the shapes of upstream's archives for Windows, macOS and SYCL, and what an install adds."""

import shutil
import zipfile

import pytest
from support import releases
from support.hosts import HASWELL, cuda, host
from support.pe_files import hip_module, pe_file, runtime_dll
from support.tools import compile_c, need, run
from support.windows_wheel import windows_wheel

from variantkit.audit.linker import Linker
from variantkit.audit.tree import files_under, read_files
from variantkit.config.project import Project
from variantkit.errors import BuildError, NothingFitsError
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.install.packed import LoaderAdder
from variantkit.model.install.preferences import Preferences
from variantkit.model.install.record import StoredPart
from variantkit.model.release.part import FileRecord
from variantkit.oci.layout import Layout
from variantkit.pack.loader import DLL_EXPORTS, PrebuiltLoader
from variantkit.pack.pack import PackOptions, pack
from variantkit.reporter import SILENT
from variantkit.select import Selector, UnfitError
from variantkit.system.files import file_digest

pytestmark = pytest.mark.long

PROJECT = Project.load()
AVX2 = "vpaddd %ymm0, %ymm1, %ymm2"
MUTEX = {"MSVCP140.dll": ["_Mtx_lock"]}


def packed(folder, *paths, **options):
    return pack(PackOptions("whisper", paths, quick=True, **options), PROJECT, Layout(folder / "out"), SILENT)


def parts_of(result):
    return {part.name: part for part in result.release.parts}


def ggml_calls(loader):
    return sorted({name for each in loader.binaries for name in each.imports if name.startswith("ggml_")})


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(windows_wheel(folder)) as wheel:
        wheel.extractall(folder)
    return PrebuiltLoader.in_folder(folder / "variantkit/bin/packed")


def windows_build(folder, loader, base="ggml-base.dll", calls=("ggml_backend_load_all",)):
    uses_base = {base: ["ggml_init"]}
    pe_file(folder / base, exports=sorted(set(ggml_calls(loader)) - DLL_EXPORTS))
    pe_file(folder / "ggml.dll", exports=[*DLL_EXPORTS, "ggml_private"], imports=uses_base | MUTEX)
    pe_file(folder / "libomp140.x86_64.dll", exports=["omp_get_max_threads"])
    threads = {"libomp140.x86_64.dll": ["omp_get_max_threads"]}
    pe_file(folder / "ggml-cpu-x64.dll", imports=uses_base | threads)
    pe_file(folder / "GGML-CPU-Haswell.DLL", code=AVX2, imports=uses_base | threads)
    pe_file(folder / "whisper-cli.exe", imports={"GGML.dll": list(calls)})
    return folder


def zipped(folder):
    shutil.rmtree(next(folder.rglob("objects")))
    return shutil.make_archive(folder, "zip", folder)


@pytest.fixture(scope="module")
def built(tmp_path_factory, loader):
    return windows_build(tmp_path_factory.mktemp("built"), loader)


@pytest.fixture
def build(built, tmp_path):
    return shutil.copytree(built, tmp_path / "archive/Release")


@pytest.mark.builds
def test_a_zip_with_cuda_and_its_runtime_in_a_second_zip(build, tmp_path):
    values = ",".join(map(str, releases.cuda_fatbin(tmp_path, "sm_86").read_bytes()))
    code = f'__declspec(dllexport) __attribute__((section(".nv_fatb"))) const unsigned char code[] = {{{values}}};'
    imports = {"cublas64_12.dll": ["cublasCreate_v2"], "nvcuda.dll": ["cuInit"], "ggml-base.dll": ["ggml_init"]}
    pe_file(build / "ggml-cuda.dll", code, imports=imports)
    pe_file(tmp_path / "cudart/cublasLt64_12.dll", code=AVX2, exports=["cublasLtCreate"])
    more = {"cublasLt64_12.dll": ["cublasLtCreate"]}
    pe_file(tmp_path / "cudart/cublas64_12.dll", exports=["cublasCreate_v2"], imports=more)
    archive = zipped(build.parent)
    with pytest.raises(BuildError, match=r"cublas64_12\.dll, for Release/ggml-cuda\.dll"):
        packed(tmp_path, archive)

    result = packed(tmp_path, archive, zipped(tmp_path / "cudart"))

    parts = parts_of(result)
    (gpu,) = (part for part in parts.values() if part.kind == "gpu")
    assert parts.keys() == {"core", "x64", "haswell", gpu.name, "vendor-runtime"}
    assert (result.release.engine.programs, result.left_out) == (("whisper-cli",), {})
    assert (parts["haswell"].module, gpu.module) == ("ggml-cpu-haswell.dll", "ggml-cuda.dll")
    assert (gpu.uses, parts["vendor-runtime"].requires.cpu_flags) == ((parts["vendor-runtime"].key,), ())

    def selection(runtime):
        machine = host(HASWELL, os="windows", msvc_runtime=runtime, cuda=cuda("8.6"))
        return Selector("whisper", machine, result.release.parts, PROJECT.variants, Preferences()).select()

    assert selection("14.40").cpus[0].name == "haswell"
    with pytest.raises(UnfitError, match=r"Visual C\+\+ runtime 14\.40"):
        selection("14.38")


def test_hip_keeps_the_runtime_that_it_brings_and_what_that_opens(build, tmp_path):
    hip_module(build / "ggml-hip.dll", "gfx1100")
    assert "vendor-runtime" not in parts_of(packed(tmp_path, build))
    calls = read_files([(build / "ggml-hip.dll", "ggml-hip.dll")]).binaries[0].imports
    pe_file(build / "amdhip64_7.dll", exports=calls)
    for name in ("amd_comgr_3.dll", "vulkan-1.dll"):
        pe_file(build / name)

    result = packed(tmp_path, build)

    assert {"rocm-gfx1100", "vendor-runtime"} <= parts_of(result).keys()
    assert result.left_out == {"vulkan-1.dll": "hosts have their own"}


@pytest.mark.parametrize(("carried", "needed"), [("14.44", None), ("14.29", "14.40")])
def test_a_visual_cpp_runtime_is_carried_only_if_it_is_new_enough(build, tmp_path, carried, needed):
    runtime_dll(build / "msvcp140.dll", carried, ["_Mtx_lock"])
    result = packed(tmp_path, build)
    assert parts_of(result)["core"].requires.msvc_runtime == needed
    assert ("msvcp140.dll" in result.left_out) == bool(needed)


def test_a_delay_loaded_dll_is_kept(build, tmp_path):
    pe_file(build / "SDL2.dll", exports=["SDL_Init"])
    pe_file(build / "stream.exe", imports={"SDL2.dll": ["SDL_Init"]}, flags=["/delayload:SDL2.dll"])
    assert packed(tmp_path, build).left_out == {}


def with_loader(build, loader, folder):
    """The files of the build in lib/, with the layer that an install adds to its core."""
    result, home = packed(folder, build), Home.default()
    sources = {f"lib/{file.name.lower()}": file for file in build.iterdir() if file.is_file()}
    records = tuple(FileRecord(path=path, size=0, digest=file_digest(file)) for path, file in sources.items())
    adder = LoaderAdder(home, result.release.engine, lambda _, record: sources[record.path], loader)
    stored = adder.completed(StoredPart(part=parts_of(result)["core"], layers={records[0].digest: records}))
    added = {path: file for file, path in files_under(store.layer_directory(home, stored.added))}
    return added, read_files((file, path) for path, file in (sources | added).items())


@pytest.mark.parametrize("base", ["ggml-base.dll", "libggml-base.dll", f"ggml-base-{'0a' * 16}.dll"])
def test_the_added_layer_resolves_every_import(loader, base, tmp_path):
    build = windows_build(tmp_path / "build", loader, base)

    added, tree = with_loader(build, loader, tmp_path)

    names = {"ggml.dll", "variantkit-packed-ggml.dll", "variantkit-selftest.exe", "variantkit-launcher.exe"}
    assert added.keys() == {f"lib/{name}" for name in names}
    assert added["lib/variantkit-packed-ggml.dll"].read_bytes() == (build / "ggml.dll").read_bytes()
    linker = Linker(tree, [], PROJECT.variants.audit)
    assert [fault.text for binary in tree.binaries for fault in linker.faults(binary)] == []
    assert base in run("objdump", "-p", added["lib/variantkit-selftest.exe"]).stdout


def test_a_program_that_needs_more_of_ggml_than_the_loader_exports_is_refused(loader, tmp_path):
    assert {name for name in loader.binaries[0].exports if not name.startswith("#")} == DLL_EXPORTS
    build = windows_build(tmp_path / "build", loader, calls=["ggml_backend_load_all", "ggml_private"])
    with pytest.raises(NothingFitsError, match=r"whisper-cli\.exe imports ggml_private from ggml\.dll"):
        with_loader(build, loader, tmp_path)


def defining(names):
    return "".join(f"void {name}(void) {{}}\n" for name in names)


def mach_o(path, source, *linked):
    need("ld64.lld-19")
    unit = compile_c(path.with_name("unit.o"), source, "--target=arm64-apple-macos14", "-c", compiler="clang-19")
    name = path.name.replace(".0.9.4.", ".0.")
    kind = ("-dylib", "-install_name", f"@rpath/{name}") if path.suffix == ".dylib" else ("-rpath", "@loader_path")
    run("ld64.lld-19", "-arch", "arm64", "-platform_version", "macos", "14.0", "14.0", *kind, unit, *linked, "-o", path)
    unit.unlink()
    if name != path.name:
        path.with_name(name).symlink_to(path.name)
    return path


def test_a_build_for_macos_that_links_its_backends_in(tmp_path):
    folder, own = tmp_path / "build", PrebuiltLoader.of_wheel()
    base = mach_o(folder / "libggml-base.0.9.4.dylib", defining(set(ggml_calls(own)) - DLL_EXPORTS))
    shaders = '__attribute__((section("__DATA,__ggml_metallib"))) const char shaders[] = "kernel void add() {}";'
    sources = {"cpu": "int cpu;", "blas": "int blas;", "rpc": "int rpc;", "metal": shaders}
    backends = [mach_o(folder / f"libggml-{name}.0.9.4.dylib", source, base) for name, source in sources.items()]
    ggml = mach_o(folder / "libggml.0.9.4.dylib", defining(DLL_EXPORTS), base, *backends)
    mach_o(folder / "whisper-cli", "int main(void) { return 0; }", ggml, base, *backends)

    result = packed(tmp_path, folder)

    parts = parts_of(result)
    assert (parts.keys(), result.left_out) == ({"core", "apple_m1", "metal"}, {})
    assert set(parts["core"].uses) == {parts["apple_m1"].key, parts["metal"].key}
    assert (parts["metal"].module, parts["core"].requires.macos) == (None, "14.0")
    assert own.obstacle(read_files(files_under(folder)).binaries) is None


def test_a_sycl_build_that_links_its_backends_in_and_leaves_oneapi_to_the_host(tmp_path):
    folder, own = tmp_path / "build", PrebuiltLoader.of_wheel()

    def library(path, source, *linked):
        return compile_c(path, source, "-shared", "-fPIC", f"-Wl,--no-as-needed,-soname,{path.name}", *linked)

    base = library(folder / "libggml-base.so.0", defining(set(ggml_calls(own)) - DLL_EXPORTS))
    section = '__attribute__((section("__CLANG_OFFLOAD_BUNDLE__sycl-spir64")))'
    kernels = f"{section} const unsigned kernels[] = {{0x07230203, 0x00010500}};"
    sycl = library(folder / "libggml-sycl.so.0", kernels, base, library(tmp_path / "libsycl.so.8", "int sycl;"))
    library(
        folder / "libggml.so.0", defining(DLL_EXPORTS), sycl, library(folder / "libggml-cpu.so.0", "int cpu;", base)
    )

    parts = parts_of(packed(tmp_path, folder, host_libraries=("libsycl.so*",)))

    assert (parts.keys(), parts["sycl"].module) == ({"core", "x64", "sycl"}, None)
    assert set(parts["core"].uses) == {parts["x64"].key, parts["sycl"].key}
    assert own.obstacle(read_files(files_under(folder)).binaries) is None


def test_an_obstacle_says_whether_the_loader_or_only_the_self_test_is_blocked(built, loader):
    core = read_files(files_under(built), disassemble=False).binaries
    (base,) = (binary for binary in core if binary.name == "ggml-base.dll")
    assert loader.obstacle(core) is None

    base.exports.remove("ggml_mul_mat")
    assert not loader.obstacle(core).blocks_loader
    base.exports.clear()
    assert loader.obstacle(core).blocks_loader
