"""What the LocalAI bridge adds: each call through it, beside the same call to the same engine process's own socket."""

import json
import re
import socket
import time
import wave
from http.client import HTTPConnection
from pathlib import Path

from harness import WORK, interleaved, limit, row
from support import engines, localai
from support.tools import BUILD_CACHE, vk

from variantkit.config.project import Project
from variantkit.host.detect import detect

DIRECT = "its engine, called directly"
PAIRS = 41
PROMPT, TOKENS = "Once upon a time", 128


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


def _compare(what, bridged, direct):
    """Both must give the same text, and so have done the same work."""
    texts = set()

    def timed(call):
        started = time.perf_counter()
        texts.add(call())
        return time.perf_counter() - started

    samples = interleaved({"bridged": lambda: timed(bridged), "direct": lambda: timed(direct)}, PAIRS)
    assert len(texts) == 1, texts
    return row(what, "s", samples["bridged"], DIRECT, samples["direct"], "<=1.05")


def _peak_megabytes(backend):
    """Of every process but the engine's, with the pages that they share with others counted in full."""
    own = {backend.process.pid, *backend.descendants()} - {backend.engine()[0]}
    peaks = (re.search(r"VmHWM:\s+([0-9]+)", Path(f"/proc/{pid}/status").read_text())[1] for pid in own)
    return sum(map(int, peaks)) * 1024 / 1e6


def bridge():
    audio, rows = engines.source_tree("whisper") / "samples/jfk.wav", []
    with localai.started(_exported("whisper")) as backend:
        path = backend.load(engines.model("whisper")).engine()[1][-1]
        rows += [
            _compare(
                "jfk.wav through the LocalAI bridge",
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
                lambda: b"".join(piece.message for piece in backend.call("PredictStream", **asked)).decode(),
                lambda: _generate_directly(path),
            ),
            limit("the bridge's memory for that", "MB", [_peak_megabytes(backend)], 60),
        ]
    return rows
