"""A release's index: its size, and what happens when it is damaged."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.oci.spec import MANIFEST, MAX_DOCUMENT_BYTES, Descriptor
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
