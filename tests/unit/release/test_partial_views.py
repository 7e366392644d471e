"""Nothing is deleted or moved while a repository shows only some of itself, or while a rival is at work."""

import errno
import threading
from contextlib import suppress
from itertools import count

import pytest
from support.small_releases import (
    FAMILY,
    MemoryRegistry,
    Recorder,
    built,
    engine_of,
    packed,
    part_named,
    put_release,
    releases_in,
    run_mirror,
    run_promote,
    run_publish,
    run_yank,
)

from variantkit.errors import InputError, IntegrityError, NotFoundError, RegistryError
from variantkit.net.retries import TransientError
from variantkit.oci import layout as layouts
from variantkit.oci.layout import Layout
from variantkit.oci.spec import INDEX, Descriptor, Index
from variantkit.parts.layers import QUICKEST
from variantkit.parts.packer import Packer, add_to_release
from variantkit.release.prune import Retention, prune
from variantkit.repo import leases
from variantkit.repo.copying import needed_copies
from variantkit.repo.index import find_release
from variantkit.reporter import SILENT


class Patchy(MemoryRegistry):
    """Leaves `unlisted` tags off its list, and answers 404 for `unshown` tags and digests."""

    def __init__(self, original):
        super().__init__()
        self.blobs, self.tagged = dict(original.blobs), dict(original.tagged)
        self.unlisted = self.unshown = ()

    def tags(self):
        return [tag for tag in super().tags() if tag not in self.unlisted]

    def _read_manifest(self, name):
        if name in self.unshown:
            raise NotFoundError(f"There is no {name}.")
        return super()._read_manifest(name)


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    for module in ("oci.repository", "repo.leases"):
        monkeypatch.setattr(f"variantkit.{module}.sleep", lambda _: None)


@pytest.fixture(scope="module")
def history():
    """Stable offers 1.8, since 1.9 is yanked and 2.0 is held back."""
    repository = MemoryRegistry()
    for version in ("1.7", "1.8", "1.9", "2.0"):
        run_publish(built(version), repository, promote=version != "2.0")
    run_yank(repository, "1.9")
    return repository


@pytest.fixture
def repository(history):
    return Patchy(history)


def offered(repository):
    return find_release(repository, "whisper").engine.version


def pruned(repository, reporter=SILENT):
    return prune(repository, Retention(1), reporter, dry_run=False)


TELLING_TAGS = ["whisper-1.8-1", "whisper.yanked.1.9-1", "whisper.held.2.0-1"]


@pytest.mark.parametrize("tag", TELLING_TAGS)
@pytest.mark.parametrize("act", [pruned, lambda repository: run_publish(built("1.6"), repository)])
def test_a_list_that_lacks_a_tag_changes_nothing(repository, history, tag, act):
    repository.unlisted = [tag]
    with pytest.raises(RegistryError, match=f"incomplete: it lacks {tag}"):
        act(repository)
    assert repository.tagged == history.tagged


def test_prune_needs_to_see_every_tag(repository, history):
    for tag in history.tagged:
        repository.unshown = [tag]
        with pytest.raises(IntegrityError, match=f"lists {tag} but cannot serve it"):
            pruned(repository)
        assert repository.tagged == history.tagged


def test_prune_needs_to_see_an_index_below_someones_tag(repository):
    inner = Index(manifests=(Descriptor.of(repository.manifest("whisper-1.7-1"), INDEX),)).encode()
    repository.write_small_blob(inner, INDEX)
    repository.write_manifest(Index(manifests=(Descriptor.of(inner, INDEX),)).encode(), INDEX, "production")
    repository.unshown = [Descriptor.of(inner, INDEX).digest]
    with pytest.raises(IntegrityError, match="cannot serve it"):
        pruned(repository)


def test_a_channel_does_not_go_back_from_a_release_that_lost_its_tag(repository):
    del repository.tagged["whisper-1.8-1"]
    assert run_publish(built("1.6"), repository).moved == []
    assert offered(repository) == "1.8"


@pytest.mark.parametrize("act", [run_publish, run_mirror])
def test_a_version_that_is_listed_and_not_shown_is_not_free(repository, history, act):
    other = MemoryRegistry()
    put_release(other, "1.8")
    repository.unshown = ["whisper-1.8-1"]
    with pytest.raises(IntegrityError, match="may hold another build"):
        act(other, repository)
    assert repository.tagged == history.tagged


def test_a_mirror_does_not_offer_a_release_whose_hold_it_cannot_read(repository):
    copy, repository.unshown = MemoryRegistry(), ["whisper.held.2.0-1"]
    with pytest.raises(IntegrityError, match="cannot serve it"):
        run_mirror(repository, copy, version="2.0-1")
    assert copy.tags() == []


