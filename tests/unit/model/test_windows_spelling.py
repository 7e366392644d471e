"""File names and pasted commands, by Windows' rules."""

import pytest

from variantkit.model.target import LINUX, WINDOWS

IMPOSSIBLE = ["CON", "lib/nul.txt", "aux/a", "COM1.tar.gz", "con .dll", "lpt²", "a.", "a ", "a./b", "C:a", "a:stream"]
IMPOSSIBLE += ["..\\a", "a?", "a*", 'a"', "a|", "a\n", "WHISPE~1.DLL", "lib/progr~12/a"]


@pytest.mark.parametrize("path", IMPOSSIBLE)
def test_a_name_that_windows_cannot_hold_is_a_fault_only_there(path):
    assert f"'{path}' cannot exist on Windows" in WINDOWS.file_names().fault(path)
    assert LINUX.file_names().fault(path) is None


@pytest.mark.parametrize(
    "path", ["./lib/a.dll", "lib/", "console", "com10", ".a", "a b", "a~", "llama-1.0~1.tar", "日本"]
)
def test_other_names_pass(path):
    assert WINDOWS.file_names().fault(path) is None


@pytest.mark.parametrize(
    ("other", "clashes"), [("lib/É.dll", True), ("LIB/b", True), ("lib/é.dll", False), ("É.dll", False)]
)
def test_names_that_differ_only_in_case_clash(other, clashes):
    names = WINDOWS.file_names()
    assert names.fault("lib/é.dll") is None
    assert bool(names.fault(other)) == clashes


@pytest.mark.parametrize(
    ("words", "line"),
    [
        (["variantkit", "--from", "oci:C:\\Zoë", "--", "-f", "a@1"], "variantkit --from oci:C:\\Zoë -- -f a@1"),
        (["x", "a b", "a&b", "a,b", "@a", "-a.b", "", "it's"], 'x "a b" "a&b" "a,b" "@a" "-a.b" "" "it\'s"'),
        (["x", "C:\\a b\\"], 'x "C:\\a b\\\\"'),
        (["x", "it's $a", 'a"b'], "x 'it''s $a' 'a\"b'"),
        (["C:\\a b\\run.exe", "-h"], 'C:"\\a b\\run.exe" -h'),
    ],
)
def test_a_command_is_quoted_for_powershell_and_cmd(words, line):
    assert WINDOWS.shell.command(words, {"VARIANTKIT_HOME": "C:\\home"}) == line
