"""Debian's docker-registry on loopback, and a proxy in front of it that behaves like Quay and fails on demand."""

import base64
import json
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import requests

from support.tools import need, run
from variantkit.oci.spec import INDEX, MANIFEST

USER, PASSWORD = "org+robot", "pass:word with spaces"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
TAGS_PER_PAGE = 3


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass(frozen=True)
class RunningRegistry:
    host: str
    certificate: Path

    @property
    def env(self):
        return {"SSL_CERT_FILE": str(self.certificate), "VARIANTKIT_USERNAME": USER, "VARIANTKIT_PASSWORD": PASSWORD}

    def docker_config(self, directory):
        directory.mkdir(exist_ok=True)
        (directory / "config.json").write_text(json.dumps({"auths": {self.host: {"auth": BASIC.split()[1]}}}))
        return {"DOCKER_CONFIG": str(directory), "SSL_CERT_FILE": str(self.certificate)}


@contextmanager
def docker_registry(directory):
    need("docker-registry", "openssl", "htpasswd")
    port, key, certificate = free_port(), directory / "key.pem", directory / "certificate.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject)
    # The least cost, since the registry hashes the password at every request.
    run("htpasswd", "-Bbc", "-C", "4", directory / "htpasswd", USER, PASSWORD)
    config = {
        "version": "0.1",
        "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(directory / "storage")}, "delete": {"enabled": True}},
        "http": {
            "addr": f"127.0.0.1:{port}",
            "relativeurls": True,
            "tls": {"certificate": str(certificate), "key": str(key)},
        },
        "auth": {"htpasswd": {"realm": "test", "path": str(directory / "htpasswd")}},
    }
    (directory / "config.yml").write_text(json.dumps(config))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # An empty environment, because it takes every REGISTRY_* variable for a setting.
    command = [shutil.which("docker-registry"), "serve", directory / "config.yml"]
    with subprocess.Popen(command, env={}, **quiet) as server:
        try:
            wait_for(lambda: is_listening(port) or server.poll() is not None)
            assert server.poll() is None
            yield RunningRegistry(f"127.0.0.1:{port}", certificate)
        finally:
            server.kill()


@dataclass
class Fault:
    """Applies to the next `times` requests whose `METHOD path` matches."""

    pattern: str
    action: str | int
    """A status, an OCI error code, or cut, flip or expire; `shorten` cuts a body and hides that.

    A page of tags may also be `empty`, lose its first tag (`thin`) or lose its link (`unlink`).
    """
    times: int = 1
    retry_after: str | None = None
    after: int = 0
    """How many such requests pass first."""


