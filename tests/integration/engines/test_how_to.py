"""The commands of docs/how-to/models.md and serve.md, run as they are written but for the port."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import requests
from support import engines
from support.pages import WITH_VARIANTKIT, code_blocks
from support.registry import free_port, is_listening, wait_for
from support.tools import need, run

from variantkit import api

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _in_a_users_folder(whisper_parts, whisper_hub, tmp_path, monkeypatch):  # noqa: ARG001
    need("ffmpeg")
    api.install("whisper", source=f"oci:{whisper_parts}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", WITH_VARIANTKIT["PATH"])
    speech = engines.speech()
    run("ffmpeg", "-i", speech, "-ar", "44100", "-ac", "2", "-c:a", "aac", "memo.m4a")


def steps(heading, port):
    return [block.replace("8080", str(port)) for block in code_blocks("how-to/serve.md", heading)]


@contextmanager
def serving(command, port):
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True) as server:
        try:
            wait_for(lambda: is_listening(port) or server.poll() is not None)
            assert server.poll() is None
            yield
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)


def test_a_phone_recording_is_transcribed(tmp_path):
    (commands,) = code_blocks("how-to/models.md", "Transcribing a recording")
    run("sh", "-ec", commands)
    assert engines.JFK in (tmp_path / "memo.m4a.txt").read_text()


def test_an_openai_client_gets_a_transcript():
    port = free_port()
    server, client = steps("Serving whisper to an OpenAI client", port)
    with serving(["sh", "-ec", server], port):
        assert engines.JFK in " ".join(run(sys.executable, "-c", client).stdout.split())


def test_the_systemd_unit_serves_and_exits_69_without_its_gpu(tmp_path, home):
    need("systemd-analyze")
    home = home.rename(tmp_path / """100%n ${HOME} "it's" a\\n=b""")
    env = {"HOME": tmp_path, "VARIANTKIT_HOME": home}
    port, unit = free_port(), tmp_path / ".config/systemd/user/whisper.service"
    run("sh", "-ec", steps("Running a server under systemd", port)[0], env=env)

    assert unit.name not in run("systemd-analyze", "--user", "verify", unit, env=env).text
    settings = dict(re.findall(r"(?m)^(\w+)=(.*)", unit.read_text()))
    # With none of systemd's syntax in it, the command is its words.
    assert not re.search(r"""[%$"'\\]""", settings["ExecStart"])
    command = settings["ExecStart"].split()
    os.chdir(settings["WorkingDirectory"].replace("%h", str(tmp_path)))
    with serving(command, port):
        assert requests.get(f"http://127.0.0.1:{port}/health", timeout=30).ok

    # What `install --gpu cuda` writes, on a machine where that module no longer loads.
    with (home / "engines/whisper/current/lib/variantkit.conf").open("a") as conf:
        conf.write("required yes\ngpu cuda12-sm75 CUDA libggml-cuda.so\n")
    assert "cuda12-sm75" in run(*command, status=69, timeout=60).stderr
