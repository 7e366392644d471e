"""Audit, doctor and the gate where iced-x86 cannot be imported, as on Apple silicon, against its own answers."""

import json
from itertools import product

import pytest
from support.hosts import HASWELL, SSE42, host_file
from support.tools import compile_c, vk, vk_json

from variantkit.binaries import x86_capstone
from variantkit.binaries.binary import UNNAMED

pytestmark = pytest.mark.long

iced = pytest.importorskip("iced_x86")
x86_iced = pytest.importorskip("variantkit.binaries.x86_iced")

KERNELS = """
void axpy(float *restrict y, const float *x, float a, int n) { for (int i = 0; i < n; i++) y[i] += a * x[i]; }
void least(int *restrict y, const int *x, int n) { for (int i = 0; i < n; i++) y[i] = x[i] < y[i] ? x[i] : y[i]; }
int dot(const unsigned char *a, const signed char *b, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}
long bits(long a, long b) { return __builtin_popcountl(a << b) + (a & (a - 1)); }
"""


@pytest.fixture
def hidden(tmp_path):
    (tmp_path / "hide").mkdir()
    (tmp_path / "hide/iced_x86.py").write_text("raise ModuleNotFoundError(name='iced_x86')")
    return {"PYTHONPATH": tmp_path / "hide"}


def kernels(path, march):
    return compile_c(path, KERNELS, "-shared", "-fPIC", "-O3", f"-march={march}")


def assembled(path, code):
    return compile_c(path, f'void work(void) {{ __asm__("{code}"); }}', "-shared", "-fPIC")


@pytest.mark.parametrize(
    ("march", "is_whole"),
    [("x86-64", True), ("nehalem", True), ("haswell", True), ("alderlake", False), ("sapphirerapids", False)],
)
def test_compiled_code_gets_the_same_flags_or_is_called_unjudged(tmp_path, hidden, march, is_whole):
    library = kernels(tmp_path / "libggml-cpu.so", march)
    full, weak = vk_json("audit", library), vk_json("audit", library, env=hidden)
    assert (full["unjudged"], bool(weak["unjudged"])) == ([], not is_whole)
    assert set(weak["cpu_flags"]) <= set(full["cpu_flags"])
    assert (weak["cpu_flags"] == full["cpu_flags"]) == is_whole


def test_a_verdict_is_right_or_withheld(tmp_path, hidden):
    vnni = kernels(tmp_path / "backends/vnni/libggml-cpu.so", "alderlake")
    avx2 = kernels(tmp_path / "backends/avx2/libggml-cpu.so", "haswell")
    old = host_file(tmp_path / "old.json", SSE42)
    haswell = host_file(tmp_path / "haswell.json", HASWELL)

    assert vk_json("audit", avx2, "--host", haswell, env=hidden)["fits"] is True
    assert vk_json("audit", vnni, "--host", old, env=hidden, status=3)["fits"] is False
    assert vk_json("audit", vnni, "--host", haswell, status=3)["fits"] is False
    assert vk_json("audit", vnni, "--host", haswell, env=hidden)["fits"] is None
    shown = " ".join(vk("audit", vnni, "--host", haswell, env=hidden).stdout.split())
    assert "verdict cannot tell" in shown
    assert "pip install iced-x86" in shown

    checks = vk_json("doctor", "--backends", tmp_path / "backends", "--host", haswell, env=hidden)["checks"]
    details = {each["subject"]: each["detail"] for each in checks}
    assert details["avx2"] == "runs on this host"
    assert details["vnni"].startswith("cannot tell")


def test_a_module_that_can_be_judged_stands_in_for_one_that_cannot(tmp_path, hidden):
    assembled(tmp_path / "tree/libggml-cpu-alderlake.so", "vzeroupper; {vex} vpdpbusd %ymm0, %ymm1, %ymm2")
    assembled(tmp_path / "tree/libggml-cpu-sandybridge.so", "vzeroupper")
    assert vk_json("audit", tmp_path / "tree", env=hidden)["unjudged"] == []


