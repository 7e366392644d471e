"""As much of Hugging Face as llama's `-hf` asks for, over HTTPS on loopback."""

import json
import shutil
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.tools import need, run

REPOSITORY, FILE = "someone/small-GGUF", "small-F16.gguf"
_COMMIT = "c" * 40
_ANSWERS = {
    f"/api/models/{REPOSITORY}/refs": {"branches": [{"name": "main", "targetCommit": _COMMIT}]},
    f"/api/models/{REPOSITORY}/tree/{_COMMIT}?recursive=true": [{"type": "file", "path": FILE, "oid": "d" * 40}],
}


def self_signed(directory, name="IP:127.0.0.1"):
    """A certificate and its key."""
    need("openssl")
    directory.mkdir()
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    subject = ["-subj", f"/CN={directory.name}", "-addext", f"subjectAltName={name}"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject)
    return certificate, key


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        is_model = self.path == f"/{REPOSITORY}/resolve/{_COMMIT}/{FILE}"
        body = json.dumps(_ANSWERS.get(self.path, {})).encode()
        self.send_response(200 if is_model or self.path in _ANSWERS else 404)
        self.send_header("Content-Length", str(self.server.model.stat().st_size if is_model else len(body)))
        self.end_headers()
        if self.command == "GET" and is_model:
            with self.server.model.open("rb") as file:
                shutil.copyfileobj(file, self.wfile)
        elif self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    connections = 0

    def get_request(self):
        self.connections += 1
        return super().get_request()


@contextmanager
def https_hub(certificate, key, model=None):
    """`asked` lists the requests, which arrive only if the client trusted the certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with _Server(("127.0.0.1", 0), _Handler) as hub:
        hub.socket = context.wrap_socket(hub.socket, server_side=True)
        hub.url, hub.asked, hub.model, hub.certificate = f"https://127.0.0.1:{hub.server_port}", [], model, certificate
        threading.Thread(target=hub.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
