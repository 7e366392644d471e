"""The bridge as a process: who may call it, what it leaves behind, and how it tells of an engine's end.

These use the stand-in for qwentts.cpp, which starts at once and costs nothing to run.
"""

import os
import signal
import stat
import sys
import wave
from pathlib import Path

import grpc
import pytest
from grpc import StatusCode
from support import engines, localai
from support.localai import failure, is_gone
from support.registry import free_port, wait_for
from support.tools import REPOSITORY, need, run, vk

from variantkit.bridge.messages import SERVICE

pytestmark = pytest.mark.long

LONG_SPEECH = {"text": "a" * 100_000, "params": {"max_new_tokens": "100000"}}
# Like Go, it starts the backend from a thread that then ends.
THREADED_PARENT = """
import subprocess, sys, threading, time
threading.Thread(target=subprocess.Popen, args=[sys.argv[1:]]).start()
time.sleep(600)
"""


@pytest.fixture(scope="module")
def folder(standin, tmp_path_factory):
    root = tmp_path_factory.mktemp("bridge")
    env = standin[1] | {"VARIANTKIT_HOME": root / "home"}
    vk("install", "qwentts", *standin[0], "--cpu", "x64", "--gpu", "none", env=env)
    return localai.bridge_to(root / "backend", "qwentts", root / "home")


@pytest.fixture
def model(tmp_path):
    (tmp_path / "models").mkdir()
    for name in ("talker.gguf", "Qwen-Tokenizer.gguf", "other.gguf"):
        (tmp_path / "models" / name).write_text("GGUF")
    return tmp_path / "models/talker.gguf"


@pytest.fixture(scope="module")
def shared_backend(folder):
    with localai.started(folder, token="s3cret") as running:
        yield running


@pytest.fixture
def backend(shared_backend, model):
    return shared_backend.load(model)


def expect_in_log(backend, text):
    """The engine's lines are relayed apart from the reply, and may come just after it."""
    wait_for(lambda: text in backend.log, seconds=30)


def speaking(backend, path):
    """A call that would take minutes, once the engine is at work on it."""
    before = backend.log.count("speaking:")
    call = backend.begin("TTS", dst=str(path), **LONG_SPEECH)
    wait_for(lambda: backend.log.count("speaking:") > before)
    return call


def test_speech_is_written_as_a_wav_by_a_model_that_stays_loaded(backend, tmp_path):
    engine, out = backend.engine(), tmp_path / "new/-a b.wav"
    asked = {"language": "de-AT", "voice": "vivian", "instructions": "slowly", "params": {"seed": "7", "a b": "c"}}

    assert backend.call("TTS", text="Hallo", dst=str(out), **asked).success

    with wave.open(str(out)) as file:
        assert file.getparams()[:4] == (1, 2, 24000, 5 * 1920)
        assert 16000 < max(memoryview(file.readframes(100)).cast("h")) < 16400
    expect_in_log(backend, "lang=german speaker=vivian instruct=slowly ref=0 ref_text=- seed=7 temperature=0.9")
    assert os.listdir(out.parent) == [out.name]  # noqa: PTH208
    assert backend.engine() == engine


def test_a_recording_is_the_voice_to_clone(shared_backend, model, tmp_path):
    need("ffmpeg")
    (model.parent / "me.wav").symlink_to(engines.speech())
    shared_backend.load(model, AudioPath="me.wav")
    shared_backend.call("TTS", text="Hi", dst=str(tmp_path / "out.wav"), params={"ref_text": "ask"})
    expect_in_log(shared_backend, f"speaker=- instruct=- ref={11 * 24000} ref_text=ask")


def test_the_codec_is_named_by_an_option_or_found_beside_the_model(backend, model):
    expect_in_log(backend, f"codec={model.parent}/Qwen-Tokenizer.gguf use_fa=1")
    backend.load(model, Options=["tokenizer:other.gguf", "use_fa:off", "parallel:3", "novel:1"])
    expect_in_log(backend, f"codec={model.parent}/other.gguf use_fa=0 max_batch=3")
    expect_in_log(backend, "qwentts ignores these options: novel\n")
    (model.parent / "Qwen-Tokenizer.gguf").unlink()
    assert "add the option tokenizer:FILE" in backend.try_to_load(model).message


