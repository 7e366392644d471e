"""A loopback server that follows GitHub's documented API for releases, and serves their assets."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit


def _bytes(content):
    return content.read_bytes() if isinstance(content, Path) else content


@dataclass
class GitHubServer:
    address: str = ""
    releases: dict = field(default_factory=dict)
    """By repository, newest first, as the API lists them."""
    files: dict = field(default_factory=dict)
    """Bytes or a file, by the path of an asset's address."""
    requests: list = field(default_factory=list)
    """Each path, with its headers."""
    refusals: list = field(default_factory=list)
    """A status and headers, for each of the next requests to the API."""
    cuts: list = field(default_factory=list)
    """For each of the next downloads, the number of bytes after which its connection ends."""
    largest_page: int = 100

    @property
    def env(self):
        return {"VARIANTKIT_GITHUB_API": f"{self.address}/api"}

    @property
    def api_requests(self):
        return [path for path, _ in self.requests if path.startswith("/api/")]

    @property
    def downloads(self):
        return [path.rpartition("/")[2] for path, _ in self.requests if not path.startswith("/api/")]

    def publish(self, repository, tag, assets=None, **fields):
        """Adds the newest release. `assets` has bytes or a file for each name."""
        release = {"tag_name": tag, "draft": False, "prerelease": tag.startswith("b"), "assets": [], **fields}
        self.releases.setdefault(repository, []).insert(0, release)
        for name, content in (assets or {}).items():
            self.upload(repository, release, name, content)
        return release

    def upload(self, repository, release, name, content):
        path, data = f"/{repository}/releases/download/{release['tag_name']}/{name}", _bytes(content)
        self.files[path] = content
        asset = {"name": name, "state": "uploaded", "size": len(data), "browser_download_url": self.address + path}
        release["assets"] = [each for each in release["assets"] if each["name"] != name]
        release["assets"].append(asset | {"digest": f"sha256:{hashlib.sha256(data).hexdigest()}"})


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"{}", headers=None, cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:cut])

    def do_GET(self):
        github, address = self.server.github, urlsplit(self.path)
        if address.path not in github.files:  # a download counts once, with the headers that reach the storage
            github.requests.append((self.path, dict(self.headers)))
        asked = re.fullmatch(r"/api/repos/([^/]+/[^/]+)/releases(?:/tags/(.+))?", address.path)
        if asked and github.refusals:
            status, headers = github.refusals.pop(0)
            self.answer(status, headers=headers)
        elif asked and asked[1] in github.releases:
            self.releases(github.releases[asked[1]], asked[2], address)
        elif address.path in github.files:
            self.answer(302, headers={"Location": f"/storage{address.path}"})
        elif content := github.files.get(address.path.removeprefix("/storage")):
            self.download(_bytes(content))
        else:
            self.answer(404)

    def releases(self, releases, tag, address):
        github, query = self.server.github, parse_qs(address.query)
        if tag:
            found = [each for each in releases if each["tag_name"] == unquote(tag) and not each["draft"]]
            self.answer(200, json.dumps(found[0]).encode()) if found else self.answer(404)
            return
        size, page = min(int(query.get("per_page", [30])[0]), github.largest_page), int(query.get("page", [1])[0])
        following = f'<{github.address}{address.path}?per_page={size}&page={page + 1}>; rel="next"'
        headers = {"Link": following} if page * size < len(releases) else {}
        self.answer(200, json.dumps(releases[(page - 1) * size : page * size]).encode(), headers)

    def download(self, data):
        cuts = self.server.github.cuts
        cut = cuts.pop(0) if cuts else None
        asked = re.fullmatch(r"bytes=([0-9]+)-", self.headers.get("Range", ""))
        if not asked:
            self.answer(200, data, {"Accept-Ranges": "bytes"}, cut)
        elif (start := int(asked[1])) < len(data):
            self.answer(206, data[start:], {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}, cut)
        else:
            self.answer(416)


@contextmanager
def loopback_github():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.github = GitHubServer(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.github
        finally:
            server.shutdown()
