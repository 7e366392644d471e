"""Speech to text."""

import codecs
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from .arguments import find_file
from .audio import samples_of
from .call import Call
from .messages import Fields, Request
from .worker import exchange

_NANOSECONDS_PER_MILLISECOND = 1_000_000


def language_code(text: str) -> str:
    """Without its region: en-US is en."""
    return re.split(r"[-_.]", text.strip().lower())[0]


def transcribe_stream(call: Call, request: Request) -> Iterator[Fields]:
    """The deltas add up to the final text."""
    path = find_file(request.dst, [Path.cwd()], "the audio")
    values = {name: getattr(request, name) for name in ("threads", "translate", "prompt", "temperature")}
    values["language"] = language_code(request.language)
    audio = samples_of(call, path, call.table.transcription["sample_rate"])

    decoder = codecs.getincrementaldecoder("utf-8")("replace")  # a segment can end inside a character
    result: Fields = {"segments": [], "text": ""}
    for name, content in exchange(call, values, audio):
        if name == "language":
            result["language"] = content.decode()
        elif name == "duration":
            result["duration"] = float(content)
        elif name == "segment":
            start, end, words = content.split(b" ", 2)
            text = decoder.decode(words)
            times = {"start": int(start) * _NANOSECONDS_PER_MILLISECOND, "end": int(end) * _NANOSECONDS_PER_MILLISECOND}
            result["segments"].append({"id": len(result["segments"]), "text": text} | times)
            delta = text.rstrip() if result["text"] else text.strip()
            result["text"] += delta
            if delta:
                yield {"delta": delta}
    yield {"final_result": result}


def transcribe(call: Call, request: Request) -> Fields:
    last = deque(transcribe_stream(call, request), maxlen=1)[0]
    return dict(last["final_result"])
