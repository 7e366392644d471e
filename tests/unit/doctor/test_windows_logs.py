"""Logs as Windows and its shells save them."""

import io
import re
import textwrap

import pytest
from support.tools import REPOSITORY

from variantkit.doctor.logs import diagnose

SAMPLES = sorted((REPOSITORY / "tests/cases/logs").glob("windows-*.log"))


def findings(log, encoding="utf-8"):
    return diagnose(io.BytesIO(log.replace("\n", "\r\n").encode(encoding))).findings


def through_powershell(log, width):
    """What `program 2>&1 > file` writes in Windows PowerShell: the first line as an error, and all broken to fit."""
    first, *rest = log.splitlines()
    error = [
        f"main.exe : {first}",
        "At line:1 char:1",
        "+ .\\main.exe 2>&1 > log.txt",
        f"+ {'~' * 40}",
        f"    + CategoryInfo          : NotSpecified: ({first[:15]}...:String) [], RemoteException",
        "    + FullyQualifiedErrorId : NativeCommandError",
    ]
    broken = (" \n".join(textwrap.wrap(line, width - 2, break_on_hyphens=False)) for line in (*error, *rest))
    return "\n".join(broken) + "\n"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_a_sample_has_the_same_cause_and_fix_however_it_is_saved(sample):
    log = sample.read_text(encoding="utf-8")
    (clean,) = findings(log)
    assert not re.search(r"WSL|apt|LD_LIBRARY_PATH|--from source|install \w+(?! --from upstream)$", clean.fix)
    saved = [(log, encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252", "cp850")]
    for text, encoding in [*saved, *((through_powershell(log, width), "utf-16") for width in (80, 120))]:
        assert [(each.id, each.fix) for each in findings(text, encoding)] == [(clean.id, clean.fix)], encoding


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Zoë", "cp1252"), ("Jürgen", "cp437"), ("Иван", "cp866"), ("王伟", "gbk"), ("佐藤", "cp932")],
)
def test_a_path_in_a_code_page_is_seen_to_be_outside_ascii(name, encoding):
    (finding,) = findings(f"whisper_init_from_file: failed to open 'C:\\Users\\{name}\\base.bin'\n", encoding)
    assert (finding.id, "Users\\USER\\base.bin" in finding.evidence[0]) == ("path-outside-ascii", True)


def test_other_text_in_a_code_page_is_not_taken_for_garbage():
    answer = "Привет! Чем я могу помочь сегодня?"
    assert findings(f"C:\\llama> llama-cli\n{'─' * 60}\n> hi\n{answer}\n", "cp866") == []


@pytest.mark.parametrize("indent", range(0, 60, 7))
def test_a_message_is_found_wherever_powershell_breaks_it_and_keeps_its_line(indent):
    log = f"start\n{'x' * indent} CUDA error: no kernel image is available for execution on the device\nSIGILL\n"
    saved = through_powershell(log, 80)
    kernel, instruction = findings(saved, "utf-16")
    assert kernel.id == "no-kernel-image"
    assert instruction.evidence == [f"line {saved.splitlines().index('SIGILL') + 1}: SIGILL"]


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (0xC000001D, "illegal-instruction"),
        (0xC0000135, "missing-dll"),
        (0xC0000139, "mismatched-dll"),
        (0xC000007B, "mismatched-dll"),
        (0xC0000142, "mismatched-dll"),
        (0xC000012D, "out-of-memory"),
        (0xC0000022, "not-executable"),
    ],
)
def test_an_exit_status_is_read_in_any_spelling(status, cause):
    spellings = [f"{status:#x}", f"0x{status:X}", f"{status:x}", f"0xffffffff{status:x}", status, status - (1 << 32)]
    for spelling in spellings:
        (finding,) = findings(f"the engine ended ({spelling})\n")
        assert (finding.id, "chmod" in finding.fix, finding.fix.endswith("llama")) == (cause, False, False), spelling
    assert findings(f"read 1{status} bytes, and then {(1 << 32) - status}\n") == []
