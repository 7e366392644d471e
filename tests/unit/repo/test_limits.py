"""The stated limits hold for readers, bind writers, and cost work in proportion."""

import sys

import pytest
from support.hosts import HASWELL, host
from support.small_releases import PROJECT, engine_of, part_named

from variantkit.errors import InputError
from variantkit.model.base import key_of
from variantkit.model.install.preferences import Preferences
from variantkit.model.install.settings import Settings
from variantkit.model.release.part import with_runtimes
from variantkit.oci.layout import Layout
from variantkit.oci.repository import TaggedManifest
from variantkit.oci.spec import INDEX, MANIFEST, MAX_ENTRIES, Descriptor
from variantkit.repo.access import open_source
from variantkit.repo.artifacts import Artifact
from variantkit.repo.index import Release
from variantkit.repo.lookup import default_releases, engines_in
from variantkit.select import Selector

BLOB = Descriptor.of(b"", MANIFEST)


def lines_run(work):
    lines = 0

    def trace(*_):
        nonlocal lines
        lines += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return lines


def assert_linear(prepare):
    """Four times the input is about four times the work, and not sixteen."""
    small, large = (lines_run(prepare(size)) for size in (100, 400))
    assert large < 5 * small


@pytest.mark.many_files
def test_listing_is_linear_in_engines_and_tags(tmp_path):
    def prepare(size):
        manifests = []
        for engine in (engine_of("1rc1", f"engine{number}") for number in range(size)):
            content = Release.assemble(engine, ()).content
            tags = (engine.name, engine.tag, f"part-{key_of(engine.name)}")
            manifests += [TaggedManifest(content, INDEX, tag) for tag in tags]
        Layout(tmp_path / str(size)).write_manifests(manifests)
        layout = Layout(tmp_path / str(size))
        assert len(default_releases(layout)) == size
        return lambda: (engines_in(layout), default_releases(layout))

    assert_linear(prepare)


def test_selecting_is_linear_in_parts():
    def prepare(size):
        chain = [part_named(f"r{number}", kind="runtime", uses=[key_of(f"r{number + 1}")]) for number in range(size)]
        levels = [part_named(f"level{number}", uses=[key_of("r0")]) for number in range(size)]
        parts = [part_named("core"), part_named("x64"), *levels, *chain]
        selector = Selector("whisper", host(HASWELL), parts, PROJECT.variants, Preferences())
        return lambda: (selector.select(), with_runtimes(levels, parts))

    assert_linear(prepare)


def test_an_index_is_not_written_beyond_what_can_be_read():
    small = Artifact(part_named("core"), BLOB)
    large = Artifact(part_named("core", uses=["0" * 32] * 1000), BLOB)
    assert len(Release.assemble(engine_of(), [small] * MAX_ENTRIES).parts) == MAX_ENTRIES
    for artifacts in ([small] * (MAX_ENTRIES + 1), [large] * 200):
        with pytest.raises(InputError, match="an index may have"):
            Release.assemble(engine_of(), artifacts)


@pytest.mark.parametrize("reference", ["oci:~no-such-user/x", "oci:a\0b"])
def test_a_directory_that_cannot_be_named_is_bad_input(reference):
    with pytest.raises(InputError):
        open_source(reference, Settings())
