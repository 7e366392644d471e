"""Where `bump` moves a git pin, given what `git ls-remote` lists."""

import pytest

from variantkit.release.ci.git_tags import is_step_forward, next_pin, read_refs

HEAD = 9


def commit(number):
    return str(number) * 40


@pytest.mark.parametrize(
    ("tags", "version", "expected"),
    [
        pytest.param({}, "1.0", (HEAD, None), id="no tags"),
        pytest.param({"latest": 2, "gguf-v0.17.1": 3, "2024-01-05": 4}, "1.0", (HEAD, None), id="no version tags"),
        pytest.param({"v1.9": 1, "v1.10": 3, "v1.9.1": 2}, "1.9", (3, "1.10"), id="by number"),
        pytest.param({"1.0": 1, "V1.1": 2}, "1.0", (2, "1.1"), id="with or without v"),
        pytest.param({"v1.0": 1}, "1.0", None, id="not onto HEAD"),
        pytest.param({"v1.0": 1, "v1.1": 2, "v2.0-rc1": 3}, "1.0", (2, "1.1"), id="not onto a pre-release"),
        pytest.param({"v2.0-rc1": 1, "v2.0-rc.2": 2}, "2.0rc1", (2, "2.0rc2"), id="from a pre-release"),
        pytest.param({"v2.0-rc1": 1, "v2.0": 2, "v2.1-rc1": 3}, "2.0rc1", (2, "2.0"), id="a final one first"),
        pytest.param({"v2.0-rc1": 1, "v2.0": 1}, "2.0rc1", (1, "2.0"), id="the same commit made final"),
        pytest.param({"v1.8.6": 2}, "1.9", None, id="not to an older version"),
        pytest.param({"v0.2": 1, "v0.3": 2}, "2026.8", (2, None), id="the version never falls"),
        pytest.param({"release-1.0": 1, "release-1.1": 2, "v7.0": 3}, "1.0", (2, "1.1"), id="the pin's own series"),
        pytest.param({"v1.0": 1, "b10": 1, "v1.1": 2, "b99": 3}, "1.0", (2, "1.1"), id="releases before builds"),
        pytest.param({"b999": 1, "b1000": 2}, "1.0", (2, None), id="a build number is no version"),
        pytest.param({"b999": 1, "b1000": 2}, "999", (2, "1000"), id="unless the recipe uses it as one"),
        pytest.param({"b999": 1, "b1000": 2}, "0.0.999", (2, "0.0.1000"), id="or ends in it"),
        pytest.param({"b999": 1}, "1.0", None, id="the newest build"),
    ],
)
def test_a_pin_on_commit_1_moves(tags, version, expected):
    listing = f"{commit(HEAD)}\tHEAD\n" + "".join(f"{commit(at)}\trefs/tags/{name}\n" for name, at in tags.items())

    move = next_pin(commit(1), version, *read_refs(listing))

    assert (move and (move.commit, move.version)) == (expected and (commit(expected[0]), expected[1]))


@pytest.mark.parametrize(
    ("pinned", "offered", "moves"),
    [("2.0rc1", "2.0", True), ("2.0rc1", "2.0rc2", True), ("1.9", "2.0rc1", False), ("2.0", "2.0.0", False)],
)
def test_bump_moves_forward_and_not_onto_a_prerelease(pinned, offered, moves):
    assert is_step_forward(pinned, offered) == moves
