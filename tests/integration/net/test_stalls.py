"""Servers on loopback that stall, trickle, fail or garble their headers."""

import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.registry import wait_for
from support.small_releases import MemoryRegistry, Recorder, put_release

from variantkit import api
from variantkit.errors import BuildError, NotFoundError, RegistryError
from variantkit.model.install.settings import Settings
from variantkit.net import retries, watchdog
from variantkit.net.downloads import download
from variantkit.net.http import PIECE_BYTES
from variantkit.net.parallel import in_parallel
from variantkit.net.retries import ATTEMPTS, Retries, TransientError
from variantkit.oci.blobs import cached_path
from variantkit.oci.connect import open_repository
from variantkit.oci.spec import LAYER, MAX_DOCUMENT_BYTES, Descriptor
from variantkit.repo.artifacts import read_part
from variantkit.system.files import locked
from variantkit.system.stopping import sleep

pytestmark = pytest.mark.long

CONTENT = bytes(20 * PIECE_BYTES)
BLOB = Descriptor.of(CONTENT, LAYER)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", size=None, **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": size or len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def trickle(self):
        while not self.server.ended.wait(0.01):
            self.wfile.write(b"a")

    def serve(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path}")
        self.server.behave(self)

    do_GET = do_HEAD = do_POST = do_PUT = serve  # noqa: N815


@contextmanager
def serving(behave):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.behave, server.requests, server.ended = behave, [], threading.Event()
        server.handle_error = lambda *_: None
        server.ref = f"http://127.0.0.1:{server.server_port}/org/x"
        server.reporter = Recorder()
        server.repository = open_repository(server.ref, Settings(), reporter=server.reporter)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.ended.set()
            server.shutdown()


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch):
    monkeypatch.setattr(retries, "sleep", lambda _seconds: None)


def cut_after(size):
    def behave(handler):
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1])
        handler.reply(206, CONTENT[start : start + size], len(CONTENT) - start)

    return behave


def upload(server, directory):
    (directory / "blob").write_bytes(CONTENT)
    server.repository.write_blob(BLOB, directory / "blob")


