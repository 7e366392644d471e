"""Speech to text and text to speech, through a worker. The worker's worker.h describes the frames."""

import codecs
import json
import re
import tempfile
import wave
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from .arguments import find_file
from .audio import SAMPLE_BYTES, samples_of
from .call import Call
from .messages import BadRequestError, BridgeError, Fields, HungUpError, Request, UnsupportedError

_ERRORS = {"refused": BadRequestError, "failed": BridgeError}


def _frame(name: str, content: bytes) -> bytes:
    return f"{name} {len(content)}\n".encode() + content


def exchange(call: Call, values: Mapping[str, object], audio: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    """Sends the values that are not empty and then the audio, and yields each frame of the answer as it comes."""
    call.wait_for_turn()  # here, since a worker reads all of a call's audio before it makes that call wait
    with call.connection() as connection, connection.makefile("rb") as answer:
        for name, value in values.items():
            if value:
                connection.sendall(_frame(name, str(value).encode()))
        for samples in audio:
            connection.sendall(_frame("audio", samples))
        connection.sendall(_frame("end", b""))
        while (header := answer.readline()).endswith(b"\n"):
            name, length = header.decode().split()
            content = answer.read(int(length))
            if len(content) < int(length):
                break
            if name in _ERRORS:
                raise _ERRORS[name](f"{call.table.engine}: {content.decode(errors='replace')}")
            if name == "end":
                return
            yield name, content
        raise HungUpError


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


_LOUDEST = 32767


def find_speech(call: Call, request: Request) -> Fields:
    if not call.table.transcription.get("finds_speech"):
        raise UnsupportedError(f"This {call.table.engine} backend cannot find speech. Export a newer release.")
    samples = array("h", (round(max(-1, min(1, each)) * _LOUDEST) for each in request.audio))
    spans = (content.split() for _, content in exchange(call, {"find_speech": True}, [samples.tobytes()]))
    return {"segments": [{"start": float(start), "end": float(end)} for start, end in spans]}


_AUDIO_FILE = re.compile(r".*\.(wav|flac|mp3|ogg|opus|m4a)", re.IGNORECASE | re.DOTALL)
_PARAMETER = re.compile(r"[a-z_]{1,40}")


def _write(path: Path, frames: Iterator[tuple[str, bytes]]) -> None:
    """Writes to a private folder first, so that a failure leaves no partial file and keeps the old one."""
    _, rate = next(frames)  # it comes first, when the work is done
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".variantkit-", dir=path.parent) as folder:
            partial = Path(folder, "speech.wav")
            with partial.open("xb") as stream, wave.open(stream, "wb") as file:
                file.setparams((1, SAMPLE_BYTES, int(rate), 0, "NONE", ""))
                for _, samples in frames:
                    file.writeframes(samples)
            partial.replace(path)
    except OSError as error:
        raise BridgeError(f"Cannot write {path}: {error.strerror}.") from None


def _spoken(call: Call, request: Request, *, is_streamed: bool) -> Iterator[tuple[str, bytes]]:
    """The sample rate, and then the audio."""
    if not request.text.strip():
        raise BadRequestError("There is no text to speak.")
    language = language_code(request.language)
    values = {f"params.{name}": value for name, value in request.params.items() if _PARAMETER.fullmatch(name)}
    values |= {"text": request.text, "instructions": request.instructions, "stream": is_streamed}
    values["language"] = call.table.speech.get("languages", {}).get(language, language)

    voice = request.voice.strip()
    audio: Iterator[bytes] = iter(())
    if voice and not _AUDIO_FILE.fullmatch(voice):
        values["speaker"] = voice
    elif recording := voice or call.model.voice:
        path = find_file(recording, call.model.folders, "the voice")
        audio = samples_of(call, path, call.table.speech["sample_rate"])
    return exchange(call, values, audio)


def speak(call: Call, request: Request) -> Fields:
    frames = _spoken(call, request, is_streamed=False)
    if not Path(request.dst).name or "\0" in request.dst:
        raise BadRequestError("The request names no file to write the speech to.")
    _write(Path(request.dst), frames)
    return {"success": True}


def speak_stream(call: Call, request: Request) -> Iterator[Fields]:
    """LocalAI makes a WAV header from the first reply."""
    for name, content in _spoken(call, request, is_streamed=True):
        yield {"message": json.dumps({"sample_rate": int(content)}).encode()} if name == "rate" else {"audio": content}
