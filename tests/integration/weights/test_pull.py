"""`pull` gives the bytes that were asked for, whatever happens to the download or the shared cache."""

import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
import pytest
from support import engines
from support.hub import TOKEN, loopback_hub
from support.registry import free_port, wait_for
from support.tools import vk

from variantkit import api
from variantkit.net.http import PIECE_BYTES

pytestmark = pytest.mark.long

NAME, MODEL = "me/m/model.gguf", "hf:me/m/model.gguf"
BIG = random.Random(0).randbytes(5 * PIECE_BYTES + 7)
A, B = "a" * 40, "b" * 40


def pulled(model=MODEL, **options):
    return api.pull("llama", model, **options)[0]


def partial_of(hub, content):
    return hub.cache / "hub/models--me--m/blobs" / f"{hashlib.sha256(content).hexdigest()}.incomplete"


def leave_partial(hub, content, left):
    partial_of(hub, content).parent.mkdir(parents=True)
    partial_of(hub, content).write_bytes(left)


def by_the_library(hub, name="model.gguf"):
    return Path(huggingface_hub.hf_hub_download("me/m", name, endpoint=hub.url, etag_timeout=60))


def damage(path):
    """It keeps its size. The clock may not have ticked since it was written."""
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))


class Heard(api.Reporter):
    def __init__(self):
        self.tasks, self.warnings, self.halfway = [], [], threading.Event()

    def warn(self, message):
        self.warnings.append(message)

    @contextmanager
    def task(self, label, unit="steps"):  # noqa: ARG002
        self.tasks.append(label)
        yield lambda done, _total: done >= 2 * PIECE_BYTES and self.halfway.set()


@pytest.mark.parametrize("revision", ["dev", B])
def test_another_revision_never_stands_for_main(hub, revision):
    hub.files[NAME], hub.branches["dev"] = b"main", (B, {NAME: b"dev"})
    other = f"hf:me/m@{revision}/model.gguf"
    assert pulled(other).read_bytes() == b"dev"

    with pytest.raises(api.VariantkitError, match="--offline fetches nothing") as raised:
        pulled(offline=True)

    assert raised.value.hint.endswith(f"hf:me/m@{B}/model.gguf")
    assert pulled().read_bytes() == b"main"
    assert pulled(other, offline=True).read_bytes() == b"dev"


def test_a_pull_from_an_older_commit_of_main_does_not_stand_for_main(hub):
    old = hub.files = {NAME: b"old", "me/m/first": b"1"}
    pulled("hf:me/m/first")
    hub.commit, hub.files, hub.branches["old"] = B, {NAME: b"new", "me/m/second": b"2"}, (A, old)
    pulled("hf:me/m/second")
    pulled(f"hf:me/m@{A}/model.gguf")
    assert pulled().read_bytes() == b"new"


def test_a_split_model_is_of_one_commit_though_the_branch_moves(hub):
    shards = [f"me/m/big-0000{number}-of-00002.gguf" for number in (1, 2)]
    hub.files = {name: f"old {name}".encode() for name in shards}

    def move_main(*_):
        if len(hub.requests) == 2:
            hub.branches["old"] = (A, hub.files)
            hub.commit, hub.files = B, dict.fromkeys(shards, b"new")

    hub.on_request = move_main
    first = pulled(f"hf:{shards[1]}")
    assert [path.read_text() for path in sorted(first.parent.iterdir())] == [f"old {name}" for name in shards]


def test_a_hub_that_answers_with_another_commit_is_refused(hub):
    hub.files[NAME], hub.headers = b"model", {"X_Repo_Commit": B}
    with pytest.raises(api.IntegrityError, match="in place of"):
        pulled(f"hf:me/m@{A}/model.gguf")


def test_bytes_that_lack_the_hubs_digest_are_refused_and_not_kept(hub):
    hub.files[NAME], hub.headers = b"model", {"ETag": "0" * 64}
    with pytest.raises(api.IntegrityError, match="does not have the digest"):
        pulled()
    assert [path for path in hub.cache.glob("hub/models*/**/*") if not path.is_dir()] == []


@pytest.mark.parametrize("headers", [{"ETag": '"5f3a-12"'}, {"ETag": "../x"}, {"X_Repo_Commit": "../x"}])
def test_a_file_that_could_not_be_checked_is_not_downloaded(hub, headers):
    hub.files[NAME], hub.headers = b"model", headers
    with pytest.raises(api.VariantkitError, match="could not be checked"):
        pulled()
    assert not hub.cache.exists()


def test_a_cut_download_goes_on_where_it_stopped(hub):
    hub.files[NAME], hub.cuts_after = BIG, 3 * PIECE_BYTES
    assert pulled().read_bytes() == BIG
    assert hub.starts == [0, 3 * PIECE_BYTES]


