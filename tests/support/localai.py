"""A client that starts a backend and calls it in the way that LocalAI does."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

from support.registry import free_port
from support.tools import REPOSITORY
from variantkit.bridge.messages import SERVICE
from variantkit.home.home import Home

MESSAGE_BYTES = 50 << 20
LOAD_DEFAULTS = {"ContextSize": 1024, "NBatch": 512, "NGPULayers": 99999999, "Threads": 2, "FlashAttention": "auto"}
"""LocalAI fills these even where a model's config does not."""


def message(method, **fields):
    return GetMessageClass(SERVICE.methods_by_name[method].input_type)(**fields)


class Backend:
    def __init__(self, process, address, token, log):
        self.process, self.address, self.token, self._log = process, address, token, log
        limits = [(f"grpc.max_{way}_message_length", MESSAGE_BYTES) for way in ("send", "receive")]
        quick = [(f"grpc.{which}_reconnect_backoff_ms", 100) for which in ("initial", "max")]
        self.channel = grpc.insecure_channel(address, [*limits, *quick, ("grpc.enable_http_proxy", 0)])

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def begin(self, method, /, timeout=600, **fields):
        """A future, or the replies of a streamed method as they come. Either has `cancel()`."""
        described = SERVICE.methods_by_name[method]
        stub = self.channel.unary_stream if described.server_streaming else self.channel.unary_unary
        function = stub(f"/{SERVICE.full_name}/{method}", None, GetMessageClass(described.output_type).FromString)
        metadata = [("authorization", f"Bearer {self.token}")] if self.token else []
        send = function if described.server_streaming else function.future
        return send(message(method, **fields).SerializeToString(), timeout=timeout, metadata=metadata)

    def call(self, method, /, **fields):
        """The reply, or a list of them from a streamed method."""
        begun = self.begin(method, **fields)
        return list(begun) if SERVICE.methods_by_name[method].server_streaming else begun.result()

    def try_to_load(self, model, **fields):
        model = Path(model)
        names = {"Model": model.name, "ModelFile": str(model), "ModelPath": str(model.parent)}
        return self.call("LoadModel", **names | LOAD_DEFAULTS | fields)

    def load(self, model, **fields):
        result = self.try_to_load(model, **fields)
        assert result.success, result.message
        return self

    def wait_until_healthy(self, seconds):
        deadline = time.monotonic() + seconds
        while True:
            with suppress(grpc.RpcError):
                assert self.call("Health", timeout=10).message == b"OK"
                return
            assert self.process.poll() is None, self.log
            assert time.monotonic() < deadline, self.log
            time.sleep(0.05)

    def descendants(self):
        """The ids of the processes below the backend's own."""
        parents = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                parents[int(entry.name)] = int(_status_of(entry.name)[1])
        found = [self.process.pid]
        for parent in found:
            found += [pid for pid in parents if parents[pid] == parent]
        return found[1:]

    def engine(self):
        """The id and the arguments of the engine's process."""
        commands = {pid: Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1] for pid in self.descendants()}
        (found,) = (each for each in commands.items() if each[1] and each[1][-1].endswith(".sock"))
        return found


@contextmanager
def started(folder, *, token=None, env=None, before=(), seconds=40):
    """Runs `run.sh --addr` in its folder, after the words `before`, and polls Health. None in `env` unsets."""
    address = f"127.0.0.1:{free_port()}"
    variables = os.environ | {"LOCALAI_GRPC_AUTH_TOKEN": token} | (env or {})
    variables = {name: str(value) for name, value in variables.items() if value is not None}
    command = [*before, Path(folder) / "run.sh", "--addr", address]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        backend = Backend(process, address, token, Path(log.name))
        try:
            backend.wait_until_healthy(seconds)
            yield backend
        finally:
            backend.channel.close()
            process.terminate()
            try:
                process.wait(timeout=30)
            finally:
                process.kill()


def bridged(folder, engine, table, programs):
    """A backend folder that uses this Python, and the launchers in the directory `programs`."""
    folder.mkdir(parents=True)
    shutil.copytree(REPOSITORY / "src/variantkit/bridge", folder / "bridge")
    (folder / "bin").symlink_to(programs)
    document = {"format": 1, "engine": engine, "localai": table.model_dump(mode="json")}
    (folder / "localai.json").write_text(json.dumps(document))
    (folder / "run.sh").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m bridge --root . "$@"\n')
    (folder / "run.sh").chmod(0o755)
    return folder


def bridge_to(folder, engine, home):
    """For the engine's install in `home`, with the table that came with it."""
    return bridged(folder, engine, Home(home).live(engine).engine.localai, home / "engines" / engine / "bin")


def failure(backend, method, **fields):
    """The status and the words of a call that must fail."""
    with pytest.raises(grpc.RpcError) as caught:
        backend.call(method, **fields)
    return caught.value.code(), caught.value.details()


def _status_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_gone(pid):
    try:
        return _status_of(pid)[0] == "Z"
    except OSError:
        return True


def cpu_ticks(pid):
    return sum(map(int, _status_of(pid)[11:13]))


def is_resting(pid):
    before = cpu_ticks(pid)
    time.sleep(0.3)
    return cpu_ticks(pid) - before <= 1


def open_ports(backend):
    """Every TCP port that its processes listen on."""
    sockets = set()
    for pid in (backend.process.pid, *backend.descendants()):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                sockets.add(str(descriptor.readlink()))
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}
