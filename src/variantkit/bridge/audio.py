"""The sound in a file, and in no other, as 16-bit mono samples, a piece at a time."""

import subprocess
import wave
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .call import Call
from .ffmpeg import REFUSED_FORMAT, reading_sound_of
from .messages import BadRequestError, BridgeError
from .process import Tail

SAMPLE_BYTES = 2
_PIECE_SAMPLES = 1 << 17


def _is_ready_made(path: Path, rate: int) -> bool:
    """Starting ffmpeg would take a tenth as long as a short transcription."""
    with suppress(wave.Error, EOFError, RuntimeError, OSError), wave.open(str(path)) as file:
        shape = (file.getnchannels(), file.getsampwidth(), file.getframerate())
        return shape == (1, SAMPLE_BYTES, rate) and file.getnframes() > 0
    return False


def _read(path: Path) -> Iterator[bytes]:
    with wave.open(str(path)) as file:
        while samples := file.readframes(_PIECE_SAMPLES):
            yield samples


def _converted(call: Call, path: Path, rate: int) -> Iterator[bytes]:
    target = ["-ac", "1", "-ar", str(rate), "-f", "s16le", "-"]
    try:
        ffmpeg = call.process.spawn(["ffmpeg", *reading_sound_of(path), *target], stderr=subprocess.PIPE)
    except FileNotFoundError:
        raise BridgeError(
            f"Reading {path.name} needs ffmpeg, which is not on LocalAI's PATH. "
            f"Install it, or send a 16-bit mono WAV at {rate} Hz."
        ) from None
    log = Tail(ffmpeg.stderr)
    call.at_end(ffmpeg.kill)
    try:
        while ffmpeg.stdout and (samples := ffmpeg.stdout.read(_PIECE_SAMPLES * SAMPLE_BYTES)):
            yield samples
        if ffmpeg.wait() != 0:
            said = log.text()
            if REFUSED_FORMAT in said:
                said = "It is a playlist or of a rare format. Send the sound itself, such as a WAV, MP3 or M4A file."
            raise BadRequestError(f"ffmpeg cannot read {path.name} as audio. {said}")
    finally:
        ffmpeg.kill()
        ffmpeg.wait()


def samples_of(call: Call, path: Path, rate: int) -> Iterator[bytes]:
    return _read(path) if _is_ready_made(path, rate) else _converted(call, path, rate)
