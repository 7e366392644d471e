"""run.exe and the launchers in bin keep the contract of run.sh."""

import ctypes
import os
import shutil
import subprocess
import sys
from functools import partial

import pytest
from support import tools

from variantkit.home.ownership import is_launcher, is_running
from variantkit.host.probe import native_file
from variantkit.system.files import switch_link
from variantkit.system.machine import SYSTEM
from variantkit.system.processes import run as run_as_tree

run = partial(tools.run, encoding="utf-8")
AWKWARD = ["", " ", 'a "b" c', "%OS%", "a&b|c", "^", "!x!", "ends\\", '\\"', "*", "~", "a\tb", "Zoë 日本 🦙"]
NO_BOXES = 0x8003


def make_install(root, files, *settings):
    launcher = native_file("packed/variantkit-launcher.exe")
    copies = dict.fromkeys(("run.exe", "bin/first.exe", "bin/second.exe"), launcher)
    copies |= dict.fromkeys(("lib/first.exe", "lib/second.exe"), files / "program.exe")
    for path, source in (copies | {"lib/dependency.dll": files / "dependency.dll"}).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / path)
    (root / "lib/variantkit.conf").touch()
    write_settings(root, *settings)
    return root


def write_settings(root, *lines):
    (root / "lib/variantkit.launch").write_text("\n".join(["format 1", "default first.exe", *lines, ""]), "utf-8")


@pytest.fixture
def install(home, files):
    root = make_install(home / "engines/sample/installs/1-1.0-1", files)
    switch_link(home / "engines/sample/current", "installs/1-1.0-1")
    switch_link(home / "engines/sample/run.exe", "current/run.exe", root / "run.exe")
    switch_link(home / "engines/sample/bin/second.exe", "../current/bin/second.exe", root / "run.exe")
    return root


@pytest.fixture(params=["launcher", "link", "variantkit run"])
def start(request, install, home, tmp_path):
    if request.param == "link":
        switch_link(tmp_path / "on path/second.exe", str(home / "engines/sample/bin/second.exe"), install / "run.exe")
        return [tmp_path / "on path/second.exe"]
    return (
        [install / "run.exe"] if request.param == "launcher" else [sys.executable, "-m", "variantkit", "run", "sample"]
    )


def test_arguments_arrive_as_they_were_given(start):
    done = run(*start, "words", *AWKWARD)
    assert (done.stdout.split("\n")[:-1], done.stderr) == (AWKWARD, "")


def test_the_command_line_is_not_parsed_and_written_again(install):
    tail = ' line  a"b c"d ^& "\\\\" "open'
    assert (
        subprocess.check_output(f'"{install / "run.exe"}"{tail}', text=True) == f'"{install}\\lib\\first.exe"{tail}\n'
    )


