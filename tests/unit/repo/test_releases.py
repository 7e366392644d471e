"""Indexes, credentials, text on the terminal, and tune's rule."""

import base64
import json
from contextlib import suppress
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from variantkit.cli.output import plain
from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.manage.tune import Timing, winner
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.model.release.versions import release_order
from variantkit.net.retries import retry_after
from variantkit.oci import credentials
from variantkit.oci.layout import Layout
from variantkit.oci.spec import MANIFEST, MAX_DOCUMENT_BYTES, Descriptor
from variantkit.parts.layers import QUICKEST, pack_part
from variantkit.parts.packer import add_to_release
from variantkit.release.ci.matrix_table import release_parts
from variantkit.repo.artifacts import Artifact
from variantkit.repo.index import Release

PROJECT = Project.load()


def test_a_whole_releases_index_fits_quays_limit():
    artifacts = [
        Artifact(each.part, Descriptor.of(b"", MANIFEST)) for each in release_parts(PROJECT, "llama", "portable")
    ]
    assert len(Release.assemble(Engine.of(PROJECT.recipe("llama")), artifacts).content) < (1 << 20) / 4


PART = Part(name="core", kind="core", platform="linux/x86_64", key="0" * 32)
INDEX = Release.assemble(Engine.of(PROJECT.recipe("whisper")), [Artifact(PART, Descriptor.of(b"", MANIFEST))]).content


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'\\"format\\":1', b'\\"format\\":2', "upgrade variantkit"),
        (b"whisper-bench", b"$(reboot)", "programs.2"),
        (b'\\"core\\",\\"platform', b'\\"../x\\",\\"platform', "name"),
        (b"{", b" " * MAX_DOCUMENT_BYTES + b"{", "limit of 4 MiB"),
    ],
    ids=["format", "program", "part", "size"],
)
def test_a_bad_index_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        Release.decode(INDEX.replace(old, new, 1))


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_parts_built_one_by_one_in_any_order_make_a_whole_release(order, tmp_path):
    out, family, engine = Layout(tmp_path / "out"), "f" * 32, Engine.of(PROJECT.recipe("whisper"))
    parts = [
        PART.model_copy(update={"family": family}),
        PART.model_copy(update={"name": "libraries", "kind": "runtime", "key": "1" * 32}),
        PART.model_copy(update={"name": "gpu", "kind": "gpu", "key": "2" * 32, "family": family, "uses": ("1" * 32,)}),
    ]
    for place in order:
        artifact = pack_part(parts[place], {"file": Path(__file__)}, {}, out, QUICKEST)
        release = add_to_release(out, engine, family, [artifact])
    assert {part.name for part in release.parts} == {"core", "libraries", "gpu"}


def test_keys_that_a_later_release_adds_are_ignored():
    later = INDEX.replace(b'\\"format\\":1', b'\\"format\\":1,\\"new\\":1').replace(
        b'\\"models\\"', b'\\"new\\":1,\\"models\\"'
    )
    assert (
        Release.decode(later.replace(b'\\"weights\\"', b'\\"new\\":1,\\"weights\\"')).engine
        == Release.decode(INDEX).engine
    )


@given(st.integers(0, len(INDEX)), st.integers(0, 8), st.binary(max_size=4))
def test_any_edit_of_an_index_is_read_or_refused_clearly(at, removed, inserted):
    with suppress(InputError):
        assert Release.decode(INDEX[:at] + inserted + INDEX[at + removed :]).engine.tag.isprintable()


def test_releases_sort_by_number():
    assert sorted(["1.10-1", "1.9-10", "1.9-2"], key=release_order) == ["1.9-2", "1.9-10", "1.10-1"]


def test_the_longest_matching_credential_wins(tmp_path, monkeypatch):
    entries = {"quay.io": "a:1", "quay.io/org": "b:2:2", "https://index.docker.io/v1/": "c:3"}
    auths = {key: {"auth": base64.b64encode(value.encode()).decode()} for key, value in entries.items()}
    (tmp_path / "auth.json").write_text(json.dumps({"auths": auths | {"quay.io/org/empty": {}}}))
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))

    found = [
        credentials.from_files(name)[0]
        for name in ("quay.io/org/empty", "quay.io/organ/x", "registry-1.docker.io/x/y", "ghcr.io/x")
    ]

    assert [each and f"{each.username}:{each.secret}" for each in found] == ["b:2:2", "a:1", "c:3", None]
    assert "2:2" not in repr(found)


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None), ("-1", None), (None, None)]
)
def test_retry_after(header, seconds):
    assert retry_after(header) == seconds


@given(st.lists(st.sampled_from(["\x1b[2J", "\x9b", "\r", "\n", " ", ":", "#", "[", "\u202e", "a"])).map("".join))
def test_others_text_cannot_drive_a_terminal_or_a_workflow(text):
    for line in plain(text).split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith("::")
        assert "##[" not in line


@pytest.mark.parametrize(
    ("seconds", "wins"), [([0.8, 0.8, 0.9], True), ([0.8, 0.8, 1.0], False), ([0.98, 0.98, 0.98], False)]
)
def test_tune_switches_only_beyond_the_noise(seconds, wins):
    current, other = Timing("zen4", "none", [0.99, 1.0, 1.1]), Timing("haswell", "none", seconds)
    assert winner(current, [current, other, Timing("x64", "cuda", failure="aborted")]) is (other if wins else current)
