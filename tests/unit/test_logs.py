import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from variantkit.doctor.logs import diagnose, signatures
from variantkit.files import CHUNK

LOGS = [
    (
        "illegal-instruction",
        ["SIGILL: illegal instruction", "instruction bytes: 0xc5 0xf9 0x6f 0x5c 0x24 0x30"],
        ["vmovdqa", "needs AVX."],
    ),
    (
        "illegal-instruction",
        ["traps: whisper[41] trap invalid opcode ip:7f1 sp:7ff error:0 in librocblas.so.4.2[7f0+1000]"],
        ["in librocblas.so.4.2.", " whisper"],
    ),
    (
        "no-kernel-image",
        [
            "Device 0: GTX 1070, compute capability 6.1, VMM: yes",
            "CUDA : ARCHS=750,800,860,890,900,1000,1200 | X",
            "CUDA error: no kernel image is available for execution on the device",
        ],
        ["6.1", "750,800,860,890,900,1000,1200"],
    ),
    ("no-hip-code", ["ROCm error: invalid device function"], ["--gpu rocm"]),
    (
        "radv-heap-corruption",
        ["llama_model_load: using device Vulkan0 (AMD Radeon Graphics (RADV REMBRANDT))", "free(): invalid pointer"],
        ["Mesa"],
    ),
    (
        "metal-missing-operator",
        [
            "error: unsupported op 'COL2IM_1D'",
            '/src/ggml-metal/ggml-metal-ops.cpp:203: GGML_ASSERT(false && "not implemented") failed',
        ],
        ["COL2IM_1D"],
    ),
    (
        "gpu-build-on-cpu",
        ["Loading /backends/rocm-qwen3-tts-cpp/run.sh", "[Load] Talker backend: CPU (4 threads)"],
        ["export qwentts --format localai --gpu rocm --out /backends/rocm-qwen3-tts-cpp --force"],
    ),
    ("gpu-build-on-cpu", ["exec /backends/cuda12-whisper/run.sh", "backend: CPU"], ["--gpu cuda"]),
    (
        "missing-rocblas-data",
        ["rocBLAS error: Cannot read /library/TensileLibrary.dat: Illegal seek for GPU arch : gfx1032"],
        ["gfx1032"],
    ),
    (
        "old-system-library",
        ["llama-server: /lib/libc.so.6: version `GLIBC_2.38' not found (required by x)"],
        ["GLIBC_2.38"],
    ),
    (
        "old-cuda-driver",
        ["failed to initialize CUDA: CUDA driver version is insufficient for CUDA runtime version"],
        ["Update the driver"],
    ),
    ("new-ptx", ["CUDA error: the provided PTX was compiled with an unsupported toolchain."], ["cubins"]),
    ("software-vulkan", ["ggml_vulkan: 0 = llvmpipe (LLVM 15.0.7, 256 bits) (llvmpipe) | uma: 0"], ["/dev/dri"]),
]
WRAPPERS = {
    "bare": lambda line: line,
    "journald": lambda line: f"Dec 01 10:00:00 box local-ai[812]: {line}\r",
    "docker": lambda line: json.dumps({"log": f"{line}\n", "stream": "stderr"}),
    "localai": lambda line: f"\x1b[90m10:00AM\x1b[0m \x1b[33mDBG\x1b[0m GRPC(model-127.0.0.1:4000): stderr {line}",
}


def read(lines, encoding="utf-8"):
    return diagnose(io.BytesIO("\n".join(lines).encode(encoding)))


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(("cause", "lines", "mentions"), LOGS, ids=[log[0] for log in LOGS])
def test_each_cause_is_named_with_evidence_and_a_fix(wrapper, cause, lines, mentions):
    (finding,) = read(["starting", *map(WRAPPERS[wrapper], lines)], "utf-16" if wrapper == "journald" else "utf-8")
    assert finding.id == cause
    assert [text for text in mentions if text not in finding.cause + finding.fix] == []
    assert finding.evidence[0].startswith("line 2: ")


def test_every_cause_has_a_sample():
    assert {log[0] for log in LOGS} == {cause.id for cause in signatures().causes}


@pytest.mark.parametrize(
    "lines",
    [
        [],
        ["Device 0: RTX 3090, compute capability 8.6", "CUDA : ARCHS=860", "server is listening"],
        ["free(): invalid pointer", "using device Vulkan0 (RADV NAVI23)"],
        ["/backends/rocm-whisper/run.sh", "ggml_cuda_init: found 1 ROCm devices:", "backend: CPU"],
        ["/backends/cpu-whisper/run.sh", "backend: CPU"],
        ["ggml_vulkan: 0 = Radeon (radv)", "ggml_vulkan: 1 = llvmpipe"],
        ["SIGILL", "instruction bytes: 0xf 0xb 0x90"],
        ["Segmentation fault (core dumped)"],
    ],
)
def test_a_healthy_or_unknown_log_gets_no_guess(lines):
    assert read(lines) == []


