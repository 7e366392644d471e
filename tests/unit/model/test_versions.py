"""The order of versions, the names of channels, and the tags that hold both."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from variantkit.errors import InputError
from variantkit.model.base import version_key
from variantkit.model.release.tags import releases_by_engine
from variantkit.model.release.versions import channel_named, is_older_release, is_prerelease, release_order

PIECES = st.sampled_from(["0", "1", "10", ".", "_", "rc", "dev", "post", "b", "x"])
VERSIONS = st.from_regex(r"[0-9][A-Za-z0-9._]{0,39}", fullmatch=True) | st.lists(PIECES, max_size=6).map(
    lambda pieces: "1" + "".join(pieces)
)
RELEASES = st.builds("{}-{}".format, VERSIONS, st.integers(1, 11))
NUMBERED = st.from_regex(r"[0-9]{1,2}(\.[0-9]{1,2}){0,3}(_foo|x7)?", fullmatch=True)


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


@given(NUMBERED, NUMBERED)
def test_other_versions_go_by_their_numbers(one, other):
    assert is_older_release(f"{one}-1", f"{other}-1") == (version_key(one) < version_key(other))


def test_releases_sort_by_number():
    assert sorted(["1.10-1", "1.9-10", "1.9-2"], key=release_order) == ["1.9-2", "1.9-10", "1.10-1"]


@pytest.mark.parametrize("name", ["newest", "v2", "1.8", "a.b", "", "x" * 21])
def test_some_words_cannot_name_a_channel(name):
    with pytest.raises(InputError, match="cannot name a channel"):
        channel_named(name)
