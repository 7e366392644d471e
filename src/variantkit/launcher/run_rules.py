"""What a recipe's `[run]` table makes of the arguments of one `variantkit run`.

It works on the table as JSON, because importing the models would take several times as long as the rest of `run`.
"""

import os
from fnmatch import fnmatchcase
from itertools import pairwise

# ruff: noqa: PTH110, PTH113, PTH119

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

_HEAD_BYTES = 4096
_ID3_HEADER_BYTES = 10
_PLAIN_WAV_CODECS = (1, 2, 3, 6, 7, 0x11, 0xFFFE)
"""Whole numbers, floats, A-law, mu-law and ADPCM. A WAV may also hold MP3 or GSM."""


def sound_format(head: bytes) -> str | None:
    """Of a file that starts so, after any ID3 tag. A name says too little: an .ogg may be Vorbis or Opus."""
    if head[:4] in (b"RIFF", b"RF64") and head[8:12] == b"WAVE":
        _, has_codec, rest = head.partition(b"fmt ")
        return "wav" if not has_codec or int.from_bytes(rest[4:6], "little") in _PLAIN_WAV_CODECS else None
    if head[:4] == b"OggS":
        return "vorbis" if b"\x01vorbis" in head[:64] else None
    if head[:1] == b"\xff" and head[1:2] >= b"\xe0" and head[1] & 0b110:  # layer 0 is AAC
        return "mp3"
    return "flac" if head[:4] == b"fLaC" else None


def _head_of(path: str) -> bytes:
    with open(path, "rb") as file:  # noqa: PTH123
        head = file.read(_HEAD_BYTES)
        if head[:3] != b"ID3":
            return head
        file.seek(_ID3_HEADER_BYTES + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10]))))
        return file.read(_HEAD_BYTES).lstrip(b"\0")


class RunRules:
    def __init__(self, run: "Mapping[str, Any]", program: str, words: "Sequence[str]", *, is_exact: bool) -> None:
        """`is_exact` says that the words came after `--`."""
        self._run, self._words, self._is_exact = run, words, is_exact
        self._program: Mapping[str, Any] = run["programs"].get(program, {})
        self._audio: Mapping[str, Any] = self._program.get("audio") or {}

    def _shows(self, signs: "Sequence[str]") -> bool:
        return any(
            os.environ.get(sign[1:]) if sign[0] == "$" else any(fnmatchcase(word, sign) for word in self._words)
            for sign in signs
        )

    @property
    def wants_default_model(self) -> bool:
        if not self._program or (self._audio and not self.inputs):
            return False
        if self._program["works_without_model"] and (self._words or self._is_exact):
            return False
        has_usual_file = os.path.exists(self._run.get("no_model_if_exists") or "")
        return not has_usual_file and not self._shows(self._run["no_model_with"])

    @property
    def projector_flag(self) -> str | None:
        return None if self._shows(self._run["no_projector_with"]) else self._program.get("projector_flag")

    @property
    def has_stray_offline(self) -> bool:
        """Whether variantkit's --offline is among the words, and the program would refuse it."""
        is_refused = self._program and not self._run.get("takes_offline")
        return bool(is_refused) and not self._is_exact and "--offline" in self._words

    @property
    def wants_ffmpeg(self) -> bool:
        return self._shows(self._program.get("ffmpeg_with", ()))

    def _values(self) -> "list[tuple[str | None, int]]":
        """The place of each word that is no flag, with the flag whose value it is."""
        values, flag = list[tuple[str | None, int]](), None
        for place, word in enumerate(self._words):
            if flag or word == "-" or not word.startswith("-"):
                values.append((flag, place))
                flag = None
            elif word not in self._audio["switches"]:
                flag = word
        return values

    @property
    def inputs(self) -> list[int]:
        """The places of the sound files among the words."""
        if not self._audio:
            return []
        return [place for flag, place in self._values() if flag is None or flag in self._audio["flags"]]

    @property
    def foreign_inputs(self) -> list[int]:
        """The places of the files that the program cannot read. A pipe is not looked into, as that would empty it."""
        files = (place for place in self.inputs if os.path.isfile(self._words[place]))
        files = (place for place in files if not self._words[place].startswith("@"))  # a file of more arguments
        return [place for place in files if sound_format(_head_of(self._words[place])) not in self._audio["reads"]]

    def output_names(self) -> list[str]:
        """Arguments that name each output after the user's input, unless the user has named it."""
        flags = self._audio["output_flags"]
        named = sum(flag in flags for flag, _ in self._values())
        return [word for place in self.inputs[named:] for word in (flags[0], self._words[place])] if flags else []

    def defaults(self, model_flag: str | None, given_model: str | None) -> list[str]:
        """The arguments to put first. `given_model` is the file that variantkit passes, if it passes one."""
        own_models = [value for flag, value in pairwise(self._words) if flag in (model_flag, "--model")]
        model = own_models[-1] if own_models else given_model
        if model is None or not self._program or (self._is_exact and given_model is None):
            return []
        is_excepted = fnmatchcase(os.path.basename(model), self._program.get("args_except_for") or "")
        is_short_form = self._audio and not self._is_exact and any(flag is None for flag, _ in self._values())
        is_quiet = is_short_form and os.path.exists(model)  # otherwise only the log says what is wrong
        return [*(() if is_excepted else self._program["args"]), *(self._audio["quiet"] if is_quiet else ())]


def flagged(flags: "Sequence[str]", files: "Sequence[str]") -> list[str]:
    """Each file after its flag. An empty flag passes the file alone, and the last flag may lack a file."""
    return [word for pair in zip(flags, files, strict=False) for word in pair if word]
