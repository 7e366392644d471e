"""Transcription through the bridge, with the real whisper-tiny."""

import shutil
import wave

import pytest
from grpc import StatusCode
from support import engines, localai
from support.localai import failure
from support.registry import wait_for
from support.tools import need, run, vk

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
    return engines.source_tree("whisper") / "samples/jfk.wav"


def repeated(source, times, path):
    with wave.open(str(source)) as original, wave.open(str(path), "wb") as copy:
        copy.setparams(original.getparams())
        copy.writeframes(original.readframes(original.getnframes()) * times)
    return str(path)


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


@pytest.mark.long
def test_language_translation_and_prompt_steer_the_text(backend, jfk):
    def text(**fields):
        return backend.call("AudioTranscription", dst=str(jfk), **fields).text

    usual = text(language="en-US")
    assert usual.startswith("And so")
    assert text(language="en", prompt="and then we spoke all in small letters with no stops at all") != usual
    assert engines.JFK not in text(language="de")
    assert "your country can do for you" in text(language="de", translate=True)


@pytest.mark.long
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
        backend.load(engines.source_tree("whisper") / "models/for-tests-ggml-tiny.en.bin")  # whole, with no weights
        for module in home.glob("engines/whisper/installs/*/lib/libggml-cpu-*"):
            module.unlink()
        said = backend.try_to_load(engines.model("whisper")).message
    assert "whisper cannot run here" in said
    assert "variantkit: " in said
