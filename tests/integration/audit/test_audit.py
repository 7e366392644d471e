"""The audit, on binaries from real compilers and on other people's wheels."""

import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import engines, releases
from support.hosts import SSE42, cuda, host, host_file, rocm
from support.tools import compile_c, run, vk, vk_json

from variantkit import api
from variantkit.audit.tree import read_binaries
from variantkit.errors import CorruptError

pytestmark = pytest.mark.long


def library(path, body="", *flags, extra="", compiler="cc"):
    source = f'void work(void) {{ __asm__("{body}"); }}\n{extra}'
    return compile_c(path, source, "-shared", "-fPIC", *flags, compiler=compiler)


@pytest.mark.parametrize(
    ("code", "flags"),
    [
        ("lzcnt %eax, %ebx; tzcnt %eax, %ebx; endbr64; pause; paddd %xmm0, %xmm1", []),
        ("pshufb %xmm0, %xmm1; popcnt %eax, %ebx; haddps %xmm0, %xmm1", ["pni", "popcnt", "ssse3"]),
        ("vmovdqa (%rsp), %xmm3", ["avx"]),
        ("vpaddd %ymm0, %ymm1, %ymm2; vcvtph2ps %xmm0, %ymm1; shlx %eax, %ebx, %ecx", ["avx2", "bmi2", "f16c"]),
        ("vpdpbusd %ymm0, %ymm1, %ymm2", ["avx512_vnni", "avx512vl"]),
        ("{vex} vpdpbusd %ymm0, %ymm1, %ymm2", ["avx_vnni"]),
        ("tdpbssd %tmm0, %tmm1, %tmm2", ["amx_int8"]),
        # More than one read of code, whose boundary falls inside an instruction.
        (".rept 150000; movq $1, %rax; .endr; vzeroupper", ["avx"]),
    ],
)
def test_x86_features(tmp_path, code, flags):
    report = api.audit(library(tmp_path / "lib.so", code))
    assert (report.cpu_flags, report.uncertain) == (flags, [])
    assert {each["function"] for each in report.evidence} <= {"work"}


@pytest.mark.parametrize(
    ("code", "flags"),
    [
        ("fcvtl v0.4s, v1.4h; fcvt s0, h1; ldr h0, [x0]; add v0.8h, v1.8h, v2.8h; pmull v0.8h, v1.8b, v2.8b", []),
        ("sdot v0.4s, v1.16b, v2.16b", ["asimddp"]),
        ("fmla v0.8h, v1.8h, v2.8h; fadd h0, h1, h2", ["asimdhp", "fphp"]),
        ("smmla v0.4s, v1.16b, v2.16b; bfdot v0.4s, v1.8h, v2.8h", ["bf16", "i8mm"]),
        ("ldaddal w0, w1, [x2]; crc32b w0, w1, w2", ["atomics", "crc32"]),
        ("cntb x0; sdot z0.s, z1.b, z2.b; mul z0.s, p0/m, z0.s, z1.s; mul z0.s, z0.s, #3", ["sve"]),
        ("smullb z0.s, z1.h, z2.h", ["sve", "sve2"]),
        ("smstart", ["sme"]),
    ],
)
def test_aarch64_features(tmp_path, code, flags):
    code = f".arch armv8.6-a+sve2+sme+fp16\\n{code}"
    assert api.audit(library(tmp_path / "lib.so", code, compiler="aarch64-linux-gnu-gcc")).cpu_flags == flags


def test_guarded_code_from_the_compilers_runtime_is_excused_without_its_symbols(tmp_path):
    arm, named = "aarch64-linux-gnu-gcc", tmp_path / "libggml-base.so"
    counter = "int count(int *n) { return __atomic_fetch_add(n, 1, 5) + __sync_val_compare_and_swap(n, 1, 2); }"
    assert api.audit(library(named, "", "-s", extra=counter, compiler=arm)).cpu_flags == []
    unguarded = ".arch armv8.1-a\\nldaddal w0, w1, [x2]"
    assert api.audit(library(named, unguarded, "-s", extra=counter, compiler=arm)).cpu_flags == ["atomics"]

    seed = "#include <random>\nunsigned seed() { return std::random_device()(); }"
    run("c++", "-x", "c++", "-", "-shared", "-fPIC", "-s", "-static-libstdc++", "-o", named, input=seed)
    assert api.audit(named).cpu_flags == []


def test_a_file_that_may_dispatch_is_excused_unknown_or_counted(tmp_path):
    reports = {
        name: api.audit(library(tmp_path / name, "cpuid; vzeroupper"))
        for name in ("libzstd.so.1", "libother.so", "libggml-cpu.so")
    }
    assert [(each.cpu_flags, [file["cpu_flags"] for file in each.uncertain]) for each in reports.values()] == [
        ([], []),
        ([], [["avx"]]),
        (["avx"], []),
    ]
    assert "cannot tell" in vk("audit", tmp_path / "libother.so").stdout


