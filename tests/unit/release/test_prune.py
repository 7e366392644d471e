"""What prune deletes, and what it must leave."""

import time

import pytest
from support.small_releases import (
    MemoryRegistry,
    Recorder,
    built,
    later_entry,
    packed,
    part_named,
    put_release,
    releases_in,
    run_mirror,
    run_publish,
    run_yank,
    with_entries,
)

from variantkit.errors import IntegrityError, RegistryError
from variantkit.model.base import key_of
from variantkit.oci.graph import Inventory
from variantkit.oci.layout import Layout
from variantkit.oci.spec import EMPTY, MANIFEST, Manifest
from variantkit.release.prune import Retention, prune
from variantkit.repo import leases
from variantkit.repo.artifacts import find_part, read_part
from variantkit.repo.catalog import Catalog
from variantkit.repo.copying import needed_copies
from variantkit.repo.index import find_release
from variantkit.reporter import SILENT

DAY = 24 * 60 * 60


@pytest.fixture(params=["registry", pytest.param("directory", marks=pytest.mark.many_files)])
def repository(request, tmp_path):
    repository = MemoryRegistry() if request.param == "registry" else Layout(tmp_path / "layout")
    for version in ("1.7", "1.8", "1.9"):
        run_publish(built(version), repository)
    return repository


def pruned(repository, keep=1, *, dry_run=False, **more):
    return prune(repository, Retention(keep, **more), SILENT, dry_run=dry_run)


def assert_whole(repository):
    for release in releases_in(repository):
        assert needed_copies(repository, find_release(repository, f"whisper-{release}").entries) == []


@pytest.fixture
def clock(monkeypatch):
    """Seconds to add to the time; waiting adds to them."""
    ahead, now = [0], time.time
    monkeypatch.setattr(leases.time, "time", lambda: now() + sum(ahead))
    monkeypatch.setattr(leases, "sleep", lambda seconds: ahead.append(10 * seconds))
    return ahead


@pytest.mark.parametrize(
    ("retention", "dropped"),
    [
        (Retention(), []),
        (Retention(drops_yanked=True), ["1.5-1", "4.5-1"]),
        (Retention(1), ["1-1", "1.5-1", "2rc1-1", "2-1", "3-1"]),
        (Retention(2), ["1-1", "1.5-1", "2rc1-1"]),
        (Retention(3), []),
    ],
)
def test_each_channel_keeps_its_newest(retention, dropped):
    releases = ["1-1", "1.5-1", "2rc1-1", "2-1", "3-1", "3.5-1", "4-1", "4.5-1", "5-1"]
    nightly = {"3-1": {"nightly"}, "3.5-1": {"nightly"}}
    catalog = Catalog("whisper", releases, held={*nightly, "5-1"}, yanked={"1.5-1", "4.5-1"}, promoted=nightly)
    assert retention.dropped(catalog) == dropped


def test_what_is_left_is_what_a_publish_of_the_kept_release_writes(repository):
    before, fresh = repository.tags(), MemoryRegistry()
    preview = pruned(repository, dry_run=True)
    assert repository.tags() == before
    assert pruned(repository, keep=None).tags == []

    assert pruned(repository) == preview

    assert (preview.releases, preview.parts) == (["whisper-1.7-1", "whisper-1.8-1"], ["core (linux/x86_64)"] * 2)
    run_publish(built("1.9"), fresh)
    assert sorted(repository.tags()) == fresh.tags()
    assert not run_publish(built("1.9"), repository).changed
    assert pruned(repository).tags == []


def test_a_directory_gets_its_space_back(tmp_path):
    layout = Layout(tmp_path / "layout")
    for version in ("1.8", "1.9"):
        run_publish(built(version), layout)
    inventory = Inventory.read(layout, layout.tags())
    sizes = inventory.blobs_of(inventory.nodes)
    freed = pruned(layout).bytes
    left = {f"sha256:{path.name}" for path in layout.root.glob("blobs/sha256/*")}
    assert freed == sum(size for blob, size in sizes.items() if blob not in left) > 0


def test_other_tools_images_stay_with_all_that_they_use(repository):
    old = find_release(repository, "whisper-1.7-1")
    layer = read_part(repository, find_release(repository, "whisper-1.8-1").artifacts[0])[0].layers[0]
    image = Manifest(config=repository.write_small_blob(b"{}", EMPTY), layers=(layer,)).encode()
    for tag in ("ubuntu-22.04-1", "ubuntu-24.04-1", f"part-{'0' * 32}"):
        repository.write_manifest(image + tag.encode().translate(b" " * 256), MANIFEST, tag)
    repository.write_manifest(old.content, MANIFEST, "production")

    assert pruned(repository).releases == ["whisper-1.8-1"]

    assert {"ubuntu-22.04-1", f"part-{'0' * 32}", "production"} <= set(repository.tags())
    assert repository.has_blob(layer)
    assert_whole(repository)