def test_a_very_large_file_comes_in_ranges(hub, monkeypatch):
    monkeypatch.setattr("variantkit.weights.hub_client._RANGE_BYTES", 300_000)
    hub.files[NAME] = BIG
    assert pulled().read_bytes() == BIG
    assert hub.starts == [0, 300_000, 600_000]


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_cancelled_download_resumes(hub, takes_ranges):
    hub.files[NAME], hub.cuts_after, hub.stalls, heard = BIG, 2 * PIECE_BYTES, True, Heard()
    with pytest.raises(api.CancelledError):
        pulled(reporter=heard, cancel=heard.halfway)

    hub.cuts_after, hub.stalls, hub.takes_ranges = None, False, takes_ranges
    assert pulled().read_bytes() == BIG
    assert hub.starts == [0, 2 * PIECE_BYTES]
    assert not partial_of(hub, BIG).exists()


def test_a_killed_download_resumes(hub):
    hub.files[NAME], hub.cuts_after, hub.stalls = BIG, PIECE_BYTES, True
    partial = partial_of(hub, BIG)
    with subprocess.Popen([sys.executable, "-m", "variantkit", "pull", "llama", MODEL]) as command:
        try:
            wait_for(lambda: partial.exists() and partial.stat().st_size == PIECE_BYTES)
        finally:
            command.kill()

    hub.cuts_after, hub.stalls = None, False
    assert pulled().read_bytes() == BIG
    assert hub.starts == [0, PIECE_BYTES]


@pytest.mark.parametrize(
    ("left", "starts"), [(b"other", [5, 0]), (BIG + b"x", [0]), (BIG, [])], ids=["other", "longer", "whole"]
)
def test_what_an_earlier_download_left_is_kept_only_if_it_is_right(hub, left, starts):
    hub.files[NAME] = BIG
    leave_partial(hub, BIG, left)
    assert pulled().read_bytes() == BIG
    assert hub.starts == starts


def test_a_file_that_changes_between_two_tries_is_not_spliced(hub):
    hub.files[NAME], hub.cuts_after = BIG, 3 * PIECE_BYTES

    def change(*_):
        if hub.starts:
            hub.files[NAME] = BIG[::-1]

    hub.on_request = change
    with pytest.raises(api.IntegrityError):
        pulled()


@pytest.mark.parametrize("download", [lambda _: pulled(), by_the_library], ids=["ours", "another's"])
def test_a_damaged_file_in_the_cache_is_refused_offline_and_mended_online(hub, download):
    hub.files[NAME] = b"model"
    path = download(hub)
    damage(path)
    hub.requests.clear()

    with pytest.raises(api.IntegrityError, match="is damaged"):
        pulled(offline=True)

    assert hub.requests == []
    assert (pulled(), path.read_bytes()) == (path, b"model")


def test_the_cache_is_shared_both_ways_and_a_file_is_checked_once(hub):
    hub.files |= {NAME: b"model", "me/m/a b#/ours.gguf": b"ours"}
    theirs, heard = by_the_library(hub), Heard()
    hub.commit = B
    ours = pulled("hf:me/m/a b#/ours.gguf")
    hub.requests.clear()

    assert [pulled(reporter=heard) for _ in range(2)] == [theirs, theirs]

    assert (heard.tasks, hub.requests) == (["Checking model.gguf"], [])
    assert huggingface_hub.try_to_load_from_cache("me/m", "a b#/ours.gguf", hub.cache / "hub") == str(ours)
    scanned = huggingface_hub.scan_cache_dir(hub.cache / "hub")
    assert (scanned.warnings, scanned.size_on_disk) == ([], len(b"modelours"))


def test_a_file_that_is_no_link_is_checked_against_the_hub(hub, monkeypatch):
    hub.files[NAME], heard = b"model", Heard()
    path = by_the_library(hub)
    shutil.move(path.resolve(), path)
    with monkeypatch.context() as patch:
        patch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
        assert pulled(reporter=heard) == path
    assert "unchecked" in heard.warnings.pop()

    assert pulled() == pulled(offline=True, reporter=heard) == path
    assert (heard.warnings, len(hub.downloads)) == ([], 1)
    damage(path)
    assert pulled().read_bytes() == b"model"


def test_a_disk_with_no_links_holds_the_file_once(hub, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    hub.files[NAME] = b"model"
    assert pulled().read_bytes() == pulled(offline=True).read_bytes() == b"model"
    assert list(hub.cache.glob("hub/*/blobs/*")) == []


def test_the_token_does_not_follow_a_redirect(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with loopback_hub(tmp_path / "storage") as storage:  # only its port differs
        hub.files[NAME] = storage.files[NAME] = b"model"
        hub.storage, storage.headers = storage.url, {"ETag": "0" * 64}
        assert pulled().read_bytes() == b"model"
    assert (set(hub.tokens), storage.tokens) == ({f"Bearer {TOKEN}"}, [None])


def test_a_pull_needs_no_python_to_start(hub, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/no/python")
    hub.files[NAME] = b"model"
    assert pulled().read_bytes() == b"model"


def test_a_real_file_comes_from_the_real_hub(tmp_path):
    env = engines.USUAL_TRUST | {"HF_HOME": tmp_path, "HF_HUB_CACHE": None}
    path = Path(vk("pull", "whisper", "hf:openai/whisper-tiny/config.json", env=env).stdout.strip())
    assert path.is_relative_to(tmp_path)
    assert json.loads(path.read_text())["model_type"] == "whisper"