@pytest.mark.parametrize(
    ("fields", "code", "said"),
    [
        ({"voice": "nobody"}, StatusCode.INVALID_ARGUMENT, "qwentts: unknown speaker"),
        ({"voice": "gone.wav"}, StatusCode.INVALID_ARGUMENT, "Cannot find the voice"),
        ({"text": " "}, StatusCode.INVALID_ARGUMENT, "no text"),
        ({"dst": ""}, StatusCode.INVALID_ARGUMENT, "names no file"),
        ({"params": {"top_k": "many"}}, StatusCode.INVALID_ARGUMENT, "top_k must be a number, not 'many'"),
        ({"dst": "/dev/null/out.wav"}, StatusCode.INTERNAL, "Cannot write /dev/null/out.wav"),
        ({"ModelIdentity": "another"}, StatusCode.NOT_FOUND, "model identity mismatch"),
    ],
)
def test_a_bad_call_is_refused_in_words_and_loses_nothing(backend, tmp_path, fields, code, said):
    (out := tmp_path / "out.wav").write_text("old")
    status, words = failure(backend, "TTS", **{"text": "Hi", "dst": str(out)} | fields)
    assert (status, said in words, out.read_text()) == (code, True, "old"), words


def test_a_message_may_reach_fifty_mebibytes(backend, tmp_path):
    call = {"dst": str(tmp_path / "out.wav"), "params": {"max_new_tokens": "1"}}
    assert backend.call("TTS", text="a" * (49 << 20), **call).success


def test_calls_run_side_by_side_and_a_cancelled_one_stops(backend, tmp_path):
    slow = speaking(backend, tmp_path / "slow.wav")
    assert backend.call("TTS", text="Hi", dst=str(tmp_path / "quick.wav")).success
    assert not slow.done()
    before = backend.log.count("cancelled\n")

    slow.cancel()

    wait_for(lambda: backend.log.count("cancelled\n") > before)
    assert sorted(path.name for path in tmp_path.glob("*.wav")) == ["quick.wav"]


def test_calls_beyond_the_slots_wait_their_turn(shared_backend, model, tmp_path):
    slow = speaking(shared_backend.load(model, Options=["parallel:1"]), tmp_path / "slow.wav")
    waiting = [shared_backend.begin("TTS", text="Hi", dst=str(tmp_path / f"{n}.wav")) for n in range(40)]
    assert shared_backend.call("Health").message == b"OK"
    with pytest.raises(grpc.FutureTimeoutError):
        waiting[0].result(timeout=0.3)
    slow.cancel()
    assert all(call.result().success for call in waiting)


def test_calls_that_wait_hold_no_audio_and_may_be_cancelled(shared_backend, model, tmp_path):
    with wave.open(str(model.with_name("me.wav")), "wb") as file:
        file.setparams((1, 2, 24000, 0, "NONE", ""))
        file.writeframes(bytes(4 << 20))
    slow = speaking(shared_backend.load(model, Options=["parallel:1"]), tmp_path / "slow.wav")
    status = Path(f"/proc/{shared_backend.engine()[0]}/status")

    def peak_mib():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) >> 10

    before = peak_mib()
    calls = [shared_backend.begin("TTS", text="Hi", voice="me.wav", dst=str(tmp_path / f"{n}.wav")) for n in range(24)]
    with pytest.raises(grpc.FutureTimeoutError):
        calls[0].result(timeout=0.5)
    for call in (*calls[:4], slow):
        call.cancel()

    assert all(call.result().success for call in calls[4:])
    assert peak_mib() - before < 100  # each recording takes 8 MiB there


def test_the_usual_formats_are_read(backend, model, tmp_path):
    need("ffmpeg")
    kinds = ("aac", "aiff", "avi", "caf", "flac", "m4a", "mp2", "mp3", "opus", "ts", "wav", "webm", "wma")
    run("ffmpeg", "-f", "lavfi", "-i", "sine=duration=1", *(tmp_path / f"voice.{kind}" for kind in kinds))
    for kind in kinds:
        backend.load(model, AudioPath=str(tmp_path / f"voice.{kind}"))
        assert backend.call("TTS", text="Hi", dst=str(tmp_path / "out.wav")).success


@pytest.mark.parametrize("token", [None, "s3cre", "s3cret2"])
def test_every_method_needs_the_token(shared_backend, monkeypatch, token):
    monkeypatch.setattr(shared_backend, "token", token)
    for method in SERVICE.methods_by_name:
        assert failure(shared_backend, method) == (StatusCode.UNAUTHENTICATED, "invalid token")


