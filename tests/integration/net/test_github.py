import hashlib
import time

import pytest

from variantkit.errors import InputError, IntegrityError, NotFoundError, RegistryError
from variantkit.net.downloads import cached_download, cached_file
from variantkit.net.github import GitHub, headers_for
from variantkit.reporter import SILENT

DATA = bytes(range(256)) * 4096
SHA256 = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def client(github):
    for number in range(5):
        github.publish("an/engine", f"b{number}", {"a.zip": DATA}, draft=number == 4)
    return GitHub("an/engine", SILENT)


def test_a_page_is_asked_for_only_when_it_is_needed(github, client):
    github.largest_page = 2
    releases = client.releases()

    assert (next(releases).tag, len(github.api_requests)) == ("b3", 1)
    assert ([each.tag for each in releases], len(github.api_requests)) == (["b2", "b1", "b0"], 3)


def test_what_does_not_exist(client):
    assert client.release("../../b1") is None
    with pytest.raises(NotFoundError, match="no repository other/engine"):
        next(GitHub("other/engine", SILENT).releases())


def test_a_short_rate_limit_is_waited_for_and_a_long_one_is_named(github, client):
    github.refusals.append((429, {"Retry-After": 0}))
    assert client.release("b1").tag == "b1"

    github.refusals.append((403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 1800}))
    with pytest.raises(RegistryError, match=r"rate limit .* until \d\d:\d\d") as refused:
        client.release("b1")
    assert "GH_TOKEN" in refused.value.hint
    assert len(github.api_requests) == 3


def test_an_answer_of_another_shape_is_named(github, client):
    github.releases["an/engine"][0]["assets"] = "none"
    with pytest.raises(RegistryError, match="malformed list of releases"):
        next(client.releases())


@pytest.mark.parametrize(
    ("url", "is_sent"),
    [
        ("https://api.github.com/repos/an/engine/releases", True),
        ("http://api.github.com/repos/an/engine/releases", False),
        ("https://api.github.com.example/repos", False),
        ("https://api.github.com@mirror.example/repos", False),
        ("https://github.com/an/engine/releases/download/b1/a.zip", False),
    ],
)
def test_the_token_is_for_githubs_own_api_alone(url, is_sent, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "secret\n")
    assert headers_for(url).get("Authorization") == ("Bearer secret" if is_sent else None)


def test_a_mirror_must_be_an_address(monkeypatch):
    monkeypatch.setenv("VARIANTKIT_GITHUB_API", "mirror.example")
    with pytest.raises(InputError, match="VARIANTKIT_GITHUB_API"):
        GitHub("an/engine", SILENT)


def fetched(client):
    with cached_download(SHA256, client.release("b1").assets[0].address, SILENT) as file:
        return file.read_bytes()


def ranges(github):
    return [headers.get("Range") for path, headers in github.requests if path.endswith("a.zip")]


def test_a_download_that_is_cut_resumes(github, client):
    github.cuts.append(len(DATA) // 2)

    assert fetched(client) == DATA
    assert ranges(github) == [None, f"bytes={len(DATA) // 2}-"]


@pytest.mark.parametrize(
    ("left", "asked"),
    [(DATA[:99], ["bytes=99-"]), (DATA, [f"bytes={len(DATA)}-"]), (b"wrong", ["bytes=5-", None])],
    ids=["part", "whole", "damaged"],
)
def test_it_goes_on_from_what_a_killed_command_left(github, client, left, asked):
    cached_file(SHA256).parent.mkdir(parents=True)
    cached_file(SHA256).with_suffix(".part").write_bytes(left)

    assert fetched(client) == DATA
    assert ranges(github) == asked


def test_wrong_bytes_are_not_kept(github, client):
    github.files["/an/engine/releases/download/b1/a.zip"] = b"other"

    with pytest.raises(IntegrityError):
        fetched(client)
    assert [path.suffix for path in cached_file(SHA256).parent.iterdir()] == [".lock"]
