"""A registry's list of tags is read whole or not at all, and tells rival publishers of each other."""

import threading
from contextlib import suppress

import pytest
from support.registry import Fault
from support.small_releases import MemoryRegistry, built, put_release, run_publish

from variantkit.errors import InputError, RegistryError
from variantkit.model.install.settings import Settings
from variantkit.net.parallel import in_parallel
from variantkit.oci.connect import open_destination
from variantkit.oci.spec import INDEX, Index
from variantkit.release.prune import Retention, prune
from variantkit.reporter import SILENT

pytestmark = pytest.mark.long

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


def test_of_two_builds_that_reach_a_version_together_one_at_most_takes_it(repository):
    sources, barrier = [MemoryRegistry(), MemoryRegistry()], threading.Barrier(2, timeout=120)
    builds = [put_release(source, levels=[level]) for source, level in zip(sources, ("x64", "zen4"), strict=True)]

    def attempt(source):
        registry = opened(repository)
        has_waited, write = threading.Event(), registry.write_manifest

        def write_together(content, media_type, tag):
            if not tag.startswith(("claim-", "part-")) and not has_waited.is_set():
                has_waited.set()
                barrier.wait()
            write(content, media_type, tag)

        registry.write_manifest = write_together
        with suppress(InputError):
            return run_publish(source, registry).digest

    winners = list(filter(None, in_parallel(attempt, sources)))
    assert winners == list(filter(None, [opened(repository).tagged_digest(builds[0].engine.tag)]))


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
