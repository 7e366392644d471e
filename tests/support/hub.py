"""A stand-in for the Hugging Face hub on loopback: as much of its protocol as a download uses."""

import hashlib
import json
import re
import shutil
import threading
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
    gated: set = field(default_factory=set)
    commit: str = "a" * 40
    requests: list = field(default_factory=list)
    stalls: bool = False
    """Whether a download hangs after its first bytes."""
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

    def send_file(self, name):
        content = self.hub.files[name]
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        self.start(200, size, ETag=f'"{hashlib.sha256(name.encode()).hexdigest()}"')
        if self.command == "HEAD":
            return
        if self.hub.stalls:
            self.wfile.write(b"x")
            with suppress(OSError):
                self.rfile.read(1)
            self.hub.hung_up.set()
        elif isinstance(content, bytes):
            self.wfile.write(content)
        else:
            with content.open("rb") as file:
                shutil.copyfileobj(file, self.wfile)

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.hub.requests.append((self.command, path))
        if listing := re.match(r"/api/models/([^/]+/[^/]+)/tree/", path):
            return self.send_listing(listing[1])
        found = re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        if not found or not self.hub.files_in(found[1]):
            return self.start(401, X_Error_Code="RepoNotFound")
        repository, revision, name = found.groups()
        if repository in self.hub.gated and self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.start(401, X_Error_Code="GatedRepo")
        if revision not in ("main", self.hub.commit):
            return self.start(404, X_Error_Code="RevisionNotFound")
        if name not in self.hub.files_in(repository):
            return self.start(404, X_Error_Code="EntryNotFound")
        return self.send_file(f"{repository}/{name}")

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
