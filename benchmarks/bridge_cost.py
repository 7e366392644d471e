"""What the LocalAI bridge adds: each call through it, beside the same call to the same engine process's own socket."""

import json
import os
import re
import socket
import statistics
import time
import wave
from http.client import HTTPConnection
from pathlib import Path

from harness import WORK, limit, row
from support import engines, localai
from support.tools import BUILD_CACHE, vk

from variantkit.config.project import Project
from variantkit.host.detect import detect

DIRECT = "its engine, called directly"
PAIRS, MOST_TURNS = 41, 300
OTHERS_SHARE = 0.05
TARGET = 1.05
PROMPT, TOKENS = "Once upon a time", 64


def _exported(engine):
    host, out = detect(), WORK / f"localai-{engine}"
    level = Project.load().variants.fitting_levels(host.platform, host.cpu.flags)[-1]
    options = ["--gpu", "none", "--cpu", level, "--toolchain", "portable", "--no-page"]
    vk("export", engine, "--format", "localai", "--out", out, *options, env=BUILD_CACHE)
    return out


def _connect(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)
    return connection


def _transcribe_directly(path, audio):
    with wave.open(str(audio)) as file:
        frames = {"language": b"en", "audio": file.readframes(file.getnframes()), "end": b""}
    with _connect(path) as connection, connection.makefile("rb") as answer:
        connection.sendall(b"".join(f"{name} {len(value)}\n".encode() + value for name, value in frames.items()))
        text = ""
        while (header := answer.readline().split())[0] != b"end":
            content = answer.read(int(header[1]))
            text += content.decode().split(" ", 2)[2] if header[0] == b"segment" else ""
    return text.strip()


def _generate_directly(path):
    body = {"prompt": PROMPT, "max_tokens": TOKENS, "ignore_eos": True, "temperature": 0, "stream": True}
    client = HTTPConnection("localhost")
    with _connect(path) as client.sock:
        client.request("POST", "/v1/completions", json.dumps(body))
        events = [json.loads(line.removeprefix(b"data:")) for line in client.getresponse() if b"{" in line]
    return "".join(event["choices"][0]["text"] for event in events)


def _others_cpu_seconds(own_pids):
    ticks = [int(count) for count in Path("/proc/stat").read_text().split()[1:9]]
    idle = ticks[3] + ticks[4]
    return (sum(ticks) - idle - sum(map(localai.cpu_ticks, own_pids))) / os.sysconf("SC_CLK_TCK")


def _compare(what, backend, bridged, direct):
    """The ratio is the median of the pairs' own. A pair counts only if no other program took the cores meanwhile."""
    own_pids = [os.getpid(), backend.process.pid, *backend.descendants()]
    assert bridged() == direct(), "they did different work"
    pairs = []
    for turn in range(MOST_TURNS):
        others_before, seconds = _others_cpu_seconds(own_pids), {}
        for call in (bridged, direct) if turn % 2 else (direct, bridged):
            started = time.perf_counter()
            call()
            seconds[call] = time.perf_counter() - started
        if _others_cpu_seconds(own_pids) - others_before <= OTHERS_SHARE * sum(seconds.values()):
            pairs.append((seconds[bridged], seconds[direct]))
        if len(pairs) == PAIRS:
            ratio = statistics.median(through / without for through, without in pairs)
            through, without = zip(*pairs, strict=True)
            return row(what, "s", through, DIRECT, without, f"<={TARGET}") | {"ratio": ratio, "met": ratio <= TARGET}
    raise SystemExit(f"This machine is too busy: other programs left only {len(pairs)} of {MOST_TURNS} pairs alone.")


def _peak_megabytes(backend):
    """Of every process but the engine's, with the pages that they share with others counted in full."""
    own = {backend.process.pid, *backend.descendants()} - {backend.engine()[0]}
    peaks = (re.search(r"VmHWM:\s+([0-9]+)", Path(f"/proc/{pid}/status").read_text())[1] for pid in own)
    return sum(map(int, peaks)) * 1024 / 1e6


def bridge():
    audio, rows = engines.speech(), []
    with localai.started(_exported("whisper")) as backend:
        path = backend.load(engines.model("whisper")).engine()[1][-1]
        rows += [
            _compare(
                "jfk.wav through the LocalAI bridge",
                backend,
                lambda: backend.call("AudioTranscription", dst=str(audio), language="en").text,
                lambda: _transcribe_directly(path, audio),
            ),
            limit("the bridge's memory for that", "MB", [_peak_megabytes(backend)], 60),
        ]
    with localai.started(_exported("llama")) as backend:
        path = backend.load(engines.model("llama")).engine()[1][-1]
        asked = {"Prompt": PROMPT, "Tokens": TOKENS, "IgnoreEOS": True}
        rows += [
            _compare(
                f"{TOKENS} streamed tokens through the bridge",
                backend,
                lambda: b"".join(piece.message for piece in backend.call("PredictStream", **asked)).decode(),
                lambda: _generate_directly(path),
            ),
            limit("the bridge's memory for that", "MB", [_peak_megabytes(backend)], 60),
        ]
    return rows
