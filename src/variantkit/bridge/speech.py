"""Text to speech."""

import re
import tempfile
import wave
from collections.abc import Iterator
from pathlib import Path

from .arguments import find_file
from .audio import SAMPLE_BYTES, samples_of
from .call import Call
from .errors import BadRequestError, BridgeError
from .messages import Fields, Request
from .transcription import language_code
from .worker import exchange

_AUDIO_FILE = re.compile(r".*\.(wav|flac|mp3|ogg|opus|m4a)", re.IGNORECASE | re.DOTALL)
_PARAMETER = re.compile(r"[a-z_]{1,40}")


def _write(path: Path, frames: Iterator[tuple[str, bytes]]) -> None:
    """In a private folder until it is whole, so that a failure leaves nothing, loses nothing and shows nothing."""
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


def speak(call: Call, request: Request) -> Fields:
    if not request.text.strip():
        raise BadRequestError("There is no text to speak.")
    if not Path(request.dst).name or "\0" in request.dst:
        raise BadRequestError("The request names no file to write the speech to.")
    language = language_code(request.language)
    values = {f"params.{name}": value for name, value in request.params.items() if _PARAMETER.fullmatch(name)}
    values |= {"text": request.text, "instructions": request.instructions}
    values["language"] = call.table.speech.get("languages", {}).get(language, language)

    voice = request.voice.strip()
    audio: Iterator[bytes] = iter(())
    if voice and not _AUDIO_FILE.fullmatch(voice):
        values["speaker"] = voice
    elif recording := voice or call.model.voice:
        path = find_file(recording, call.model.folders, "the voice")
        audio = samples_of(call, path, call.table.speech["sample_rate"])
    _write(Path(request.dst), exchange(call, values, audio))
    return {"success": True}
