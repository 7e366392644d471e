"""Transcription through the bridge, with the real whisper-tiny."""

import shutil
import struct
import wave

import pytest
from grpc import StatusCode
from support import engines, localai
from support.localai import failure
from support.registry import wait_for
from support.tools import need, run, vk

pytestmark = pytest.mark.long

SECOND = 10**9


@pytest.fixture(scope="module")
def install(whisper_parts, tmp_path_factory):
    root = tmp_path_factory.mktemp("whisper")
    vk("install", "whisper", "--from", f"oci:{whisper_parts}", env={"VARIANTKIT_HOME": root / "home"})
    return root / "home"


@pytest.fixture(scope="module")
def folder(install):
    return localai.bridge_to(install.parent / "backend", "whisper", install)


@pytest.fixture(scope="module")
def backend(folder):
    with localai.started(folder) as running:
        yield running.load(engines.model("whisper"))


@pytest.fixture(scope="module")
def jfk():
    return engines.speech()


def repeated(source, times, path):
    with wave.open(str(source)) as original, wave.open(str(path), "wb") as copy:
        copy.setparams(original.getparams())
        copy.writeframes(original.readframes(original.getnframes()) * times)
    return str(path)


def referring_to(movie):
    """A QuickTime file with the index of `movie`, and in place of its sound an alias for it in the same folder."""

    def atom(kind, content):
        return struct.pack(">I4s", 8 + len(content), kind) + content

    def rewritten(atoms):
        while atoms:
            size, kind = struct.unpack_from(">I4s", atoms)
            content, atoms = atoms[8:size], atoms[size:]
            if kind in (b"moov", b"trak", b"mdia", b"minf", b"dinf"):
                yield atom(kind, b"".join(rewritten(content)))
            elif kind != b"mdat":
                yield atom(kind, struct.pack(">II", 0, 1) + atom(b"alis", alias) if kind == b"dref" else content)

    path = f"/:{movie.name}".encode().ljust(32, b"\0")
    alias = struct.pack(">134xhh16xhh32shh", 1, 1, 2, len(path), path, -1, 0)
    return b"".join(rewritten(movie.read_bytes()))


def test_a_stream_of_any_format_adds_up_to_its_result(backend, jfk, tmp_path):
    need("ffmpeg")
    run("ffmpeg", "-i", jfk, "-ac", "2", "-ar", "44100", tmp_path / "made.ogg")
    audio = (tmp_path / "made.ogg").rename(tmp_path / "-concat:a|b $(x) %d")

    *deltas, last = backend.call("AudioTranscriptionStream", dst=str(audio))

    result = last.final_result
    assert engines.JFK in result.text
    assert "".join(each.delta for each in deltas) == result.text
    assert (result.language, round(result.duration)) == ("en", 11)
    assert [segment.id for segment in result.segments] == list(range(len(deltas)))
    assert result.segments[0].start < SECOND < 10 * SECOND < result.segments[-1].end < 12 * SECOND


def test_language_translation_and_prompt_steer_the_text(backend, jfk):
    def text(**fields):
        return backend.call("AudioTranscription", dst=str(jfk), **fields).text

    usual = text(language="en-US")
    assert usual.startswith("And so")
    assert text(language="en", prompt="and then we spoke all in small letters with no stops at all") != usual
    assert engines.JFK not in text(language="de")
    assert "your country can do for you" in text(language="de", translate=True)


@pytest.mark.builds
def test_a_long_stream_leaves_room_for_other_calls_and_stops_when_cancelled(backend, jfk, tmp_path):
    engine = backend.engine()
    slow = backend.begin("AudioTranscriptionStream", dst=repeated(jfk, 200, tmp_path / "long.wav"), language="en")
    assert next(slow).delta.startswith("And so")
    assert engines.JFK in backend.call("AudioTranscription", dst=str(jfk), language="en").text
    assert not slow.done()

    slow.cancel()

    wait_for(lambda: localai.is_resting(engine[0]), seconds=30)  # the rest would take minutes
    assert backend.engine() == engine


def test_bad_audio_is_refused_in_words(backend, jfk, tmp_path):
    need("ffmpeg")
    (tmp_path / "junk.mp3").write_text("junk")
    for fields, said in [
        ({"dst": str(tmp_path / "junk.mp3")}, "ffmpeg cannot read junk.mp3 as audio"),
        ({"dst": str(tmp_path / "gone.wav")}, "Cannot find the audio"),
        ({"dst": repeated(jfk, 0, tmp_path / "empty.wav")}, "holds no sound"),
        ({"dst": str(jfk), "language": "xx"}, "there is no language 'xx'"),
        ({"dst": str(jfk), "temperature": 2}, "temperature must be from 0 to 1"),
    ]:
        code, words = failure(backend, "AudioTranscription", **fields)
        assert (code, said in words) == (StatusCode.INVALID_ARGUMENT, True), words