@pytest.mark.parametrize(
    ("code", "flags"),
    [
        # Each displacement reads as `popcnt` to a decoder that has lost its place.
        ("{vex} vpdpbusd -0x3f47f00d(%rax), %ymm1, %ymm2; pshufb %xmm0, %xmm1", ["ssse3"]),
        ("ud1 -0x3f47f00d(%rax), %eax; pshufb %xmm0, %xmm1", ["ssse3"]),
        ("enqcmd -0x3f47f00d(%rax), %rbx", []),
        (".rept 2000; movq $1, %rax; .endr; vzeroupper", ["avx"]),
    ],
)
def test_decoding_keeps_its_place(tmp_path, hidden, code, flags):
    assert vk_json("audit", assembled(tmp_path / "libggml-cpu.so", code), env=hidden)["cpu_flags"] == flags


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("c5 f5 fe d0", "which needs AVX2."),
        ("62 f2 75 48 50 d0", "AVX512F and perhaps more that cannot be named"),
        ("c4 e2 75 50 d0", "something that cannot be named, as iced-x86 is not installed"),
        ("0f 0b", '"findings": []'),
    ],
)
def test_a_crash_log(hidden, code, said):
    log = f"SIGILL: illegal instruction\ninstruction bytes: {' '.join(f'0x{byte}' for byte in code.split())}\n"
    assert said in json.dumps(vk_json("doctor", "-", input=log, env=hidden))


def test_x86_code_is_not_packed_unchecked(tmp_path, hidden):
    compile_c(tmp_path / "tree/bin/whisper-cli", "int main(void) { return 0; }")
    for name in ("libggml.so", "libggml-base.so", "libggml-cpu.so"):
        kernels(tmp_path / "tree/lib" / name, "x86-64")
    pack = ("pack", "whisper", tmp_path / "tree", "--quick", "--out")
    vk(*pack, tmp_path / "checked")
    refused = vk(*pack, tmp_path / "unchecked", env=hidden, status=None)
    assert refused.returncode
    assert "cannot be checked, as iced-x86 is not installed" in " ".join(refused.stderr.split())


def encodings():
    """Every opcode of every map, with a register and with a memory operand."""
    legacy = product((b"", b"\x66", b"\xf2", b"\xf3"), (b"", b"\x48"), (b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a"))
    heads = [b"".join(parts) for parts in legacy]
    for prefix, length, wide in product(range(4), range(2), range(2)):
        heads += [bytes([0xC5, 0xF8 | length << 2 | prefix])]
        heads += [bytes([0xC4, 0xE0 | table, wide << 7 | 0x78 | length << 2 | prefix]) for table in (1, 2, 3)]
        last = (0x49, 0x19)[length]  # 512 bits, or embedded rounding
        heads += [bytes([0x62, 0xF0 | table, wide << 7 | 0x7C | prefix, last]) for table in (1, 2, 3, 5, 6)]
    for head, opcode, register in product(heads, range(256), range(8)):
        for operands in ([0xC1 | register << 3], [0x44 | register << 3, 0x10]):
            yield head + bytes([opcode, *operands]) + b"\x01" * 8


def test_every_opcode_gets_the_same_flags_or_is_unnamed():
    wrong, named = set(), set()
    for code in encodings():
        if iced.Decoder(64, code).decode().is_invalid:
            continue
        (text, full), (_, weak) = x86_iced.decode_first(code), x86_capstone.decode_first(code)
        if UNNAMED not in weak:
            named.update(weak)
            if set(weak) != set(full):
                wrong.add(text.split()[0])
    assert named >= {"ssse3", "sse4_1", "sse4_2", "avx", "avx2", "fma", "f16c", "bmi1", "bmi2"}
    # Capstone prints SSE4.1's register form of the first as SSE2's, and reads the second as rdrand.
    assert wrong == {"pextrw", "senduipi"}
