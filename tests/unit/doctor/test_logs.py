import bz2
import gzip
import io
import json
import lzma
import re
import shlex
import tomllib
import tracemalloc
from functools import partial
from pathlib import Path

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from variantkit.doctor.crashes.calculations import CALCULATIONS
from variantkit.doctor.crashes.patterns import case_lists, cause_patterns, cause_rules, fact_patterns, facts, programs
from variantkit.doctor.crashes.search import Searcher
from variantkit.doctor.crashes.text import Piece
from variantkit.doctor.logs import diagnose, diagnose_file
from variantkit.errors import InputError
from variantkit.system.files import CHUNK

CASES = Path(__file__).parents[2] / "cases"
SAMPLES = tomllib.loads((CASES / "logs.toml").read_text("utf-8"))
WRITTEN = {
    name: case
    for file in sorted((CASES / "logs-by-subject").glob("*.toml"))
    for name, case in tomllib.loads(file.read_text(encoding="utf-8")).items()
}
WRAPPERS = {
    "bare": lambda line: line,
    "journald": lambda line: f"Dec 01 10:00:00 box engine[812]: {line}\r",
    "docker": lambda line: json.dumps({"log": f"{line}\n", "stream": "stderr"}),
    "colour": lambda line: f"\x1b[90m10:00AM\x1b[0m \x1b[33mDBG\x1b[0m {line}",
}


def read(lines, encoding="utf-8"):
    return diagnose(io.BytesIO("".join(f"{line}\n" for line in lines).encode(encoding))).findings


def assert_says(findings, case):
    said = " ".join(f"{each.cause} {each.fix}" for each in findings)
    assert re.search(case.get("says", ""), said), said
    assert not re.search(case.get("never", r"ENGINE|MODEL|BACKEND|\{\w+}"), said), said


@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_has_its_one_finding(name):
    findings = diagnose_file(CASES / "logs" / f"{name}.log").findings
    assert len(findings) == (0 if SAMPLES[name].get("healthy") else 1)
    assert_says(findings, SAMPLES[name])


@pytest.mark.parametrize("name", WRITTEN)
def test_each_log_has_just_its_causes_however_it_is_wrapped(name):
    case = WRITTEN[name]
    for wrapper, wrap in WRAPPERS.items():
        findings = read(map(wrap, case["log"].splitlines()), "utf-16" if wrapper == "journald" else "utf-8")
        assert (wrapper, [each.id for each in findings]) == (wrapper, case["finds"])
        assert_says(findings, case)


def test_every_cause_has_a_sample():
    sampled = {each.id for name in SAMPLES for each in diagnose_file(CASES / "logs" / f"{name}.log").findings}
    assert sampled.union(*(case["finds"] for case in WRITTEN.values())) == {each.id for each in cause_rules()}


def test_the_data_names_only_what_exists():
    for each in cause_rules():
        assert {
            *each.after,
            *each.unless,
            *each.uses,
            *each.recovered_by,
            *each.given,
            *each.on_purpose,
        } <= facts().facts.keys(), each.id
        assert set(each.explained_by) <= {other.id for other in cause_rules()}, each.id
        assert set(each.signs) <= {"repeated_token", "repeated_phrase", *(other.key for other in cause_patterns())}
        assert (each.calculate in {None, *CALCULATIONS}, each.cases in {None, *case_lists()}) == (True, True), each.id
    assert {fact for cases in case_lists().values() for case in cases for fact in case.facts} <= facts().facts.keys()
    assert {each.fact for each in programs()} <= {None, *facts().facts}
    assert {step.fact for step in facts().next_steps} <= facts().facts.keys()


def test_the_quick_search_misses_nothing_that_a_pattern_matches():
    text = "".join(case["log"] for case in WRITTEN.values())
    searcher, nothing = Searcher(Piece(text.encode(), 0, 1)), re.compile("(?!)")
    for pattern in (*fact_patterns(), *cause_patterns()):
        assert all(needle for needle, _ in pattern.needles), pattern.source
        matching = {number for number, line in enumerate(text.splitlines(), 1) if pattern.regex.search(line)}
        assert {each.line for each in searcher.last(pattern, 1000, nothing)} == matching, pattern.source