def test_the_least_demanding_cpu_module_counts(tmp_path):
    library(tmp_path / "libggml-cpu-haswell.so", "vpaddd %ymm0, %ymm1, %ymm2; vzeroupper")
    library(tmp_path / "libggml-cpu-sse42.so", "crc32 %eax, %ebx")
    assert api.audit(tmp_path, host=host(SSE42)).cpu_flags == ["sse4_2"]
    assert "dies of SIGILL at `crc32 ebx,eax` in work" in api.audit(tmp_path, host=host(["sse2"])).problems[0]


def test_libc_and_versions(tmp_path):
    source = "#include <pthread.h>\nvoid *used = pthread_create;\nint main(void) { return 0; }"
    program, for_musl = compile_c(tmp_path / "a", source), compile_c(tmp_path / "b", source, compiler="musl-gcc")
    assert api.audit(program).glibc == "2.34"
    assert (
        "needs glibc 2.34, and this host has 2.31"
        in api.audit(program, host=host(libc={"family": "glibc", "version": "2.31"})).problems[0]
    )
    assert "built for musl" in api.audit(for_musl, host=host(libc={"family": "glibc"})).problems[0]
    assert "the host is linux/aarch64" in api.audit(program, host=host(arch="aarch64")).problems[0]


def test_cuda_targets_with_their_suffixes(tmp_path):
    codes = ["sm_86", "sm_90a", "sm_100f", "sm_120a", "compute_75"]
    module = library(
        tmp_path / "libggml-cuda.so", extra=releases.embedding(".nv_fatbin", releases.cuda_fatbin(tmp_path, *codes))
    )
    assert api.audit(module, expect="sm_89").cuda == codes
    assert api.audit(module, host=host(cuda=cuda("8.9", driver="13.9"))).fits
    assert "needs one for" in api.audit(module, host=host(cuda=cuda("8.0", driver="12.2"))).problems[0]


@pytest.mark.parametrize("compress", [False, True])
def test_hip_bundles_and_rocblas_data(tmp_path, compress):
    bundles = [
        releases.hip_bundle(tmp_path, *targets, compress=compress)
        for targets in (["gfx90a:xnack-", "gfx1030"], ["gfx1100"])
    ]
    tree = tmp_path / "tree"
    vendor = library(tree / "librocblas.so")
    library(
        tree / "libggml-hip.so",
        "",
        f"-L{tree}",
        "-Wl,--no-as-needed",
        "-lrocblas",
        extra=releases.embedding(".hip_fatbin", *bundles),
    )
    (tree / "TensileLibrary_lazy_gfx1030.dat").touch()

    report = api.audit(tree, host=host(rocm=rocm("gfx1030")), expect="rocm")

    assert (report.rocm, report.rocblas, report.fits) == (["gfx1030", "gfx1100", "gfx90a"], ["gfx1030"], True)
    assert "no data for gfx1100" in api.audit(tree, host=host(rocm=rocm("gfx1100"))).problems[0]
    assert "HSA_OVERRIDE_GFX_VERSION=10.3.0" in api.audit(tree, host=host(rocm=rocm("gfx1032"))).problems[0]
    vendor.unlink()
    assert "links librocblas.so" in api.audit(tree).problems[0]


def test_a_vendors_device_code_does_not_make_a_gpu_build(tmp_path):
    library(
        tmp_path / "tree/librocblas.so",
        extra=releases.embedding(".hip_fatbin", releases.hip_bundle(tmp_path, "gfx1030")),
    )
    library(tmp_path / "tree/libggml-cpu.so")
    assert api.audit(tmp_path / "tree", expect="rocm").fits is False


def test_a_vulkan_module_with_shaders_missing_does_not_count(tmp_path):
    shader = "const unsigned one_data[] = {0x07230203, 0x00010500};\n"
    assert api.audit(library(tmp_path / "libggml-vulkan.so", extra=shader), expect="vulkan").fits
    broken = library(tmp_path / "libggml-vulkan.so", extra=shader + "extern char two_data[]; char *two = two_data;")
    report = api.audit(broken, expect="vulkan")
    assert (report.vulkan_shaders, report.fits) == (1, False)


def test_the_real_qwentts_wheels(tmp_path):
    wheel = engines.wheel("manylinux_2_39_x86_64")
    report = vk_json("audit", wheel, "--host", host_file(tmp_path / "host.json", SSE42, cuda=cuda("6.1")), status=3)
    assert report["cuda"] == ["sm_86", "sm_90", "sm_120a", "compute_75", "compute_120a"]
    assert {"avx", "avx2", "fma"} <= set(report["cpu_flags"])
    assert any("compute capability 6.1" in problem for problem in report["problems"])

    mac = api.audit(engines.wheel("macosx_14_0_arm64"), expect="metal")
    assert (mac.platform, mac.macos, mac.metal, mac.fits, mac.cpu_flags) == ("darwin/aarch64", "14.0", True, True, [])