FAULTS = {
    "unavailable": lambda handler: handler.reply(503),
    "silent": lambda handler: handler.server.ended.wait(),
    "trickled headers": lambda handler: (handler.wfile.write(b"HTTP/1.1 200 OK\r\nA: "), handler.trickle()),
    "trickled body": lambda handler: (handler.reply(200, size=len(CONTENT)), handler.trickle()),
    "a byte a try": cut_after(1),
}
TRANSFERS = {
    "request": lambda server, _: server.repository.tags(),
    "blob": lambda server, _: list(server.repository.stream_blob(BLOB)),
    "upload": upload,
    "source": lambda server, directory: download(f"{server.ref}/a.tar", directory / "a.tar", server.reporter),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("transfer", TRANSFERS)
def test_every_transfer_gives_up_after_the_same_tries_and_reports_each_wait(monkeypatch, tmp_path, transfer, fault):
    monkeypatch.setattr(watchdog, "STALL_SECONDS", 0.15)
    with serving(FAULTS[fault]) as server:
        with pytest.raises((TransientError, BuildError)):
            TRANSFERS[transfer](server, tmp_path)
        wait_for(lambda: len(server.requests) >= ATTEMPTS)
    assert len(server.requests) == ATTEMPTS
    assert ["Trying again in" in message for message in server.reporter.messages] == [True] * (ATTEMPTS - 1)


def test_an_uploads_two_requests_share_one_count(tmp_path):
    def behave(handler):
        is_granted = handler.command == "POST" and len(handler.server.requests) % 3 == 2
        handler.reply(202 if is_granted else 503, Location="/upload")

    with serving(behave) as server, pytest.raises(TransientError):
        upload(server, tmp_path)
    assert server.requests.count("POST /v2/org/x/blobs/uploads/") == ATTEMPTS


def test_a_download_that_makes_headway_outlasts_many_cuts():
    with serving(cut_after(PIECE_BYTES)) as server:
        assert b"".join(server.repository.stream_blob(BLOB)) == CONTENT
    assert len(server.requests) == 20


def test_a_source_download_recovers(tmp_path):
    answers = [FAULTS["unavailable"], cut_after(100), lambda handler: handler.reply(200, CONTENT)]
    with serving(lambda handler: answers[len(handler.server.requests) - 1](handler)) as server:
        TRANSFERS["source"](server, tmp_path)
    assert (tmp_path / "a.tar").read_bytes() == CONTENT


@pytest.mark.parametrize(("stall", "wait"), [(watchdog.STALL_SECONDS, None), (0, 120), (59, 30), (29, None)])
def test_stalls_and_waits_end_within_four_minutes_by_a_pretended_clock(monkeypatch, stall, wait):
    passed = []
    monkeypatch.setattr(retries, "monotonic", lambda: sum(passed))
    monkeypatch.setattr(retries, "sleep", passed.append)

    def keep_failing():
        for attempt in Retries(Recorder()):
            with attempt:
                passed.append(stall)
                raise TransientError("Stalled.", wait)

    with pytest.raises(TransientError):
        keep_failing()
    assert 120 <= sum(passed) <= 240


def test_one_failure_stops_the_other_workers():
    def work(number):
        if number == 1:
            raise NotFoundError("The real fault.")
        sleep(3600)

    with pytest.raises(NotFoundError):
        in_parallel(work, range(50))


@pytest.mark.parametrize("blocked_in", ["silent", "trickled body", "wait", "lock"])
def test_one_interrupt_stops_blocked_workers(tmp_path, blocked_in):
    source = MemoryRegistry()
    release = put_release(source)
    faults = FAULTS | {"wait": lambda handler: handler.reply(429, Retry_After=119), "lock": FAULTS["silent"]}

    def behave(handler):
        if "/blobs/" in handler.path:
            faults[blocked_in](handler)
        elif "/tags/list" in handler.path:
            handler.reply(200, json.dumps({"tags": source.tags()}).encode())
        else:
            content = source.find_manifest(handler.path.partition("/manifests/")[2])
            handler.reply(200 if content else 404, content or b"")

    first = read_part(source, release.artifacts[0])[0].config
    held = cached_path(first).with_suffix(".lock") if blocked_in == "lock" else tmp_path / "unrelated.lock"
    with serving(behave) as server, locked(held):
        command = [sys.executable, "-m", "variantkit", "mirror", server.ref, f"oci:{tmp_path / 'copy'}"]
        # A shell's background job inherits an ignored SIGINT.
        with subprocess.Popen(
            [*command, "--engine", "whisper"],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
        ) as child:
            try:
                wait_for(lambda: sum("/blobs/" in request for request in server.requests) >= 2)
                child.send_signal(signal.SIGINT)
                # Shorter than any wait that the workers are in.
                stderr = child.communicate(timeout=45)[1]
            finally:
                child.kill()
    assert child.returncode == 130
    assert "Traceback" not in stderr


BAD_URLS = ["http://[", "http://127.0.0.1:99999/", "http://127.0.0.1:x/", "ftp://127.0.0.1/", "http://[\xff"]


@pytest.mark.parametrize("url", BAD_URLS)
@pytest.mark.parametrize("header", ["redirect", "upload", "link", "realm"])
def test_a_malformed_address_in_a_header_is_explained(tmp_path, header, url):
    behave = {
        "redirect": lambda handler: handler.reply(302, Location=url),
        "upload": lambda handler: handler.reply(202, Location=url),
        "link": lambda handler: handler.reply(200, b'{"tags": ["a"]}', Link=f'<{url}>; rel="next"'),
        "realm": lambda handler: handler.reply(401, WWW_Authenticate=f'Bearer realm="{url}"'),
    }[header]
    with serving(behave) as server, pytest.raises(RegistryError, match=r"malformed|unsafe channel"):
        TRANSFERS["upload" if header == "upload" else "request"](server, tmp_path)
    assert len(server.requests) == 1


def test_a_garbled_link_is_not_taken_for_the_last_page():
    with (
        serving(lambda handler: handler.reply(200, b'{"tags": ["a"]}', Link="<<<")) as server,
        pytest.raises(RegistryError, match="malformed Link"),
    ):
        server.repository.tags()


@pytest.mark.parametrize("url", [*BAD_URLS, "a.tar", "https:///a.tar", "file:///a%00b"])
def test_a_source_url_that_does_not_parse_is_explained(tmp_path, url):
    with pytest.raises(BuildError, match="URL cannot be read"):
        download(url, tmp_path / "archive", Recorder())


def test_one_page_of_tags_may_be_larger_than_a_manifest():
    tags = [f"{number:0128}" for number in range(MAX_DOCUMENT_BYTES // 128)]
    with serving(lambda handler: handler.reply(200, str({"tags": tags}).replace("'", '"').encode())) as server:
        assert server.repository.tags() == tags


def test_a_call_of_the_api_that_waits_on_a_registry_can_be_cancelled():
    cancel = threading.Event()

    def hang(request):
        cancel.set()
        request.server.ended.wait()

    with serving(hang) as server, pytest.raises(api.CancelledError):
        api.install("whisper", source=server.ref, cancel=cancel)
    assert len(server.requests) == 1