LINES = sorted({line for case in WRITTEN.values() for line in case["log"].splitlines()})


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(LINES), st.integers(10, 300), st.text(max_size=3)), max_size=12))
def test_any_mixture_of_broken_lines_gets_printable_advice(parts):
    for finding in read(line[:length] + junk for line, length, junk in parts):
        assert all(text.isprintable() for text in (finding.cause, finding.fix, *finding.evidence))
        assert not finding.fix.startswith("variantkit") or shlex.split(finding.fix)


@pytest.mark.parametrize(
    "compress", [gzip.compress, partial(bz2.compress, compresslevel=1), lzma.compress, zstandard.compress]
)
def test_a_compressed_log_is_read(compress):
    assert diagnose(io.BytesIO(compress(b"ok\nSIGILL\n"))).findings[0].evidence == ["line 2: SIGILL"]


@pytest.mark.parametrize("hole", [1, 2, 3, 4096, 2 * CHUNK + 1])
@pytest.mark.parametrize("before", [b"", b"."])
def test_nuls_are_passed_over(before, hole):
    log = before + bytes(hole) + "ok\ncafé: SIGILL\n".encode()
    assert diagnose(io.BytesIO(log)).findings[0].evidence == ["line 2: café: SIGILL"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_log_is_read_as_windows_saves_it(encoding):
    assert read(["SIGILL"], encoding)[0].evidence == ["line 1: SIGILL"]


@pytest.mark.parametrize(
    "content",
    [b"caf\xe9\nSIGILL\n", b"ok\n" + "SIGILL\r\n".encode("utf-16"), "ok\nSIGILL\n".encode("utf-16")[:-1]],
    ids=["latin-1", "appended by PowerShell", "cut inside a character"],
)
def test_bytes_that_are_not_text_are_passed_over(content):
    assert diagnose(io.BytesIO(content)).findings[0].evidence == ["line 2: SIGILL"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (gzip.compress(b"SIGILL")[:-9], "cannot be read"),
        (zstandard.compress(b"SIGILL")[:-3], "cannot be read"),
        (b"PK\x03\x04", "zip archive"),
        (b"\x7fELF", "core dump"),
    ],
    ids=["cut gzip", "cut zstd", "zip", "elf"],
)
def test_what_cannot_be_read_is_not_called_clean(content, said):
    with pytest.raises(InputError, match=said):
        diagnose(io.BytesIO(content))


@pytest.mark.parametrize(
    ("log", "step"),
    [
        (
            "DBG Loading GRPC Process: /my ai/backends/cpu-whisper/run.sh\nERR error reading from server: EOF",
            "`variantkit doctor --backends '/my ai/backends'`",
        ),
        ("ERR error reading from server: EOF", "/backends is the path inside LocalAI's container"),
        ("Error: llama runner process has terminated: exit status 2", "OLLAMA_DEBUG=1"),
        ("ggml.c:9: GGML_ASSERT(a == b) failed", "line 1: ggml.c:9: GGML_ASSERT(a == b) failed"),
        ("load_tensors: CPU model buffer size = 900.00 MiB", "loaded on the CPU"),
        ("slot update_slots: id 0 | task 1 | slot context shift, n_keep = 0", "did not fit the context"),
        ("whisper_model_load: Vulkan0 total size = 9 MB\nwhisper_backend_init_gpu: no GPU found", "Give the whole log"),
        ("", "`variantkit doctor` checks this machine"),
    ],
)
def test_no_known_cause_says_what_to_try(log, step):
    diagnosis = diagnose(io.BytesIO(log.encode()))
    assert (diagnosis.findings, step in diagnosis.next_steps[0]) == ([], True)