def test_doctor_lists_the_backends_that_will_not_work(tmp_path):
    backends = tmp_path / "backends"
    library(backends / "cpu-whisper/libgowhisper-fallback.so")
    library(backends / "cpu-whisper/libgowhisper-avx.so", "vzeroupper")
    library(backends / "cpu-piper/lib/libggml-cpu.so", "vzeroupper")
    library(backends / "rocm-qwen3-tts/libggml-cpu.so")
    library(
        backends / "cuda12-llama/libggml-cuda.so",
        extra=releases.embedding(".nv_fatbin", releases.cuda_fatbin(tmp_path, "sm_75")),
    )
    atom = host_file(tmp_path / "host.json", SSE42, cuda=cuda("6.1"), rocm=rocm("gfx1030"))

    checks = {
        each["subject"]: each for each in vk_json("doctor", "--backends", backends, "--host", atom, status=3)["checks"]
    }

    assert [name for name, check in checks.items() if check["ok"]] == ["cpu-whisper"]
    assert "SIGILL" in checks["cpu-piper"]["detail"]
    assert "no ROCm device code" in checks["rocm-qwen3-tts"]["detail"]
    assert "compute capability 6.1" in checks["cuda12-llama"]["detail"]
    assert [each["fix"] for each in checks.values() if "export" in each["fix"]] == [
        (f"variantkit export {engine} --format localai --gpu {gpu} --host {atom} --out {backends / name} --force")
        for engine, gpu, name in (("llama", "cuda", "cuda12-llama"), ("qwentts", "rocm", "rocm-qwen3-tts"))
    ]


def test_doctor_reads_one_localai_backend_and_knows_ollamas_folder(tmp_path):
    atom = host_file(tmp_path / "host.json", SSE42, rocm=rocm("gfx1030"))
    backend, ollama = tmp_path / "rocm-speech", tmp_path / "lib/ollama"
    for folder in (backend / "lib", ollama / "runner"):
        library(folder / "libggml-cpu.so", "vzeroupper")
    (backend / "run.sh").touch()
    (backend / "metadata.json").write_text('{"alias": "whisper"}')

    (inside,), (beside,) = (
        vk_json("doctor", "--backends", folder, "--host", atom, status=3)["checks"] for folder in (backend, ollama)
    )

    # With no --gpu, since ROCm's own libraries may be what this CPU cannot run.
    assert inside["fix"] == (f"variantkit export whisper --format localai --host {atom} --out {backend} --force")
    assert "beside Ollama, not inside it" in beside["fix"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Sound files, each with the range of bytes that is worth damaging."""
    directory = tmp_path_factory.mktemp("samples")
    found = {}
    for name, section, code in (
        ("fatbin", ".nv_fatbin", releases.cuda_fatbin(directory, "sm_75", "compute_75")),
        ("bundle", ".hip_fatbin", releases.hip_bundle(directory, "gfx1030")),
        ("compressed", ".hip_fatbin", releases.hip_bundle(directory, "gfx1030", compress=True)),
    ):
        content = library(directory / name, extra=releases.embedding(section, code)).read_bytes()
        found[name] = (content, content.index(code.read_bytes()[:32]), 200)
    content = library(
        directory / "elf", "vzeroupper", "-Wl,-rpath,/x", extra="int puts(); void *p = puts;"
    ).read_bytes()
    found |= {"elf": (content, 0, 1500), "sections": (content, len(content) - 1700, 1700)}
    with zipfile.ZipFile(engines.wheel("macosx_14_0_arm64")) as wheel:
        found["macho"] = (wheel.read("qwentts_cpp/lib/libggml.dylib"), 0, 2000)
    return directory / "damaged", found


@pytest.mark.parametrize("kind", ["elf", "sections", "macho", "fatbin", "bundle", "compressed"])
@settings(max_examples=60)
@given(
    edits=st.lists(st.tuples(st.integers(0, 1999), st.sampled_from([0, 1, 0x7F, 0x80, 0xFF])), min_size=1, max_size=6)
)
def test_a_corrupt_file_is_read_or_refused_cleanly(samples, kind, edits):
    path, (sound, start, length) = samples[0], samples[1][kind]
    content = bytearray(sound)
    for offset, value in edits:
        content[start + offset % length] = value
    path.write_bytes(content)
    with suppress(api.InputError):
        assert api.audit(path).files == 1


@pytest.mark.parametrize("kind", ["elf", "macho", "fatbin", "bundle"])
@settings(max_examples=40)
@given(share=st.floats(0.001, 0.95))
def test_a_truncated_file_is_never_taken_for_whole(samples, kind, share):
    path, (sound, _, _) = samples[0], samples[1][kind]
    path.write_bytes(sound[: max(8, int(len(sound) * share))])
    with pytest.raises(CorruptError):
        read_binaries(path, "damaged")
