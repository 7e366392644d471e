"""The lifecycle through `variantkit.api`, and cancelling it."""

import shutil
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import engines
from support.engines import VERSION
from support.pages import code_blocks
from support.registry import wait_for
from support.tools import run, snapshot, vk

from variantkit import api
from variantkit.system.files import locked
from variantkit.system.processes import run as run_program
from variantkit.system.stopping import Stopped, stopped_by

PROMPTLY = 10
"""Seconds. What is cancelled would take minutes, and a busy machine needs the room."""


def test_the_whole_lifecycle_stays_in_the_home_that_is_named(release, tmp_path, home, capfd):
    own, lock = tmp_path / "own", tmp_path / "engines.lock"
    api.install("whisper", source=release.ref, home=own, write_lock=lock)
    release.publish(revision=2)

    assert api.check_upgrade("whisper", home=own).offered == f"{VERSION}-2"
    assert api.upgrade("whisper.cpp", home=own).changed
    listed = api.list_installed(home=own)
    assert [(each.release, each.is_live) for each in listed] == [(f"{VERSION}-2", True), (f"{VERSION}-1", False)]
    assert all(program.is_file() for program in listed[0].programs)
    assert api.rollback("whisper", home=own).release == f"{VERSION}-1"
    assert not api.install("whisper", locked=lock, home=own).changed

    (own / "engines/whisper/current/lib/whisper-bench").unlink()
    with pytest.raises(api.IntegrityError):
        api.verify("whisper", home=own)
    assert api.verify("whisper", repair=True, home=own).repaired == ("lib/whisper-bench",)
    assert api.remove("whisper", home=own).freed_bytes > 0
    assert api.list_installed(home=own) == []
    assert not home.exists()
    assert capfd.readouterr() == ("", "")


def test_a_key_is_required_of_the_install_and_of_its_upgrades(release, keys, tmp_path):
    signed = f"oci:{tmp_path / 'signed'}"
    vk("publish", "whisper", signed, "--from", release.ref, "--allow-partial", "--sign-key", keys / "right.key")

    with pytest.raises(api.IntegrityError):
        api.install("whisper", source=signed, key=keys / "wrong.pub")
    api.install("whisper", source=signed, key=keys / "right.pub")
    vk("publish", "whisper", signed, "--from", release.publish(revision=2).ref, "--allow-partial", "--new-signer")
    with pytest.raises(api.IntegrityError):
        api.upgrade("whisper")


@pytest.mark.long
def test_the_first_example_in_the_docs_runs(whisper_parts, whisper_hub, tmp_path):  # noqa: ARG001
    shutil.copy(engines.speech(), tmp_path / "speech.wav")
    (example,) = code_blocks("how-to/embed.md", "Install and run it from Python")
    done = run(sys.executable, "-c", example, cwd=tmp_path, env={"VARIANTKIT_REGISTRY": f"oci:{whisper_parts}"})
    assert engines.JFK in done.stdout


@contextmanager
def cancelled_once(condition):
    cancel, cancelled_at = threading.Event(), []

    def watch():
        try:
            wait_for(condition)
        finally:
            cancelled_at.append(time.monotonic())
            cancel.set()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    with pytest.raises(api.CancelledError):
        yield cancel
    assert condition()
    assert time.monotonic() - cancelled_at[0] < PROMPTLY


def is_alive(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and ") Z " not in status.read_text()


def test_cancelling_a_build_ends_its_compilers_and_keeps_the_live_install(whisper_parts, tmp_path, home):
    launcher = api.install("whisper", source=f"oci:{whisper_parts}").launcher
    source, pid = tmp_path / "source", tmp_path / "pid"
    source.mkdir()
    (source / "LICENSE").touch()
    (source / "slow.sh").write_text(f"echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 300\n")
    shutil.copytree(engines.source_tree("whisper") / "ggml", source / "ggml")
    # ninja runs this as it does a compiler, before anything else can be built.
    (source / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.14)\nproject(slow C CXX)\nadd_subdirectory(ggml)\n"
        "add_custom_target(slow COMMAND sh ${CMAKE_SOURCE_DIR}/slow.sh)\nadd_dependencies(ggml-base slow)\n"
        'set(WANTED "" CACHE STRING "")\nif(NOT WANTED)\n  message(FATAL_ERROR "no -D")\nendif()\n'
        "add_executable(slow-cli ggml/src/ggml-threading.cpp)\ntarget_link_libraries(slow-cli ggml)\n"
    )
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/whisper.toml").write_text(
        'format = 1\nname = "whisper"\nversion = "9"\nprograms = ["slow-cli"]\nlicenses = ["LICENSE"]\n'
        '[source]\npath = "absent"\n'
    )
    before = snapshot(home)
    changes = {"engine_source": str(source), "defines": {"WANTED": True}}

    with cancelled_once(pid.exists) as cancel:
        api.install("whisper", gpu="none", toolchain="host", project=tmp_path, cancel=cancel, **changes)

    assert not is_alive(int(pid.read_text()))
    assert snapshot(home) == before
    assert "usage" in run(launcher, "--help").text


def test_cancelling_a_pull_hangs_up_and_leaves_no_half_file(hub):
    hub.files["me/big/model.gguf"] = bytes(1000)
    hub.stalls = True

    with cancelled_once(lambda: hub.downloads) as cancel:
        api.pull("llama", "hf:me/big/model.gguf", cancel=cancel)

    assert hub.hung_up.wait(PROMPTLY)
    assert [path.suffix for path in hub.cache.glob("hub/*/blobs/*")] == [".incomplete"]
    hub.stalls = False
    assert api.pull("llama", "hf:me/big/model.gguf")[0].stat().st_size == 1000


def test_a_fetch_of_parts_and_a_wait_for_the_home_can_be_cancelled(whisper_parts, home):
    source, cancel, notes = f"oci:{whisper_parts}", threading.Event(), []

    class Impatient(api.Reporter):
        def note(self, message):
            notes.append(message)

        @contextmanager
        def task(self, label, unit="steps"):  # noqa: ARG002
            yield lambda *_: cancel.set()

    with locked(home / "lock"), cancelled_once(lambda: notes) as waiting:
        api.install("whisper", source=source, reporter=Impatient(), cancel=waiting)
    with pytest.raises(api.CancelledError):
        api.install("whisper", source=source, reporter=Impatient(), cancel=cancel)

    assert api.list_installed() == []
    assert api.install("whisper", source=source).changed


def test_a_program_that_ignores_the_request_to_end_is_killed(tmp_path):
    stop, pid = threading.Event(), tmp_path / "pid"
    threading.Thread(target=lambda: (wait_for(pid.exists), stop.set()), daemon=True).start()
    with pytest.raises(Stopped), stopped_by(stop):
        run_program(["sh", "-c", "trap '' TERM; sleep 60 & echo $! > new; mv new pid; wait"], cwd=tmp_path)
    wait_for(lambda: not is_alive(int(pid.read_text())), PROMPTLY)