def test_only_a_path_in_a_container_is_called_one():
    (inside,), (outside,) = (read([f"exec {root}/backends/cpu-whisper/run.sh", "SIGILL"]) for root in ("", "/opt"))
    assert ("inside LocalAI's container" in inside.note, outside.note) == (True, "")


def test_no_folder_is_replaced_on_a_guess():
    (finding,) = read(["Starting LocalAI", "Illegal instruction"])
    assert finding.fix == "variantkit doctor --backends /backends"


@pytest.mark.parametrize("shift", [-30, -9, 0])
def test_a_pattern_is_found_wherever_the_reads_divide_it(shift):
    (finding,) = read([" " * (CHUNK + shift) + "version `GLIBC_2.38' not found", "x" * 3000])
    assert finding.evidence == ["line 1: version `GLIBC_2.38' not found"]


@pytest.mark.long
def test_memory_does_not_grow_with_the_log():
    def peak(megabytes):
        stream = io.BytesIO((b"\xff " + b"1234567" * 50) * (megabytes * CHUNK // 352) + b" SIGILL")
        tracemalloc.start()
        findings = diagnose(stream).findings
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(findings) == 1
        return highest

    read(["SIGILL"])  # loads the data
    assert peak(5) < peak(3) + CHUNK


def test_the_device_is_remembered_across_a_long_log():
    listing = ["Device 0: A5000, compute capability 8.6", "Device 1: P2000, compute capability 6.1"]
    filler = ["x" * 999] * 2200
    (finding,) = read([*listing, *filler, NO_IMAGE, "current device: 1", *filler])
    assert "P2000" in finding.cause


def test_a_fact_that_came_too_often_to_keep_is_not_taken_for_absent():
    load = ["found 8 CUDA devices", "starting llama server", "CPU_Mapped model buffer size = 1.00 MiB"]
    load += [f"CUDA{index} {kind} buffer size = 1.00 MiB" for kind in ("model", "KV", "compute") for index in range(8)]
    assert read(load * 40) == []


def test_a_server_that_is_wrong_at_every_request_has_one_finding():
    lines = [line for letter in "GHJK" for line in ("starting llama server", ">>> hi", letter * 31)]
    assert [each.id for each in read(lines)] == ["repeated-token"]


def test_a_slow_run_that_crashes_keeps_its_next_step():
    diagnosis = diagnose(io.BytesIO(b"found 1 CUDA devices\noffloaded 0/33 layers to GPU\nSegmentation fault\n"))
    assert (diagnosis.findings, "The program crashed" in diagnosis.next_steps[0]) == ([], True)


@settings(max_examples=30)
@given(st.sampled_from(["!", "G", "▅", "<unk>", "word ", "so it goes on. "]), st.integers(0, 40), st.integers(30, 900))
def test_repetition_is_found_on_its_line_wherever_it_starts(unit, indent, count):
    start = "The weather is fine, and the sea is calm. "[:indent]
    (finding,) = read(["é", "> hi", "Hello.", f"{start} {unit * count}"])
    assert finding.evidence[0].startswith("line 4: ")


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
        (
            ["DBG Loading GRPC Process: /home/me/Local AI/backends/cpu-whisper/run.sh", "SIGILL"],
            "whisper --format localai --out '/home/me/Local AI/backends/cpu-whisper'",
        ),
        (
            ["DBG LocalAI ran /bin/bash /srv/backends/cpu-whisper/run.sh", "SIGILL"],
            "whisper --format localai --out /srv/backends/cpu-whisper",
        ),
    ],
)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_localai_log_is_mended_by_an_export_into_the_folder_at_fault(wrapper, lines, arguments):
    (finding,) = read(map(WRAPPERS[wrapper], lines))
    assert finding.fix == f"variantkit export {arguments} --force"


@pytest.mark.parametrize("shift", [-30, -9, 0])
def test_the_folder_is_whole_wherever_the_reads_divide_it(shift):
    (finding,) = read([" " * (CHUNK + shift) + "exec /opt/backends/cuda12-whisper/run.sh", "x" * 3000, NO_IMAGE])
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
