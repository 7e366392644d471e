"""A registry's list of tags is read whole or not at all, behind a proxy that spoils its pages."""

import pytest
from support.registry import Fault
from support.small_releases import built, run_publish

from variantkit.errors import RegistryError
from variantkit.events import SILENT
from variantkit.model.settings import Settings
from variantkit.oci.reference import open_destination
from variantkit.oci.spec import INDEX, Index
from variantkit.release.prune import prune
from variantkit.release.retention import Retention

LIST = "GET .*/tags/list"
TAGS = list("abcdefg")
FIRST, SECOND, LAST = 1, 2, 3
"""How many requests come before each page. One only draws the challenge to log in."""


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("variantkit.net.retries.sleep", lambda _: None)


def opened(reference):
    return open_destination(reference, Settings())


@pytest.fixture
def tagged(repository):
    for tag in TAGS:
        opened(repository).write_manifest(Index(manifests=()).encode(), INDEX, tag)


@pytest.mark.usefixtures("tagged")
def test_one_bad_page_is_read_again(quay):
    registry = opened(quay.ref)
    for action in (404, "cut", "shorten", "empty", "unlink"):
        for page in (FIRST, SECOND, LAST):
            quay.faults = [Fault(LIST, action, after=page)]
            assert opened(quay.ref).tags() == TAGS, (action, page)
            assert not quay.faults[0].times
    registry.tags()
    quay.faults = [Fault(LIST, "thin")]
    assert registry.tags() == TAGS


@pytest.mark.usefixtures("tagged")
def test_a_page_that_stays_bad_is_an_error(quay):
    for action in (404, "shorten", "empty"):
        quay.faults = [Fault(LIST, action, 100, after=SECOND)]
        with pytest.raises(RegistryError, match=r"a page is missing|cut, garbled or empty"):
            opened(quay.ref).tags()


@pytest.mark.usefixtures("tagged")
def test_a_listed_manifest_is_neither_lost_nor_empty_after_one_bad_answer(quay):
    registry = opened(quay.ref)
    registry.tags()
    for action in (404, "shorten"):
        quay.faults = [Fault("GET .*/manifests/a", action)]
        assert registry.find_manifest("a") == Index(manifests=()).encode()


def test_a_list_of_referrers_that_is_cut_is_not_taken_for_an_empty_one(quay):
    quay.faults = [Fault("GET .*/referrers/", 200, 100)]
    with pytest.raises(RegistryError, match="cut or garbled"):
        opened(quay.ref).referrers(f"sha256:{'0' * 64}")


def test_a_missing_page_stops_prune_and_publish(quay, repository):
    registry = opened(repository)
    run_publish(built("1.9"), registry)
    before = {tag: registry.tagged_digest(tag) for tag in registry.tags()}
    for act in (
        lambda: prune(opened(quay.ref), Retention(), SILENT, dry_run=False),
        lambda: run_publish(built("1.8"), opened(quay.ref)),
    ):
        quay.faults = [Fault(LIST, 404, 100, after=SECOND)]
        with pytest.raises(RegistryError, match="a page is missing"):
            act()
    assert {tag: registry.tagged_digest(tag) for tag in registry.tags()} == before