def test_a_yanked_release_stays_for_lock_files_and_its_notice_for_good(repository):
    run_yank(repository, "1.9", "it crashes")
    assert pruned(repository).releases == ["whisper-1.7-1"]
    assert pruned(repository, drops_yanked=True).releases == ["whisper-1.9-1"]
    assert Catalog.read(repository, "whisper").yanked == {"1.9-1"}


def test_a_partial_mirror_and_a_later_releases_entries_stay_whole(repository):
    source = MemoryRegistry()
    with_entries(source, put_release(source, "2.0"), later_entry(source, "npu", kind="npu"))
    run_mirror(source, repository, "core", "x64", "npu")
    pruned(repository)
    after = repository.tags()
    run_mirror(source, repository, "core", "x64", "npu")
    assert repository.tags() == after
    assert releases_in(repository) == ["2.0-1"]


def test_a_matrix_jobs_parts_stay_for_a_week(repository, clock):
    packed(repository, part_named("sse42"))
    run_publish(built("2.0"), repository, parts_only=True)
    clock.append(6 * DAY)
    first = pruned(repository, keep=None)
    assert (first.parts, first.in_flight) == (["sse42 (linux/x86_64)"], ["whisper-2.0-1"])
    clock.append(2 * DAY)
    assert pruned(repository, keep=None).parts == ["core (linux/x86_64)"]
    assert not [tag for tag in repository.tags() if tag.startswith("claim-")]


def test_an_old_part_that_a_plan_counts_on_stays(repository):
    reused = key_of("whisper", "1.7")
    leases.claim_parts(repository, find_release(built("2.0"), "whisper").engine, [reused], SILENT)
    assert pruned(repository).releases == ["whisper-1.7-1", "whisper-1.8-1"]
    assert find_part(repository, reused)


@pytest.mark.parametrize("how", ["publish", "held", "mirror", "partial mirror"])
def test_a_prune_before_each_write_of_a_publish_harms_nothing(how):
    source = MemoryRegistry()
    put_release(source, "2.0")
    act = {
        "publish": lambda destination: run_publish(source, destination),
        "held": lambda destination: run_publish(source, destination, promote=False),
        "mirror": lambda destination: run_mirror(source, destination),
        "partial mirror": lambda destination: run_mirror(source, destination, "core", "x64"),
    }[how]
    quiet, busy = MemoryRegistry(), MemoryRegistry()
    deleted = []

    def prune_now(_tag):
        busy.before_write = lambda _tag: None
        deleted.extend(pruned(busy).tags)
        busy.before_write = prune_now

    busy.before_write = prune_now
    for destination in (quiet, busy):
        act(destination)
    assert busy.tagged == quiet.tagged
    assert all(tag.startswith("claim-") for tag in deleted)


def test_a_publish_that_begins_while_prune_reads_is_seen():
    repository = MemoryRegistry()
    core = packed(repository, part_named("core"))

    def claim_first(_tag):
        repository.before_write = lambda _tag: None
        leases.claim_parts(repository, find_release(built("2.0"), "whisper").engine, [core.part.key], SILENT)

    repository.before_write = claim_first
    assert pruned(repository).in_flight == ["whisper-2.0-1"]
    assert find_part(repository, core.part.key)


class KilledError(BaseException):
    pass


@pytest.mark.parametrize("deletions", range(1, 4))
@pytest.mark.many_files
def test_a_killed_prune_leaves_whole_releases_and_holds_up_a_publish_briefly(repository, clock, deletions):
    delete, left, reporter = repository.delete_manifests, iter(range(deletions)), Recorder()
    if repository.is_local:
        next(left)  # it takes no lease, and so does not begin by trying a deletion

    def delete_until_killed(digests):
        if next(left, None) is None:
            raise KilledError
        delete(digests)

    repository.delete_manifests = delete_until_killed
    with pytest.raises(KilledError):
        pruned(repository)
    repository.delete_manifests = delete
    assert_whole(repository)

    run_publish(built("2.0"), repository, reporter)
    assert any("Waiting for a prune" in message for message in reporter.messages) != repository.is_local
    assert sum(clock) <= 70
    pruned(repository)
    fresh = MemoryRegistry()
    run_publish(built("2.0"), fresh)
    assert sorted(repository.tags()) == fresh.tags()


@pytest.mark.parametrize("repository", ["registry"], indirect=True)
def test_a_prune_that_outlasts_its_lease_stops(repository, clock):
    delete = repository.delete_manifests
    repository.delete_manifests = lambda digests: (delete(digests), clock.append(100))
    with pytest.raises(RegistryError, match="too slow"):
        pruned(repository)
    assert_whole(repository)


def test_nothing_is_deleted_while_a_release_cannot_be_read():
    repository = MemoryRegistry()
    run_publish(built("1.8"), repository)
    del repository.blobs[repository.tagged["whisper"]]
    with pytest.raises(IntegrityError, match="cannot serve it"):
        pruned(repository)
