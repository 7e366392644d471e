"""One list of writes decides what a publish does, what its dry run prints, and whether there is nothing to do."""

import pytest
from support.small_releases import MemoryRegistry, NamingSigner, Recorder, built, run_promote, run_publish, run_yank

from variantkit.errors import NotFoundError
from variantkit.release.prune import Retention, prune
from variantkit.repo.index import find_release
from variantkit.reporter import SILENT


def holding(*versions, **options):
    repository = MemoryRegistry()
    for version in versions:
        run_publish(built(version), repository, **options)
    return repository


def is_lease(tag):
    return tag.startswith(("claim-", "changing-"))


@pytest.mark.parametrize(
    ("before", "options", "new_tags"),
    [
        ([], {}, ["whisper-1.9-1", "whisper", "whisper.newest"]),
        (["1.8"], {}, ["whisper-1.9-1", "whisper", "whisper.newest"]),
        (["2.0"], {}, ["whisper-1.9-1"]),
        (["1.8"], {"promote": False}, ["whisper.held.1.9-1", "whisper-1.9-1"]),
    ],
)
def test_a_dry_run_lists_the_writes_that_a_real_run_makes_in_order(before, options, new_tags):
    destination, reporter, written = holding(*before), Recorder(), []
    destination.before_write = pytest.fail
    preview = run_publish(built("1.9"), destination, reporter, dry_run=True, **options)
    assert reporter.messages[-len(preview.writes) :] == [f"Would {write}" for write in preview.writes]
    assert "copy core (linux/x86_64)" in preview.writes

    destination.before_write = written.append
    assert run_publish(built("1.9"), destination, **options).writes == preview.writes

    planned = [write.split()[-1] for write in preview.writes if not write.startswith("copy ")]
    assert planned[2:] == new_tags
    assert planned == [tag for tag in written if not is_lease(tag) and not tag.startswith(("part-", "sha256-"))]


@pytest.mark.parametrize("options", [{}, {"signer": NamingSigner()}, {"promote": False}, {"parts_only": True}])
def test_nothing_to_do_means_that_nothing_is_written(options):
    destination = holding("1.9", **options)
    destination.before_write = pytest.fail
    repeated = run_publish(built("1.9"), destination, **options)
    assert (repeated.writes, repeated.changed) == ([], False)


def test_a_signature_that_has_lost_its_tag_is_something_to_do():
    destination = holding("1.9", signer=NamingSigner())
    (tag,) = (tag for tag in destination.tags() if tag.startswith("signature-"))
    del destination.tagged[tag]
    repaired = run_publish(built("1.9"), destination, signer=NamingSigner())
    assert repaired.writes == ["repair the signatures of whisper-1.9-1"]
    assert tag in destination.tags()


def test_a_new_fallback_for_a_yank_is_in_the_plan():
    destination = holding("1.9", signer=NamingSigner())
    run_yank(destination, "1.9", signer=NamingSigner())
    preview = run_publish(built("1.8"), destination, signer=NamingSigner(), dry_run=True)
    assert "name the release as the fallback in whisper.yanked.1.9-1" in preview.writes


def test_what_is_pruned_after_planning_is_written_again():
    destination = holding("1.9", signer=NamingSigner(), promote=False)
    whole = dict(destination.tagged)
    del destination.tagged["whisper-1.9-1"]

    def prune_first(_tag):
        """Keeps the parts, and takes the signature, the SBOM and the hold, which the first plan had counted on."""
        destination.before_write = lambda _tag: None
        destination.tagged |= {f"kept-{tag}": digest for tag, digest in whole.items() if tag.startswith("part-")}
        assert "whisper.held.1.9-1" in prune(destination, Retention(), SILENT, dry_run=False).tags

    destination.before_write = prune_first
    run_publish(built("1.9"), destination, signer=NamingSigner(), promote=False)
    assert {tag: digest for tag, digest in destination.tagged.items() if not tag.startswith("kept-")} == whole


def test_a_lost_index_is_restored_although_another_is_still_lost():
    destination = holding("1.8")
    run_publish(built("1.9"), destination, promote=False)
    run_promote(destination, "1.9", "nightly")
    for tag in ("whisper-1.8-1", "whisper-1.9-1"):
        del destination.blobs[destination.tagged[tag]]
    with pytest.raises(NotFoundError):
        run_publish(built("1.8"), destination)
    run_publish(built("1.9"), destination, promote=False)
    assert [find_release(destination, tag).engine.version for tag in ("whisper", "whisper.nightly")] == ["1.8", "1.9"]