CHANGES = {
    "yank": lambda repository, reporter: run_yank(repository, "1.8", reporter=reporter),
    "promote": lambda repository, reporter: run_promote(repository, "2.0", reporter=reporter),
    "publish": lambda repository, reporter: run_publish(built("2.0"), repository, reporter),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_waits_for_a_running_prune(repository, history, monkeypatch, change):
    lease, reporter = leases.PruneLease(repository).__enter__(), Recorder()

    def end_prune(_seconds):
        assert {tag: each for tag, each in repository.tagged.items() if tag != lease.tag} == history.tagged
        lease.__exit__()

    monkeypatch.setattr(leases, "sleep", end_prune)
    CHANGES[change](repository, reporter)
    assert any("Waiting for a prune" in message for message in reporter.messages)
    assert offered(repository) == ("1.7" if change == "yank" else "2.0")


def test_a_prune_during_a_yank_leaves_the_release_to_go_back_to(repository):
    results = []

    def prune_before_the_notice(tag):
        if tag.startswith("whisper.yanked."):
            results.append(pruned(repository))

    repository.before_write = prune_before_the_notice
    run_yank(repository, "1.8")
    assert [(each.releases, each.in_flight) for each in results] == [([], ["whisper-1.8-1"])]
    assert offered(repository) == "1.7"


@pytest.mark.parametrize("act", [run_publish, run_mirror])
def test_of_two_builds_of_one_version_one_succeeds_and_stays(act):
    sources = [MemoryRegistry(), MemoryRegistry()]
    builds = {
        source: put_release(source, levels=[level]) for source, level in zip(sources, ("x64", "zen4"), strict=True)
    }
    for step in count():
        destination, writes, winners = MemoryRegistry(), count(), []

        def attempt(source, destination=destination, winners=winners):
            with suppress(InputError):
                act(source, destination)
                winners.append(builds[source].digest)

        destination.before_write = lambda _, step=step, writes=writes, go=attempt: (
            next(writes) == step and go(sources[1])
        )
        attempt(sources[0])
        assert winners == [destination.tagged["whisper-1.0-1"]] == [destination.tagged["whisper"]]
        if next(writes) <= step:
            break
    assert step > 6


def test_a_write_that_got_no_answer_keeps_another_build_out_for_a_while(monkeypatch):
    other, destination, now = MemoryRegistry(), MemoryRegistry(), leases.time.time()
    put_release(other)

    def time_out(tag):
        if tag == "whisper-1.0-1":
            raise TransientError("The connection stalled.")

    destination.before_write = time_out
    with pytest.raises(TransientError):
        run_publish(built("1.0"), destination)
    destination.before_write = lambda _tag: None
    with pytest.raises(InputError, match="Another build of whisper"):
        run_publish(other, destination)
    monkeypatch.setattr(leases.time, "time", lambda: now + 20 * 60)
    assert run_publish(other, destination).changed


def test_a_publish_whose_turn_is_nearly_over_takes_no_version(monkeypatch):
    destination, later = MemoryRegistry(), leases.time.time() + 14 * 60
    destination.before_write = lambda tag: "sbom-" in tag and monkeypatch.setattr(leases.time, "time", lambda: later)
    with pytest.raises(RegistryError, match="too slow"):
        run_publish(built("1.0"), destination)
    assert releases_in(destination) == []


def test_prune_waits_for_a_build_into_its_directory(tmp_path):
    core, is_waiting, reporter = packed(Layout(tmp_path), part_named("core")), threading.Event(), Recorder()
    packer = Packer(Layout(tmp_path), QUICKEST, SILENT)
    assert packer.existing(core.part) == core

    def prune_it():
        pruned(Layout(tmp_path, reporter))
        is_waiting.set()

    reporter.note = lambda _message: is_waiting.set()
    pruner = threading.Thread(target=prune_it, daemon=True)
    pruner.start()
    assert is_waiting.wait(60)
    release = add_to_release(packer.out, engine_of(), FAMILY, [core])
    del packer
    pruner.join(60)
    assert not pruner.is_alive()
    assert needed_copies(Layout(tmp_path), release.entries) == []


def files_in(layout):
    return {path for path in layout.root.rglob("*") if path.is_file() and path.suffix != ".lock"}


def fill_disk(monkeypatch, writes):
    """There is room for so many more versions of index.json."""
    write, left = layouts.write_atomically, iter(range(writes))

    def write_until_full(path, content):
        if path.name == "index.json" and next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(layouts, "write_atomically", write_until_full)


@pytest.mark.parametrize("writes", range(3))
def test_a_prune_on_a_full_disk_adds_nothing_and_can_be_repeated(tmp_path, monkeypatch, writes):
    layout = Layout(tmp_path / "layout")
    for version in ("1.8", "1.9"):
        run_publish(built(version), layout)
    files, tags = files_in(layout), set(layout.tags())
    with monkeypatch.context() as patch:
        fill_disk(patch, writes)
        with pytest.raises(OSError, match="No space"):
            pruned(layout)
    assert files_in(layout) <= files
    assert set(layout.tags()) <= tags
    pruned(layout)
    assert not run_publish(built("1.9"), layout).changed


def test_a_manifest_that_could_not_be_tagged_is_not_left_behind(tmp_path, monkeypatch):
    layout = Layout(tmp_path / "layout")
    put_release(layout)
    files = files_in(layout)
    fill_disk(monkeypatch, 0)
    with pytest.raises(OSError, match="No space"):
        layout.write_manifest(Index(manifests=()).encode(), INDEX, "new")
    assert files_in(layout) == files
