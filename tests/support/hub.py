"""A stand-in for the Hugging Face hub on loopback: as much of its protocol as a download uses."""

import hashlib
import io
import json
import re
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

TOKEN = "hf_right"


@dataclass
class Hub:
    cache: Path
    url: str = ""
    files: dict = field(default_factory=dict)
    """By `OWNER/REPO/FILE`: a path, or bytes."""
    branches: dict = field(default_factory=dict)
    """Beside `main`, by name: its commit and its files."""
    gated: set = field(default_factory=set)
    commit: str = "a" * 40
    requests: list = field(default_factory=list)
    tokens: list = field(default_factory=list)
    """The Authorization header of each request."""
    starts: list = field(default_factory=list)
    """The first byte that each download asked for."""
    storage: str = ""
    """The address of another hub, to which this one redirects for a file's bytes."""
    headers: dict = field(default_factory=dict)
    """They replace those that describe a file."""
    takes_ranges: bool = True
    cuts_after: int | None = None
    """How many bytes each download sends at most."""
    stalls: bool = False
    """Whether a download hangs after its first bytes, or at its cut."""
    on_request: Callable = lambda _method, _path: None
    hung_up: threading.Event = field(default_factory=threading.Event)

    @property
    def env(self):
        unset = dict.fromkeys(("HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_CACHE"))
        return unset | {"HF_ENDPOINT": self.url, "HF_HOME": str(self.cache)}

    @property
    def downloads(self):
        return [path.rpartition("/")[2] for method, path in self.requests if method == "GET" and "/resolve/" in path]

    def files_in(self, repository):
        return [name.removeprefix(f"{repository}/") for name in self.files if name.startswith(f"{repository}/")]


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, hub, *arguments):
        self.hub = hub
        super().__init__(*arguments)

    def log_message(self, *_):
        pass

    def start(self, status, size=0, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": size, "X_Repo_Commit": self.hub.commit, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def send_listing(self, repository):
        entries = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in self.hub.files_in(repository)]
        body = json.dumps(entries).encode()
        self.start(200, len(body))
        self.wfile.write(body)

    def send_file(self, content, commit):
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            digest = f'"{hashlib.file_digest(file, "sha256").hexdigest()}"'
            size = file.seek(0, io.SEEK_END)
            if self.hub.storage:
                linked = {"X_Repo_Commit": commit, "X_Linked_ETag": digest, "X_Linked_Size": size}
                return self.start(302, Location=self.hub.storage + self.path, **linked)
            headers = {"X_Repo_Commit": commit, "ETag": digest} | self.hub.headers
            if self.command == "HEAD":
                return self.start(200, size, **headers)
            asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "bytes=0-"))
            start, end = int(asked[1]), int(asked[2] or size - 1) + 1
            self.hub.starts.append(start)
            if self.hub.takes_ranges and "Range" in self.headers:
                self.start(206, end - start, Content_Range=f"bytes {start}-{end - 1}/{size}", **headers)
            else:
                start, end = 0, size
                self.start(200, size, **headers)
            file.seek(start)
            return self.send_bytes(file, end - start)

    def send_bytes(self, file, count):
        stalls = self.hub.stalls
        with suppress(OSError):
            self.wfile.write(file.read(min(count, self.hub.cuts_after or (1 if stalls else count))))
            if stalls:
                self.rfile.read(1)
        if stalls:
            self.hub.hung_up.set()

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.hub.requests.append((self.command, path))
        self.hub.tokens.append(self.headers.get("Authorization"))
        self.hub.on_request(self.command, path)
        if listing := re.match(r"/api/models/([^/]+/[^/]+)/tree/", path):
            return self.send_listing(listing[1])
        found = re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        if not found or not self.hub.files_in(found[1]):
            return self.start(401, X_Error_Code="RepoNotFound")
        repository, revision, name = found.groups()
        if repository in self.hub.gated and self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.start(401, X_Error_Code="GatedRepo")
        branches = self.hub.branches | {"main": (self.hub.commit, self.hub.files)}
        revisions = {commit: (commit, files) for commit, files in branches.values()} | branches
        if revision not in revisions:
            return self.start(404, X_Error_Code="RevisionNotFound")
        commit, files = revisions[revision]
        if f"{repository}/{name}" not in files:
            return self.start(404, X_Error_Code="EntryNotFound")
        return self.send_file(files[f"{repository}/{name}"], commit)

    do_HEAD = do_GET  # noqa: N815


@contextmanager
def loopback_hub(cache):
    hub = Hub(cache)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, hub)) as server:
        hub.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()