@dataclass
class Quay:
    upstream: RunningRegistry
    host: str = ""
    storage: str = ""
    faults: list[Fault] = field(default_factory=list)
    honours_range: bool = True
    repositories: set[str] | None = None
    """Those that exist, if not all do. A robot's token with push scope makes one."""
    lag: int = 0
    """How many reads of a tag, and of the list, still show the state before a write."""
    replica: dict[str, list] = field(default_factory=dict)
    tokens: dict[str, str] = field(default_factory=dict)
    logins: int = 0
    """How many tokens were asked for with a password."""
    requests: list[str] = field(default_factory=list)
    ranges: list[str] = field(default_factory=list)
    storage_authorizations: list[str | None] = field(default_factory=list)

    def take_fault(self, request):
        for fault in self.faults:
            if fault.times and re.search(fault.pattern, request):
                if fault.after:
                    fault.after -= 1
                    continue
                fault.times -= 1
                return fault
        return Fault("", "")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=None, cut=False):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if cut else body)

    def forward(self, path, fault):
        quay = self.server.quay
        names = ["Accept", "Content-Type", *["Range"] * quay.honours_range]
        headers = {name: self.headers[name] for name in names if name in self.headers} | {"Authorization": BASIC}
        url = f"https://{quay.upstream.host}{path}"
        send = partial(requests.request, verify=quay.upstream.certificate, timeout=60)
        if quay.lag and self.command == "PUT" and "/manifests/" in path:
            listing = f"{path.partition('/manifests/')[0]}/tags/list"
            for stale in (stale for stale in (path, listing) if not quay.replica.get(stale)):
                reading = {"Authorization": BASIC, "Accept": f"{INDEX}, {MANIFEST}"}
                quay.replica[stale] = [send("GET", f"https://{quay.upstream.host}{stale}", headers=reading)] * quay.lag
        if self.command == "GET" and quay.replica.get(path):
            answer = quay.replica[path].pop()
        else:
            answer = send(self.command, url, headers=headers, data=self.body)
        body = bytearray(answer.content)
        if fault.action == "flip":
            body[len(body) // 2] ^= 1
        passed = ("Content-Type", "Content-Length", "Content-Range", "Location", "Docker-Content-Digest")
        headers = {name: answer.headers[name] for name in passed if name in answer.headers}
        if path.endswith("/tags/list") and answer.ok:
            self.page_of_tags(path, answer.json()["tags"] or [], fault.action)
        elif fault.action == "shorten":
            self.reply(answer.status_code, body[: len(body) // 2])
        else:
            self.reply(answer.status_code, body, headers, cut=fault.action == "cut")

    def page_of_tags(self, path, tags, action):
        last = parse_qs(urlsplit(self.path).query).get("last", [""])[0]
        rest = sorted(tag for tag in tags if tag > last)
        link = {"Link": f'<{path}?last={rest[TAGS_PER_PAGE - 1]}>; rel="next"'} if len(rest) > TAGS_PER_PAGE else {}
        shown = {"empty": [], "thin": rest[1:TAGS_PER_PAGE]}.get(action, rest[:TAGS_PER_PAGE])
        body = json.dumps({"tags": shown}).encode()
        self.reply(200, body[:-3] if action == "shorten" else body, {} if action == "unlink" else link, action == "cut")

    def grant_token(self):
        quay, scope = self.server.quay, parse_qs(urlsplit(self.path).query)["scope"][0]
        quay.logins += bool(self.headers["Authorization"])
        if self.headers["Authorization"] not in (None, BASIC):
            return self.reply(401)
        # Anyone may pull; a token that grants less than was asked still comes with status 200.
        token = f"token-{len(quay.requests)}-{time.monotonic_ns()}"
        _, name, actions = scope.split(":")
        if set(actions.split(",")) - {"pull", "push"}:
            return self.reply(400)
        granted = actions if self.headers["Authorization"] else "pull"
        if quay.repositories is not None and "push" in granted:
            quay.repositories.add(name)
        quay.tokens[token] = granted if quay.repositories is None or name in quay.repositories else ""
        return self.reply(200, json.dumps({"token": token}).encode())

    def as_registry(self, path, fault):
        quay = self.server.quay
        granted = quay.tokens.get(self.headers.get("Authorization", "").removeprefix("Bearer "), "")
        if ("pull" if self.command in ("GET", "HEAD") else "push") not in granted:
            challenge = f'Bearer realm="http://{quay.host}/v2/auth",service="quay",scope="repository:x:pull,push"'
            self.reply(401, headers={"WWW-Authenticate": challenge})
        elif "/referrers/" in path:
            self.reply(400)
        elif self.command == "GET" and "/manifests/" in path and "vnd.oci.image" not in self.headers.get("Accept", ""):
            self.reply(404)
        elif self.command == "PUT" and "/manifests/" in path and len(self.body) > 1 << 20:
            self.reply(413)
        elif self.command == "GET" and "/blobs/sha256:" in path:
            self.reply(302, headers={"Location": f"http://{quay.storage}/storage{path}"})
        else:
            self.forward(path if path.endswith("/tags/list") else self.path, fault)

    def serve(self):
        quay, path = self.server.quay, urlsplit(self.path).path
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        quay.requests.append(f"{self.command} {path}")
        fault = quay.take_fault(f"{self.command} {path}")
        if fault.action == "expire":
            quay.tokens.clear()
        if isinstance(fault.action, int):
            self.reply(fault.action, b"<html>", {"Retry-After": fault.retry_after} if fault.retry_after else {})
        elif str(fault.action).isupper():
            self.reply(400, json.dumps({"errors": [{"code": fault.action}]}).encode(), {})
        elif fault.action == "cut" and self.command != "GET":
            self.connection.close()
        elif path.startswith("/storage/"):
            quay.storage_authorizations.append(self.headers["Authorization"])
            quay.ranges += self.headers.get_all("Range", [])
            self.forward(path.removeprefix("/storage"), fault)
        elif path == "/v2/auth":
            self.grant_token()
        else:
            self.as_registry(path, fault)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve  # noqa: N815


@contextmanager
def quay_like(upstream):
    quay = Quay(upstream)
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
    quay.host, quay.storage = (f"127.0.0.1:{server.server_port}" for server in servers)
    for server in servers:
        server.quay, server.handle_error = quay, lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield quay
    finally:
        for server in servers:
            server.shutdown()
            server.server_close()
