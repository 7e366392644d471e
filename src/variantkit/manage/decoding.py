"""Turns recordings and videos into WAV files for an engine, with the machine's ffmpeg or conda-forge's."""

import os
import wave
from pathlib import Path
from tempfile import TemporaryDirectory

from variantkit.bridge.ffmpeg import REFUSED_FORMAT, reading_sound_of
from variantkit.config.cache_lock import using_cache
from variantkit.errors import InputError, VariantkitError
from variantkit.model.policy.toolchain import Packages
from variantkit.reporter import Reporter
from variantkit.system.machine import SYSTEM, find_library
from variantkit.system.processes import run
from variantkit.system.quick_start import hand_over
from variantkit.toolchains.provision import has_base, provision

_FFMPEG = Packages(conda=("ffmpeg[build=lgpl*]",))
_DOWNLOAD = "about 160 MB"
_INSTALL_IT = "Install ffmpeg with your system's package manager"
_NO_SOUND = "does not contain any stream"


def ffmpeg_program(reporter: Reporter, *, is_offline: bool) -> Path:
    name = SYSTEM.target.program_file("ffmpeg")
    # On Windows, shutil.which would look in the working directory first.
    if found := find_library(name, [Path(folder) for folder in os.get_exec_path() if Path(folder).is_absolute()]):
        return found
    if not has_base(_FFMPEG):
        if is_offline:
            raise VariantkitError("This needs ffmpeg, and --offline fetches nothing.", f"{_INSTALL_IT}.")
        reporter.note(f"This needs ffmpeg, so it is downloaded from conda-forge, once ({_DOWNLOAD}).")
    try:
        with using_cache(reporter):
            prefix = provision(_FFMPEG, (), "ffmpeg", reporter)
    except VariantkitError as error:
        raise VariantkitError(f"Cannot fetch ffmpeg. {error.message}", f"{_INSTALL_IT}. Or: {error.hint}") from None
    return prefix / SYSTEM.target.conda_programs / name


def _unreadable(source: Path, said: str) -> InputError:
    if REFUSED_FORMAT in said:
        return InputError(f"{source} is a playlist, or of a rare format.", "Give the recording itself.")
    if _NO_SOUND in said or not said:
        return InputError(f"{source} holds no sound.", "Check that it is the right file.")
    cause = said.splitlines()[-1].rpartition(": ")[2].rstrip(".")
    return InputError(f"Cannot read {source} as audio: {cause}.", "Check that it is a recording, and is all there.")


def _has_samples(path: Path) -> bool:
    with wave.open(str(path)) as sound:
        return bool(sound.getnframes())


def decoded(source: Path, sample_rate: int, reporter: Reporter, *, is_offline: bool) -> str:
    """The path of a private copy, for the program that takes this process's place. The copy ends with that program."""
    if not source.stat().st_size:
        raise InputError(f"{source} is empty.", "Copy the recording again.")
    ffmpeg = ffmpeg_program(reporter, is_offline=is_offline)
    with TemporaryDirectory(prefix="variantkit-") as scratch:
        copy = Path(scratch, "sound.wav")
        # Two channels stay two, for an engine that tells speakers apart by them.
        shape = ["-af", "aformat=channel_layouts=mono|stereo", "-ar", str(sample_rate), "-map_metadata", "-1"]
        with reporter.task(f"Decoding {source.name}"):
            outcome = run([ffmpeg, *reading_sound_of(source.absolute()), *shape, f"file:{copy}"])
        said = outcome.stderr.strip()
        if outcome.has_crashed or "No space left" in said:
            raise VariantkitError(f"ffmpeg {outcome}.", f"Check {ffmpeg}, and the room in {Path(scratch).parent}.")
        if not outcome.ok or not _has_samples(copy):
            raise _unreadable(source, said)
        if said:
            reporter.warn(f"{source} is damaged, so some of it may be missing: {outcome.last_error_line}")
        return hand_over(str(copy))