def test_other_methods_are_unimplemented(backend):
    assert failure(backend, "Predict")[0] == StatusCode.UNIMPLEMENTED
    with pytest.raises(grpc.RpcError) as caught:
        backend.channel.unary_unary("/backend.Backend/Status")(b"", metadata=[("authorization", "Bearer s3cret")])
    assert caught.value.code() == StatusCode.UNIMPLEMENTED


def test_the_engine_is_reached_only_through_a_private_socket(backend):
    pid, arguments = backend.engine()
    assert stat.S_IMODE(Path(arguments[-1]).parent.stat().st_mode) == 0o700
    assert b"s3cret" not in Path(f"/proc/{pid}/environ").read_bytes()
    assert localai.open_ports(backend) == {int(backend.address.rpartition(":")[2])}


def test_a_port_in_use_is_not_shared(shared_backend, folder):
    done = run(folder / "run.sh", "--addr", shared_backend.address, cwd=folder, status=1, timeout=60)
    assert f"Cannot listen on {shared_backend.address}" in done.stderr


def test_a_bad_model_fails_the_load_with_the_engines_words(backend, model):
    model.with_name("other.gguf").write_text("junk")
    result = backend.try_to_load(model.with_name("other.gguf"))
    assert not result.success
    assert f"qt_init: cannot load {model.parent}/other.gguf" in result.message
    assert failure(backend, "TTS") == (StatusCode.FAILED_PRECONDITION, "qwentts: model not loaded")
    assert backend.descendants() == []
    assert "Cannot find the model" in backend.try_to_load(model.with_name("gone.gguf")).message


def test_a_crash_is_told_in_words_and_the_next_call_starts_afresh(backend, tmp_path):
    slow = speaking(backend, tmp_path / "slow.wav")
    os.kill(backend.engine()[0], signal.SIGSEGV)

    assert slow.code() == StatusCode.INTERNAL
    assert "qwentts crashed with signal 11 (Segmentation fault). Its log ends:" in slow.details()
    assert "speaking:" in slow.details()
    assert backend.call("TTS", text="Hi", dst=str(tmp_path / "out.wav")).success


def test_a_deleted_socket_is_made_again(backend, tmp_path):
    Path(backend.engine()[1][-1]).unlink()
    assert backend.call("TTS", text="Hi", dst=str(tmp_path / "out.wav")).success


def test_free_ends_the_engine_and_its_calls(backend, model, tmp_path):
    slow = speaking(backend.load(model, Options=["parallel:1"]), tmp_path / "slow.wav")
    waiting = backend.begin("TTS", text="Hi", dst=str(tmp_path / "out.wav"))
    with pytest.raises(grpc.FutureTimeoutError):
        waiting.result(timeout=0.3)
    assert backend.call("Free").success
    assert "its model was unloaded" in slow.details()
    assert waiting.code() in (StatusCode.INTERNAL, StatusCode.FAILED_PRECONDITION)
    assert backend.descendants() == []


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_bridge(folder, model, tmp_path, how):
    too_long = tmp_path / ("t" * 120)
    too_long.mkdir()
    with localai.started(folder, env={"TMPDIR": too_long}) as backend:
        speaking(backend.load(model), tmp_path / "slow.wav")
        processes, private = backend.descendants(), Path(backend.engine()[1][-1]).parent
        backend.process.send_signal(how)
        assert backend.process.wait(60) == (0 if how == signal.SIGTERM else -how)
        wait_for(lambda: all(map(is_gone, processes)))
    assert not private.exists()


def test_the_bridge_outlives_the_thread_that_started_it_but_not_its_parent(folder, model):
    with localai.started(folder, before=[sys.executable, "-c", THREADED_PARENT]) as backend:
        processes = backend.load(model).descendants()
        assert len(processes) == 3
        backend.process.kill()
        wait_for(lambda: all(map(is_gone, processes)))


def test_the_descriptor_is_that_of_the_proto(tmp_path):
    source = REPOSITORY / "src/variantkit/bridge"
    made = tmp_path / "backend.desc"
    run(sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--descriptor_set_out={made}", "backend.proto", cwd=source)
    assert made.read_bytes() == (source / "backend.desc").read_bytes(), "see the top of backend.proto"


def test_a_table_of_another_format_is_refused(tmp_path):
    (tmp_path / "localai.json").write_text('{"format": 2}')
    command = [sys.executable, "-m", "variantkit.bridge", "--root", tmp_path, "--addr", f"127.0.0.1:{free_port()}"]
    assert "Export the backend again" in run(*command, status=1, timeout=60).stderr
