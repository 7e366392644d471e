"""Whom an engine's server answers, and what whisper's does with an upload."""

import os
import re
import shutil

import pytest
import requests
from support import engines
from support.servers import FOREIGN, answers_to, serving, status_of
from support.tools import need, run, vk

from variantkit.bridge.ffmpeg import reading_sound_of
from variantkit.model.recipe.tables import CHECKED_SERVERS
from variantkit.sources.native import NATIVE_SOURCES

pytestmark = pytest.mark.long

EMBEDDED = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}
BRIEFLY = {"audio_ctx": "16", "duration": "200", "temperature_inc": "0", "best_of": "1", "beam_size": "1"}


@pytest.fixture(scope="module")
def whisper(whisper_parts, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    env = {"VARIANTKIT_HOME": home, "VARIANTKIT_CACHE": home / "cache"}
    vk("install", "whisper", "--from", f"oci:{whisper_parts}", env=env)
    return home / "engines/whisper"


@pytest.fixture(scope="module")
def command(whisper):
    return [whisper / "bin/whisper-server", *engines.brief_compute()[:2], "-t", "1"]


@pytest.fixture(scope="module")
def server(command):
    with serving(*command, env={"VARIANTKIT_ORIGINS": "https://Friend.example/, other.example:8443"}) as address:
        yield address


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Host": "any.name.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "https://app.localhost"},
        {"Origin": "http://127.0.0.2:1"},
        {"Origin": "http://[::1]:3000"},
        {"Origin": "http://box.lan:8080", "Host": "Box.lan:8080"},
        {"Origin": "http://[fd00::1]:8080", "Host": "[fd00::1]:8080"},
        {"Origin": "http://box.lan:8000", "Host": "box.lan"},
        {"Origin": "http://proxy.example", "X-Forwarded-Host": "proxy.example"},
        {"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"},
        {"Origin": "https://friend.example"},
        {"Origin": "http://other.example:8443"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"},
        EMBEDDED | {"Referer": "http://localhost:3000/page"},
    ],
    ids=str,
)
def test_programs_local_pages_its_own_page_and_listed_ones_are_answered(server, headers):
    assert status_of(server, headers) == 200


@pytest.mark.parametrize(
    "headers",
    [
        FOREIGN,
        {"Origin": "null"},
        {"Origin": ""},
        {"Origin": "http://localhost.evil.example"},
        {"Origin": "http://notlocalhost"},
        {"Origin": "http://127.0.0.1.evil.example"},
        {"Origin": "http://box.lan:81", "Host": "box.lan:8080"},
        {"Origin": "http://friend.example"},
        {"Origin": "https://friend.example.evil.example"},
        {"Origin": "https://other.example"},
        FOREIGN | {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"},
        EMBEDDED,
        EMBEDDED | {"Referer": "https://evil.example/http://localhost"},
    ],
    ids=str,
)
def test_other_sites_are_refused(server, headers):
    assert status_of(server, headers) == 403


def test_a_foreign_form_does_not_act(server):
    """A file that is no model would end the server."""
    refused = requests.post(f"{server}/load", headers=FOREIGN, files={"model": (None, __file__)}, timeout=30)

    assert refused.status_code == 403
    assert "VARIANTKIT_ORIGINS" in refused.text
    assert status_of(server, FOREIGN, "OPTIONS", "/inference") == 403
    assert status_of(server, {}) == 200


@pytest.mark.parametrize("path", ["/load", "/" + "long" * 3000], ids=["refused", "too long to be judged"])
def test_the_body_of_a_foreign_request_is_not_taken_for_another_request(server, path):
    body = "GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nOrigin: null\r\nContent-Length: {2 + len(body)}\r\n\r\n"

    assert answers_to(server, [head + "\r\n", body]).count("HTTP/1.1 ") == 1
    assert answers_to(server, [body.replace("close", "keep-alive"), body]).count("HTTP/1.1 200") == 2


def test_the_user_may_allow_every_site(command):
    with serving(*command, env={"VARIANTKIT_ORIGINS": "*"}) as address:
        assert status_of(address, FOREIGN) == 200


def test_the_core_says_that_its_server_checks(whisper):
    assert (whisper / "current" / CHECKED_SERVERS).read_text() == "lib/whisper-server\n"


@pytest.fixture(scope="module")
def converting(command, tmp_path_factory):
    """Its address and its working directory. The real ffmpeg is called by a script that notes the files' modes."""
    need("ffmpeg")
    tools, directory = tmp_path_factory.mktemp("tools"), tmp_path_factory.mktemp("uploads")
    noting = f"stat -c %a whisper-server-* >> {tools}/modes"
    (tools / "ffmpeg").write_text(f'#!/bin/sh\n{shutil.which("ffmpeg")} "$@"\nstatus=$?\n{noting}\nexit $status\n')
    (tools / "ffmpeg").chmod(0o755)
    speech = engines.speech()
    run("ffmpeg", "-i", speech, "-t", "1", directory / "private.mp3")
    env = {"PATH": f"{tools}:{os.environ['PATH']}"}
    with serving(*command, "--convert", env=env, cwd=directory, umask=0o022) as address:
        yield address, directory, tools / "modes"


def upload(address, content):
    return status_of(address, {}, "POST", "/inference", files={"file": content}, data=BRIEFLY)


@pytest.mark.parametrize(
    "content",
    [
        "no audio",
        "ffconcat version 1.0\nfile private.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nprivate.mp3\n#EXT-X-ENDLIST\n",
    ],
    ids=["damaged", "concat", "playlist"],
)
def test_an_upload_that_holds_no_audio_fails_and_leaves_nothing(converting, content):
    address, directory, _ = converting

    assert upload(address, content) == 500
    assert [file.name for file in directory.iterdir()] == ["private.mp3"]


def test_the_server_takes_the_formats_that_run_takes():
    words = reading_sound_of("memo")
    joined = re.sub(r'"\s+"', "", (NATIVE_SOURCES / "core/server/uploads.h").read_text())
    assert re.search(r"-format_whitelist ([\w,]+)", joined)[1] == words[words.index("-format_whitelist") + 1]


@pytest.mark.parametrize("kind", ["m4a", "webm"])
def test_audio_is_converted_in_files_that_only_the_owner_can_read(converting, tmp_path, kind):
    address, directory, modes = converting
    run("ffmpeg", "-i", directory / "private.mp3", tmp_path / f"memo.{kind}")

    assert upload(address, (tmp_path / f"memo.{kind}").read_bytes()) == 200
    assert set(modes.read_text().split()) == {"600"}
    assert [file.name for file in directory.iterdir()] == ["private.mp3"]
