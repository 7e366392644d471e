"""What a build from source costs, and that compiling cold code less does not slow the server."""

import json
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import builds
from builds import NATIVE, TOOLCHAINS
from harness import VARIANTKIT, WORK, interleaved, limit, measure, row
from support import engines
from support.registry import free_port, wait_for

from variantkit.system.files import locked

ONE_MORE = {"whisper": "whisper-vad-speech-segments", "llama": "llama-imatrix"}
CHAT = {
    "messages": [
        {"role": "system", "content": "You answer in a few words."},
        {"role": "user", "content": "What is the capital of France?"},
        {"role": "assistant", "content": "Paris."},
        {"role": "user", "content": "And of Italy?"},
    ],
    "max_tokens": 4,
    "ignore_eos": True,
    "temperature": 0,
    "cache_prompt": True,
}


def build():
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        source, tree = engines.source_tree("whisper"), Path(scratch, "whole")
        env = {"CCACHE_DISABLE": 1, "VARIANTKIT_CACHE": Path(scratch, "cache")}
        whole = measure("cmake", "-G", "Ninja", "-S", source, "-B", tree, env=env).cpu_seconds
        whole += measure("cmake", "--build", tree, "--parallel", "2", env=env).cpu_seconds
        command = [VARIANTKIT, "build", "whisper", "--cpu", "all", "--out", Path(scratch, "out")]
        cold = measure(*command, env=env).cpu_seconds
        repeats = [measure(*command, env=env).seconds for _ in range(3)]
    return [
        row(
            "building all 14 levels of whisper",
            "CPU s",
            [cold],
            "one whole build, scaled by 14",
            [14 * whole],
            "<=0.33",
        ),
        limit("the same build again", "s", repeats, 1),
    ]


@contextmanager
def _restored(folder):
    """A build tree holds its own path, so the original is used and a copy is put back, with its files' times."""
    with locked(folder.with_suffix(".lock")), tempfile.TemporaryDirectory(dir=WORK) as scratch:
        copy = shutil.copytree(folder, Path(scratch, "copy"), symlinks=True)
        try:
            yield
        finally:
            folder.rename(Path(scratch, "used"))
            copy.rename(folder)


def _one_more_program(engine, toolchain):
    folder = builds.folder_of_ours(engine, toolchain)
    with _restored(folder), tempfile.TemporaryDirectory(dir=WORK) as project:
        recipe = Path(project, f"recipes/{engine}.toml")
        recipe.parent.mkdir()
        recipe.write_text(f'format = 1\nextends = "{engine}"\nprograms = ["{ONE_MORE[engine]}"]\n')
        cpu_seconds = builds.timed_install(engine, toolchain, "--project", project)
        assert (folder / "home/engines" / engine / "bin" / ONE_MORE[engine]).exists()
    return cpu_seconds


def cold():
    rows = []
    for engine, program in ONE_MORE.items():
        upstream = builds.native(engine).cpu_seconds
        for toolchain in TOOLCHAINS:
            first = builds.cold_seconds(engine, toolchain)
            again = [_one_more_program(engine, toolchain) for _ in range(3)]
            rows += [
                row(f"a cold install of {engine} ({toolchain})", "CPU s", [first], NATIVE, [upstream], "<=0.6"),
                row(f"again with {program} added ({toolchain})", "CPU s", again, "the cold install", [first], "<=0.15"),
            ]
    return rows


def _post(port, route, body):
    """On a new connection, which spares both sides a delayed acknowledgement. Returns milliseconds and the answer."""
    connection = HTTPConnection("127.0.0.1", port)
    started = time.perf_counter()
    connection.request("POST", route, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    answer = response.read()
    milliseconds = 1000 * (time.perf_counter() - started)
    connection.close()
    return milliseconds, answer if response.status == 200 else None


def _is_ready(server, port):
    assert server.poll() is None, server.args
    with suppress(ConnectionError):
        return _post(port, "/tokenize", '{"content": ""}')[1] is not None
    return False


@contextmanager
def _serving(programs):
    port = free_port()
    arguments = ["-m", engines.model("llama"), "--port", str(port), "-t", "2", "-c", "1024", "-np", "1", "--poll", "0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([programs / "llama-server", *arguments], **quiet) as server:
        try:
            wait_for(partial(_is_ready, server, port))
            yield port
        finally:
            server.terminate()


def _latency(port, route, body):
    milliseconds, answer = _post(port, route, body)
    assert answer, route
    return milliseconds


def requests():
    long_text = json.dumps({"content": (engines.source_tree("llama") / "tools/server/README.md").read_text()})
    calls = {
        "a chat request for 4 tokens": ("/v1/chat/completions", json.dumps(CHAT)),
        f"tokenizing {len(long_text) // 1000} kB": ("/tokenize", long_text),
    }
    programs = {NATIVE: builds.native("llama").programs}
    programs |= {toolchain: builds.ours("llama", toolchain) for toolchain in TOOLCHAINS}
    rows = []
    with ExitStack() as servers:
        ports = {name: servers.enter_context(_serving(folder)) for name, folder in programs.items()}
        assert len({_post(port, "/tokenize", long_text)[1] for port in ports.values()}) == 1
        for what, call in calls.items():
            samples = interleaved({name: partial(_latency, port, *call) for name, port in ports.items()}, 101)
            rows += [
                row(f"{what} ({toolchain})", "ms", samples[toolchain], NATIVE, samples[NATIVE], "<=1.05")
                for toolchain in TOOLCHAINS
            ]
    return rows