def test_streams_carry_any_bytes(start):
    content = bytes(range(256)) * 1000
    done = subprocess.run([*start, "copy"], input=content, capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (content, b"on stderr")


def test_the_working_directory_stays(install, tmp_path):
    assert run(install / "run.exe", "folder", cwd=tmp_path).stdout == f"{tmp_path}\n"


@pytest.mark.parametrize("status", [1, 300])
def test_the_status_is_the_programs(start, status):
    assert run(*start, "exit", status, status=status).text == ""


def test_a_crash_keeps_its_status_and_gets_one_sentence(start):
    said = run(*start, "illegal", status=0xC000001D).stderr
    assert said.count("variantkit: ") == 1
    assert "used an instruction that this CPU lacks (0xC000001D)" in said


def require_inherited(install, setting, value, question, answer, **options):
    """The launcher relies on two settings that a child inherits on Windows, and does not under Wine."""
    change = getattr(ctypes.windll.kernel32, setting)
    before = change(value)
    try:
        inherited = run(install / "lib/first.exe", *question, **options).stdout.strip()
    finally:
        change(before if isinstance(value, int) else None)
    if inherited != answer:
        pytest.skip(f"here a child does not inherit {setting}")


def test_the_program_can_show_no_error_box(install):
    require_inherited(install, "SetErrorMode", NO_BOXES, ["error-mode"], str(NO_BOXES))
    done = run(install / "run.exe", "error-mode", creationflags=subprocess.CREATE_DEFAULT_ERROR_MODE)
    assert int(done.stdout) & NO_BOXES == NO_BOXES


@pytest.mark.parametrize("event", [0, 1], ids=["Ctrl-C", "Ctrl-Break"])
def test_an_interrupt_is_left_to_the_program(start, install, event):
    alone = run(install / "lib/first.exe", "interrupt", event, creationflags=subprocess.CREATE_NO_WINDOW, status=None)
    if alone.returncode != 40 + event:
        pytest.skip("here no program can handle this event")
    run(*start, "interrupt", event, creationflags=subprocess.CREATE_NO_WINDOW, status=40 + event)


def test_the_program_dies_with_its_launcher(start, install):
    with subprocess.Popen([*start, "wait"], stdout=subprocess.PIPE) as launcher:
        assert int(launcher.stdout.readline()) != launcher.pid
        assert is_running(install)
        launcher.kill()
        launcher.communicate(timeout=20)  # the pipe ends only when the program has


def test_a_timeout_ends_the_whole_tree(files):
    outcome = run_as_tree(["cmd", "/c", files / "program.exe", "wait"], timeout=3)
    assert outcome.status is None
    assert int(outcome.stdout), "its output is only read once the pipe has ended"


def test_no_program_is_taken_from_the_working_directory(install, monkeypatch):
    monkeypatch.chdir(install / "lib")
    assert "cannot run first" in run_as_tree(["first"]).stderr


def test_a_missing_dll_is_named_and_is_not_taken_from_elsewhere(install, files):
    (install / "lib/dependency.dll").unlink()
    path = {"PATH": f"{files};{os.environ['PATH']}"}
    run(install / "lib/first.exe", env=path)
    assert "first.exe needs dependency.dll" in run(install / "run.exe", cwd=files, env=path, status=69).stderr


def test_the_program_loads_nothing_from_the_working_directory(install, files, tmp_path):
    shutil.copyfile(files / "dependency.dll", tmp_path / "stray.dll")
    assert run(install / "lib/first.exe", "load", "stray.dll", cwd=tmp_path).stdout == "loaded\n"
    require_inherited(install, "SetDllDirectoryW", str(install), ["load", "stray.dll"], "not loaded", cwd=tmp_path)
    assert run(install / "run.exe", "load", "stray.dll", cwd=tmp_path).stdout == "not loaded\n"


def test_the_program_keeps_its_path(install):
    assert run(install / "run.exe", "variables", "PATH").stdout == f"{os.environ['PATH']}\n"


def test_the_users_variables_win(install):
    write_settings(install, "unless A B", "env A Zoë 1", "env C 2", "always", "path D lib/data", "later key")
    command = [install / "run.exe", "variables", "A", "C", "D"]
    assert run(*command).stdout.splitlines() == ["Zoë 1", "2", f"{install}\\lib\\data"]
    assert run(*command, env={"B": "x", "D": "y"}).stdout.splitlines() == ["unset", "unset", f"{install}\\lib\\data"]


def test_an_exports_model_goes_first_unless_the_user_gives_one(install):
    signs = ["unless-variable OWN_MODEL", "unless-argument -m", "unless-argument --fim-*-default"]
    write_settings(install, "program First.exe", *signs, "word words", 'word "a b"', "file models/Zoë 1.bin")
    for unlike in ([], AWKWARD, ["-mm", "x -m", "--fim-default", "--fim-a-defaults", "x" * 20_000]):
        passed = run(install / "run.exe", *unlike).stdout.split("\n")[:-1]
        assert passed == ["a b", f"{install}\\models\\Zoë 1.bin", *unlike]
    for own in ("-m", "--fim-a-b-default"):
        assert run(install / "bin/first.exe", "words", own).stdout == f"{own}\n"
    assert run(install / "run.exe", "words", "x", env={"OWN_MODEL": "y"}).stdout == "x\n"
    assert run(install / "bin/second.exe", "words", "x").stdout == "x\n"


def test_the_runner_goes_before_the_program(install, home):
    env = {"VARIANTKIT_RUNNER": " second  words a", "PATH": f"{install / 'lib'};{os.environ['PATH']}"}
    done = run(home / "engines/sample/run.exe", "b c", env=env)
    assert done.stdout.splitlines() == ["a", f"{install}\\lib\\first.exe", "b c"]
    lost = run(install / "run.exe", env={"VARIANTKIT_RUNNER": "second"}, cwd=install / "lib", status=69)
    assert "VARIANTKIT_RUNNER names second" in lost.stderr


@pytest.mark.parametrize(
    ("check", "status", "text"),
    [("chatter", 0, "ran\n"), ("warn", 0, "ran\nvariantkit: a remark"), ("refuse", 69, "variantkit: a remark")],
)
def test_the_check_speaks_only_if_something_is_wrong(install, check, status, text):
    write_settings(install, "check second.exe")
    assert run(install / "run.exe", "words", "ran", env={"CHECK": check}, status=status).text == text


def test_links_follow_the_live_install(install, home, files):
    newer, engine = make_install(install.with_name("2-1.0-2"), files), home / "engines/sample"
    switch_link(engine / "current", "installs/2-1.0-2")
    assert run(engine / "run.exe", "self").stdout == f"{newer}\\lib\\first.exe\n"
    assert run(engine / "bin/second.exe", "self").stdout == f"{newer}\\lib\\second.exe\n"
    (engine / "current").unlink()
    assert "lost its install" in run(engine / "run.exe", status=69).stderr


def test_a_stray_or_damaged_launcher_says_so(install, tmp_path):
    assert is_launcher(install / "run.exe")
    assert not is_launcher(install / "lib/first.exe")
    assert "lost its install" in run(shutil.copy(install / "run.exe", tmp_path), status=69).stderr
    (install / "lib/variantkit.launch").write_text("format 2\n")
    assert "is damaged" in run(install / "run.exe", status=69).stderr


def test_a_long_path_outside_ascii_works(files, tmp_path):
    root = make_install(SYSTEM.long_path(tmp_path.joinpath(*["Zoë 日本 %OS% & co" * 5] * 4)), files)
    assert len(str(root)) > 260
    assert run_as_tree([root / "bin/second.exe", "words", "ok"]).stdout == "ok\n"


def test_a_printed_command_pastes(files, tmp_path):
    words = [
        str(make_install(tmp_path / "a b & c", files) / "run.exe"),
        "words",
        "--",
        "a b",
        "x&y",
        "-a.b",
        "a,b",
        "@c",
    ]
    line = SYSTEM.target.shell.command(words)
    assert subprocess.check_output(line, shell=True, text=True).splitlines() == words[2:]  # noqa: S602
    # Wine's PowerShell runs nothing.
    if run("powershell", "-NoProfile", "-Command", "exit 7", status=None).returncode == 7:
        assert run("powershell", "-NoProfile", "-Command", "-", input=f"{line}\n").stdout.splitlines() == words[2:]
