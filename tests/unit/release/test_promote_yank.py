"""Who is offered a release that is held back, promoted or yanked."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.small_releases import (
    PROJECT,
    MemoryRegistry,
    Recorder,
    built,
    run_mirror,
    run_promote,
    run_publish,
    run_yank,
)

from variantkit.errors import InputError, IntegrityError, NotFoundError
from variantkit.model.install.settings import Trust
from variantkit.model.release.tags import hold_tag, promotion_tag, yank_tag
from variantkit.repo.catalog import Catalog, catalogs
from variantkit.repo.index import find_release
from variantkit.repo.lookup import default_releases, engine_and_wanted, resolve


def holding(*versions, held=()):
    repository = MemoryRegistry()
    for version in (*versions, *held):
        run_publish(built(version), repository, promote=version not in held)
    return repository


def offered(repository, wanted=None):
    return resolve(repository, "whisper", wanted, Trust()).published.engine.release


def withdraw(repository, version, reason="it crashes"):
    return run_yank(repository, version, reason)


def test_an_unpromoted_release_is_had_only_by_its_name():
    repository = holding("1.8", held=["1.8-2", "1.9"])
    run_publish(built("1.7"), repository)
    assert [offered(repository, each) for each in (None, "1.8", "1.8-2", "1.9")] == ["1.8-1", "1.8-1", "1.8-2", "1.9-1"]
    assert [each.engine.release for each in default_releases(repository)] == ["1.8-1"]

    assert run_promote(repository, "1.9", "stable").changed
    assert not run_promote(repository, "1.9", "stable").changed
    assert run_promote(repository, "1.8", "stable").channels == {"stable": "1.9-1"}
    assert [offered(repository, each) for each in (None, "1.8")] == ["1.9-1", "1.8-2"]


def test_before_the_first_promotion_there_is_nothing_to_install():
    repository = holding(held=["1.8"])
    assert default_releases(repository) == []
    with pytest.raises(NotFoundError, match="promoted to stable yet"):
        offered(repository)
    assert run_publish(built("1.8"), repository).moved == ["whisper", "whisper.newest"]


def test_a_release_that_users_have_is_not_held_back_again():
    repository = holding("1.8")
    assert not run_publish(built("1.8"), repository, promote=False).changed
    assert offered(repository) == "1.8-1"


def test_a_channel_is_its_followers_alone():
    repository = holding("1.8", held=["1.9", "2.0.dev1"])
    for version in ("2.0.dev1", "1.9"):
        run_promote(repository, version, "nightly")
    assert (offered(repository), offered(repository, "nightly")) == ("1.8-1", "2.0.dev1-1")
    assert withdraw(repository, "2.0.dev1").channels == {"nightly": "1.9-1"}
    assert (offered(repository), offered(repository, "nightly")) == ("1.8-1", "1.9-1")
    withdraw(repository, "1.9")
    with pytest.raises(NotFoundError, match="whisper@nightly has no other release") as error:
        offered(repository, "nightly")
    assert "install whisper@stable` gets 1.8-1" in error.value.hint
    with pytest.raises(NotFoundError) as error:
        offered(repository, "nigthly")
    assert "Did you mean 'nightly'?" in error.value.hint


def test_a_yanked_release_is_had_only_by_its_whole_name():
    repository = holding("1.8", "1.9", "1.9-2")
    with pytest.raises(InputError, match="several revisions"):
        withdraw(repository, "1.9")
    withdraw(repository, "1.9-2")
    assert [offered(repository, each) for each in (None, "1.9", "1.9-2")] == ["1.9-1", "1.9-1", "1.9-2"]
    withdraw(repository, "1.9-1")
    withdraw(repository, "1.8", "so does this")
    for wanted, reason in ((None, "so does this"), ("1.9", "it crashes")):
        with pytest.raises(NotFoundError, match=reason):
            offered(repository, wanted)
    assert default_releases(repository) == []


def test_a_yank_is_not_undone_by_a_repeated_publish_or_promotion():
    repository, reporter = holding("1.8", "1.9"), Recorder()
    assert withdraw(repository, "1.9").changed
    assert not withdraw(repository, "1.9").changed
    run_publish(built("1.9"), repository, reporter)
    assert "is yanked" in reporter.messages[0]
    with pytest.raises(InputError, match="is yanked: it crashes"):
        run_promote(repository, "1.9", "stable")
    assert find_release(repository, "whisper").engine.release == "1.8-1"


def test_a_release_that_has_lost_a_part_is_not_promoted():
    repository = holding(held=["1.8"])
    del repository.blobs[find_release(repository, "whisper-1.8-1").entries[0].digest]
    with pytest.raises(IntegrityError, match="has lost some of core"):
        run_promote(repository, "1.8", "stable")


def test_a_mirror_keeps_each_release_where_it_stands():
    source, copy = holding("1.8", "1.9", held=["2.0", "2.1"]), MemoryRegistry()
    run_promote(source, "2.0", "nightly")
    for wanted in (None, "nightly", "2.1"):
        run_mirror(source, copy, version=wanted)
    assert (offered(copy), offered(copy, "nightly")) == ("1.9-1", "2.0-1")
    withdraw(source, "1.9")
    run_mirror(source, copy)
    assert find_release(copy, "whisper").engine.release == "1.8-1"


class KilledError(Exception):
    pass


STEPS = {
    "hold": (lambda repository: run_publish(built("2.1"), repository, promote=False), "1.9-1"),
    "promote": (lambda repository: run_promote(repository, "2.0", "stable"), "2.0-1"),
    "yank": (lambda repository: withdraw(repository, "1.9"), "1.8-1"),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.many_files
def test_each_step_may_be_killed_before_any_write_and_repeated(step):
    act, after = STEPS[step]
    for writes in range(100):
        repository, left = holding("1.8", "1.9", held=["2.0"]), iter(range(writes))

        def kill(_tag, left=left):
            if next(left, None) is None:
                raise KilledError

        repository.before_write = kill
        try:
            act(repository)
        except KilledError:
            repository.before_write = lambda _tag: None
            run_publish(built("1.7"), repository)
            assert offered(repository) in ("1.9-1", after)
            act(repository)
            assert offered(repository) == find_release(repository, "whisper.newest").engine.release == after
        else:
            break
    assert 2 < writes < 99


def test_installs_obey_a_yank_whose_tags_never_moved():
    repository = holding("1.8", "1.9")
    before = dict(repository.tagged)
    withdraw(repository, "1.9")
    repository.tagged |= before
    assert offered(repository) == "1.8-1"


@pytest.mark.parametrize("reason", ["", " \n", "x" * 1001, "\x1b[2J"])
def test_a_reason_is_text_that_users_can_read(reason):
    with pytest.raises(InputError, match="printable text"):
        withdraw(holding("1.8"), "1.8", reason)


@pytest.mark.parametrize(
    ("text", "wanted"), [("Nightly", "nightly"), ("stable", None), ("latest", None), ("v1.8", "1.8"), ("v2", "2")]
)
def test_a_channel_is_told_from_a_version(text, wanted):
    assert engine_and_wanted(f"whisper.cpp@{text}", PROJECT) == ("whisper", wanted)


@settings(max_examples=50)
@given(
    st.from_regex(r"[a-z][a-z0-9_-]{0,39}", fullmatch=True),
    st.from_regex(r"[0-9][A-Za-z0-9._]{0,39}-[1-9][0-9]{0,8}", fullmatch=True),
    st.from_regex(r"[a-u][a-z0-9_-]{0,19}", fullmatch=True),
)
def test_any_names_are_read_back_from_their_tags(engine, release, channel):
    tags = [f"{engine}-{release}", hold_tag(engine, release), yank_tag(engine, release)]
    tags.append(promotion_tag(engine, release, channel))
    assert catalogs(tags) == {engine: Catalog(engine, [release], {release}, {release}, {release: {channel}})}
    assert max(map(len, tags)) <= 128