@given(st.integers(-2100, 40))
def test_a_clue_is_found_wherever_the_reads_divide_it(shift):
    (finding,) = read(["\n" * (CHUNK + shift) + "version `GLIBC_2.38' not found", "x" * 3000])
    assert finding.evidence == [f"line {CHUNK + shift + 1}: version `GLIBC_2.38' not found"]


def test_memory_does_not_grow_with_the_log():
    stream = io.BytesIO(b"\xff one endless line " * (CHUNK + 1) + b"no kernel image is available")
    tracemalloc.start()
    findings = diagnose(stream)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(findings), peak < 12 * CHUNK) == (1, True)


NO_IMAGE = "DBG GRPC stderr CUDA error: no kernel image is available for execution on the device"
LISTED = [f'DBG Registering backend name="{name}" runFile="/backends/{name}/run.sh"' for name in ("a", "cpu-whisper")]


@pytest.mark.parametrize(
    ("lines", "arguments"),
    [
        (
            [*LISTED, "DBG Loading GRPC Process: /opt/ai/backends/cuda12-llama-cpp/run.sh", NO_IMAGE],
            "llama --format localai --gpu cuda --out /opt/ai/backends/cuda12-llama-cpp",
        ),
        (
            [*LISTED, 'INF BackendLoader starting modelID="qwen" backend="llama-cpp"', NO_IMAGE],
            "llama --format localai --gpu cuda --out /backends/llama-cpp",
        ),
        (
            ["exec /backends/cpu-whisper/run.sh", "INF BackendLoader starting backend=llama-cpp", NO_IMAGE],
            "llama --format localai --gpu cuda --out /backends/llama-cpp",
        ),
        (
            [
                "exec /backends/cuda12-whisper/run.sh",
                "ERR backend=whisper",
                NO_IMAGE,
                "exec /backends/cpu-piper/run.sh",
            ],
            "whisper --format localai --gpu cuda --out /backends/cuda12-whisper",
        ),
        (
            ['DBG LocalAI process="/my $(ai)/b/rocm-whisper/run.sh"', "SIGILL: illegal instruction"],
            "whisper --format localai --out '/my $(ai)/b/rocm-whisper'",
        ),
        (
            ["/backends/vulkan-llama-cpp/lib/libc.so.6: version `GLIBC_2.38' not found"],
            "llama --format localai --out /backends/vulkan-llama-cpp",
        ),
        (
            ["local-ai[3]: whisper_init: pulled from ollama://tiny", "Illegal instruction"],
            "whisper --format localai --out /backends/whisper",
        ),
        (
            ["INF Loading model 'whisper-like' with backend llama-cpp", "GET /api/backends/job/7", NO_IMAGE],
            "llama --format localai --gpu cuda --out /backends/llama-cpp",
        ),
        (["Starting LocalAI", "Illegal instruction"], "ENGINE --format localai --out /backends/BACKEND"),
    ],
)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_localai_log_is_mended_by_an_export_into_the_folder_at_fault(wrapper, lines, arguments):
    (finding,) = read(map(WRAPPERS[wrapper], lines))
    assert finding.fix == f"variantkit export {arguments} --force"


@given(st.integers(-2200, 40))
def test_the_folder_is_whole_wherever_the_reads_divide_it(shift):
    (finding,) = read(["\n" * (CHUNK + shift) + "exec /opt/backends/cuda12-whisper/run.sh", "x" * 3000, NO_IMAGE])
    assert "--out /opt/backends/cuda12-whisper --force" in finding.fix


@pytest.mark.parametrize("backend", ["cuda12-piper", "cuda12-faster-whisper", "cuda12-ik-llama-cpp"])
def test_no_export_is_offered_for_a_backend_that_has_none(backend):
    (finding,) = read([f"exec /backends/{backend}/run.sh", NO_IMAGE])
    assert (backend in finding.fix, "variantkit export " in finding.fix) == (True, False)


def test_only_an_ollama_log_is_told_that_the_engine_runs_beside_it():
    (ollama,) = read(["ollama[50]: CUDA error: no kernel image is available"])
    (plain,) = read(["llama-server -m /root/.ollama/models/blobs/sha256-0", "no kernel image is available"])
    assert ollama.fix == plain.fix == "variantkit install llama --gpu cuda"
    assert ("beside Ollama, not inside it" in ollama.cause, "Ollama" in plain.cause) == (True, False)
