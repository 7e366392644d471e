"""Channels, promotions, unpromoted releases and yanks from the second release keep their meaning."""

import pytest
from promises.artifacts import YANK_REASON
from promises.homes import launch
from promises.releases import SECOND, only

pytestmark = only(SECOND)


@pytest.fixture
def shown(new, stored):
    """What the current code says of a release, with signatures required."""
    return lambda name, reference: new.json("show", name, "--from", reference, *stored.trusting)


@pytest.mark.parametrize(
    ("name", "revision", "channels", "yanked"),
    [
        ("qwentts", 1, {"stable"}, None),
        ("qwentts@2026.8", 1, {"stable"}, None),
        ("qwentts@2026.8-2", 2, {"stable"}, {"reason": YANK_REASON}),
        ("qwentts@nightly", 3, {"nightly"}, None),
        ("qwentts@2026.8-4", 4, set(), None),
    ],
)
def test_each_name_leads_to_the_same_release(shown, stored, name, revision, channels, yanked):
    report = shown(name, stored.ref("yanked"))
    assert (report["revision"], set(report["channels"]), report["yanked"]) == (revision, channels, yanked)


def test_an_install_stays_on_its_channel(old, new, stored, home, repository):
    reference = stored.put("channels", repository)
    old("install", "qwentts@nightly", "--from", reference, *stored.trusting)
    new("promote", "qwentts@2026.8-4", reference, "--channel", "nightly", *stored.signing)

    assert new.json("upgrade")[0]["revision"] == 4
    assert launch(home) == "CPU"


def test_an_install_of_a_yanked_release_is_told_why_and_goes_back(old, new, stored, home, repository):
    old("install", "qwentts", "--from", stored.put("channels", repository), *stored.trusting)
    stored.put("yanked", repository)

    assert YANK_REASON in " ".join(new("list").text.split())
    assert new.json("upgrade")[0]["revision"] == 1
    assert launch(home) == "CPU"


def test_a_home_that_left_a_yanked_release_refuses_it_when_the_yank_is_hidden(old, new, stored, repository):
    old("install", "qwentts", "--from", stored.put("channels", repository), *stored.trusting)
    stored.put("yanked", repository)
    old("upgrade")
    stored.put("channels", repository)

    new("upgrade", status=4)


def test_a_lock_file_still_gets_a_yanked_release(old, new, stored, repository, tmp_path):
    install = ["install", "qwentts", "--from", stored.put("channels", repository)]
    old(*install, "--write-lock", tmp_path / "engines.lock", env={"VARIANTKIT_HOME": tmp_path / "old-home"})
    stored.put("yanked", repository)

    assert new.json("install", "qwentts", "--locked", tmp_path / "engines.lock")["revision"] == 2


def test_publishing_again_undoes_no_yank_and_promotes_nothing(new, shown, stored, repository):
    reference = stored.put("yanked", repository)

    stored.publish(new, 1, reference, *stored.signing)
    stored.publish(new, 5, reference, "--no-promote", *stored.signing)

    assert [shown(name, reference)["revision"] for name in ("qwentts", "qwentts@nightly")] == [1, 3]


def test_a_new_yank_passes_over_the_release_that_was_yanked_before(new, shown, stored, repository):
    reference = stored.put("yanked", repository)
    new("promote", "qwentts@2026.8-4", reference, *stored.signing)
    assert shown("qwentts", reference)["revision"] == 4

    new("yank", "qwentts@2026.8-4", reference, "--reason", "slow", *stored.signing)

    assert shown("qwentts", reference)["revision"] == 1


def test_prune_deletes_the_yanked_release_and_nothing_that_the_others_need(new, shown, stored, home, repository):
    reference = stored.put("yanked", repository)

    new("prune", reference, "--yanked")

    new("show", "qwentts@2026.8-2", "--from", reference, status=1)
    assert [shown(name, reference)["revision"] for name in ("qwentts", "qwentts@2026.8-4")] == [1, 4]
    new("install", "qwentts@nightly", "--from", reference, *stored.trusting, env=stored.cards())
    assert launch(home, env=stored.cards()) == "CUDA0"


def test_a_mirror_carries_the_promotion_the_yank_and_the_sbom(new, shown, stored, repository):
    mirror = stored.put("signed-2", repository)

    new("mirror", stored.ref("yanked"), mirror, "--engine", "qwentts", "--engine", "qwentts@nightly")

    nightly = shown("qwentts@nightly", mirror)
    assert (nightly["revision"], nightly["sbom"]) == (3, "verified")
    assert shown("qwentts", mirror)["revision"] == 1


def test_prune_spares_the_parts_that_an_unfinished_publish_uploaded(old, new, stored, repository):
    old("publish", "qwentts", f"oci:{repository}", "--from", stored.ref("unsigned-1"), "--parts-only")
    uploaded = set(repository.glob("blobs/*/*"))
    assert uploaded

    new("prune", f"oci:{repository}")

    assert uploaded <= set(repository.glob("blobs/*/*"))