@pytest.fixture(scope="module")
def references(jfk, tmp_path_factory):
    """Files that hold no sound, but name others beside them that do."""
    need("ffmpeg")
    folder = tmp_path_factory.mktemp("uploads")
    outputs = [word for name in ("other.mp3", "hls.m3u8", "dash.mpd") for word in ("-t", "2", folder / name)]
    run("ffmpeg", "-i", jfk, *outputs)
    (folder / "concat.txt").write_text("ffconcat version 1.0\nfile other.mp3\n")
    return folder


@pytest.mark.parametrize("name", ["hls.m3u8", "dash.mpd", "concat.txt"])
def test_a_file_that_names_others_is_refused_under_any_name(backend, references, name):
    for upload in (references / name, shutil.copy(references / name, references / f"{name}.wav")):
        code, words = failure(backend, "AudioTranscription", dst=str(upload), language="en")
        assert (code, "ffmpeg cannot read" in words) == (StatusCode.INVALID_ARGUMENT, True), words
    assert "It is a playlist" in failure(backend, "AudioTranscription", dst=str(references / name))[1]


def test_a_movie_is_not_followed_to_the_file_that_it_refers_to(backend, jfk, tmp_path):
    need("ffmpeg")
    run("ffmpeg", "-i", jfk, "-t", "1", "-c:a", "pcm_s16le", tmp_path / "other.mov")
    (tmp_path / "upload.mov").write_bytes(referring_to(tmp_path / "other.mov"))
    followed = run("ffmpeg", "-enable_drefs", "1", "-i", tmp_path / "upload.mov", "-f", "s16le", tmp_path / "raw")
    assert (tmp_path / "raw").stat().st_size == 32000, followed.stderr

    assert failure(backend, "AudioTranscription", dst=str(tmp_path / "upload.mov"))[0] == StatusCode.INVALID_ARGUMENT


def test_only_other_formats_need_ffmpeg(folder, jfk, tmp_path):
    (tmp_path / "talk.mp3").write_text("junk")
    with localai.started(folder, env={"PATH": tmp_path}) as backend:
        backend.load(engines.model("whisper"))
        assert engines.JFK in backend.call("AudioTranscription", dst=str(jfk), language="en").text
        assert "needs ffmpeg" in failure(backend, "AudioTranscription", dst=str(tmp_path / "talk.mp3"))[1]


def test_a_bad_model_and_an_install_that_cannot_run_fail_the_load_in_words(install, tmp_path):
    home = shutil.copytree(install, tmp_path / "copy", symlinks=True)
    (tmp_path / "junk.bin").write_text("not a model")
    with localai.started(localai.bridge_to(tmp_path / "backend", "whisper", home)) as backend:
        assert "bad magic" in backend.try_to_load(tmp_path / "junk.bin").message
        for size in (300_000, -100):
            (tmp_path / "cut.bin").write_bytes(engines.model("whisper").read_bytes()[:size])
            assert "cut short" in backend.try_to_load(tmp_path / "cut.bin").message
        backend.load(engines.weightless_model())  # whole, with no weights
        for module in home.glob("engines/whisper/installs/*/lib/libggml-cpu-*"):
            module.unlink()
        said = backend.try_to_load(engines.model("whisper")).message
    assert "whisper cannot run here" in said
    assert "variantkit: " in said


def test_a_silero_model_finds_the_speech(backend, folder, jfk):
    with wave.open(str(jfk)) as sound:
        speech = [sample / 32768 for (sample,) in struct.iter_unpack("<h", sound.readframes(2 * 16000))]
    silence = [0.0] * 3 * 16000
    silero = engines.weightless_model().with_name("for-tests-silero-v6.2.0-ggml.bin")

    with localai.started(folder) as detector:
        (found,) = detector.load(silero, Options=["vad_only"]).call("VAD", audio=silence + speech + silence).segments
        assert not detector.call("VAD", audio=silence).segments
        assert "only finds speech" in failure(detector, "AudioTranscription", dst=str(jfk))[1]

    assert (found.start, found.end) == pytest.approx((3.25, 5), abs=0.3)
    assert "takes a Silero model" in failure(backend, "VAD", audio=speech)[1]
