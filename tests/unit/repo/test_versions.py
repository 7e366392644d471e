"""The order of versions, and what an engine's name alone means when there are pre-releases."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.small_releases import (
    MemoryRegistry,
    default_release,
    engine_of,
    part_named,
    put_release,
    run_mirror,
    run_publish,
)

from variantkit.cli.building import _show_parts
from variantkit.errors import IntegrityError, NotFoundError
from variantkit.model.base import version_key
from variantkit.model.install.settings import Trust
from variantkit.model.release.tags import releases_by_engine
from variantkit.model.release.versions import is_older_release, is_prerelease, release_order
from variantkit.oci.spec import INDEX
from variantkit.release.ci.git_tags import is_step_forward
from variantkit.repo import lookup
from variantkit.repo.index import Release, find_release
from variantkit.repo.lookup import default_releases, engines_in, resolve

PIECES = st.sampled_from(["0", "1", "10", ".", "_", "rc", "dev", "post", "b", "x"])
VERSIONS = st.from_regex(r"[0-9][A-Za-z0-9._]{0,39}", fullmatch=True) | st.lists(PIECES, max_size=6).map(
    lambda pieces: "1" + "".join(pieces)
)
RELEASES = st.builds("{}-{}".format, VERSIONS, st.integers(1, 11))


def test_the_order_of_releases():
    ordered = [
        "1..2-1", "1.2_foo-2", "1.2-3", "1.9.0.dev1-1", "1.9.0-2", "1.9.0-10", "1.9.0.post1-1", "1.10-1", "2.0a1-1",
        "2.0rc1-9", "2.0-1", "2026.8.b999x-1", "2026.8.b7179x-1",
    ]  # fmt: skip
    assert sorted(set(ordered), key=release_order) == ordered
    assert list(filter(is_prerelease, ordered)) == ["1.9.0.dev1-1", "2.0a1-1", "2.0rc1-9"]


@given(st.lists(RELEASES, unique=True, max_size=5), st.randoms())
def test_any_versions_have_one_order_and_are_found_by_their_tags(releases, random):
    ordered = sorted(releases, key=release_order)
    random.shuffle(releases)
    assert releases_by_engine(f"a-2-{release}" for release in releases).get("a-2", []) == ordered
    assert not any(map(is_older_release, ordered[1:], ordered))


NUMBERED = st.from_regex(r"[0-9]{1,2}(\.[0-9]{1,2}){0,3}(_foo|x7)?", fullmatch=True)


@given(NUMBERED, NUMBERED)
def test_other_versions_go_by_their_numbers(one, other):
    assert is_older_release(f"{one}-1", f"{other}-1") == (version_key(one) < version_key(other))


def holding(*versions):
    """With the moving tags on the last one."""
    repository = MemoryRegistry()
    for version in versions:
        put_release(repository, version)
    return repository


def tagged_versions(repository):
    return [find_release(repository, tag).engine.version for tag in ("whisper", "whisper.newest")]


@pytest.mark.parametrize("versions", [("1.9", "2.0rc1"), ("2.0rc1", "1.9"), ("1.9", "1.9.dev1")])
@pytest.mark.parametrize("how", ["publish", "mirror"])
def test_the_moving_tag_passes_over_prereleases(versions, how):
    destination = MemoryRegistry()
    for version in versions:
        (run_publish if how == "publish" else run_mirror)(holding(version), destination)
    assert tagged_versions(destination) == ["1.9", "1.9"]
    assert [resolve(destination, "whisper", each, Trust()).available.engine.version for each in versions] == list(
        versions
    )


def test_a_moving_tag_left_on_a_prerelease_is_passed_over_and_then_mended():
    repository = holding("1.8", "1.9", "2.0rc1")
    assert default_release(repository).engine.version == "1.9"
    assert [each.engine.version for each in default_releases(repository)] == ["1.9"]
    assert run_publish(holding("1.8"), repository).changed
    assert tagged_versions(repository) == ["1.9", "1.9"]


def test_publish_takes_what_was_built_last_or_is_named():
    source = holding("1.9", "2.0rc1")
    assert run_publish(source, MemoryRegistry()).tag == "whisper-2.0rc1-1"
    assert run_publish(source, MemoryRegistry(), version="1.9").tag == "whisper-1.9-1"


def test_with_only_prereleases_one_must_be_named_but_they_can_be_copied():
    source, copy, second_copy = holding("2.0rc1", "2.0rc2"), MemoryRegistry(), MemoryRegistry()
    with pytest.raises(NotFoundError, match=r"only pre-releases of whisper: 2\.0rc1-1, 2\.0rc2-1"):
        default_release(source)
    run_mirror(source, copy)
    run_mirror(copy, second_copy)
    assert "whisper" not in second_copy.tags()
    assert engines_in(second_copy) == ["whisper"]
    with pytest.raises(NotFoundError, match=r"only pre-releases of whisper: 2\.0rc2-1"):
        default_release(second_copy)


def test_a_prerelease_under_the_moving_tag_alone_can_be_named():
    repository = holding("2.0rc1")
    del repository.tagged["whisper-2.0rc1-1"]
    with pytest.raises(NotFoundError, match="only pre-releases"):
        default_release(repository)
    assert resolve(repository, "whisper", "2.0rc1", Trust()).available.engine.version == "2.0rc1"


@pytest.fixture
def trust(monkeypatch):
    monkeypatch.setattr(lookup, "check_signed", lambda *_: b"bundle")
    monkeypatch.setattr(lookup, "awaits_promotion", lambda _: False)
    return Trust(public_key="any")


@pytest.mark.parametrize("seen", [None, "2.0rc1-1", "1.9.0-1"])
def test_passing_over_a_prerelease_is_no_rollback(trust, seen):
    assert default_release(holding("1.9", "2.0rc1"), trust, seen).engine.version == "1.9"


def test_a_prerelease_cannot_be_used_to_roll_back(trust):
    repository = holding("1.8", "2.0rc1")
    with pytest.raises(IntegrityError, match=r"offered 1\.9-1 before"):
        default_release(repository, trust, "1.9-1")
    repository.write_manifest(Release.assemble(engine_of("2.0rc1"), ()).content, INDEX, "whisper-2.0-1")
    with pytest.raises(IntegrityError, match=r"holds whisper-2\.0rc1-1"):
        default_release(repository, trust)


@pytest.mark.parametrize(
    ("pinned", "offered", "moves"),
    [("2.0rc1", "2.0", True), ("2.0rc1", "2.0rc2", True), ("1.9", "2.0rc1", False), ("2.0", "2.0.0", False)],
)
def test_bump_moves_forward_and_not_onto_a_prerelease(pinned, offered, moves):
    assert is_step_forward(pinned, offered) == moves


@pytest.mark.parametrize(("version", "wanted"), [("2.0", "whisper"), ("2.0rc1", "whisper@2.0rc1")])
def test_the_advice_after_a_build_names_a_prerelease(capsys, version, wanted):
    _show_parts([(part_named("core"), None)], "whisper", version, Path("out"), as_json=False)
    assert f"variantkit install {wanted} --from oci:out" in capsys.readouterr().out
