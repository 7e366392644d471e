"""A release's SBOM in a repository: written once, restored, copied."""

import json

import pytest
from support.small_releases import MemoryRegistry, NamingSigner, later_entry, put_release, with_entries

from variantkit.model.base import digest_of
from variantkit.model.release.tags import sbom_tag
from variantkit.oci.layout import Layout
from variantkit.oci.referrers import read_referrers, referrers_tag, update_referrers
from variantkit.oci.spec import EMPTY, INDEX, Descriptor
from variantkit.release.sbom.provenance import ci_run_in
from variantkit.release.sbom.storage import SBOM, attach_sbom, copy_sbom, lacks_sbom
from variantkit.repo.index import Release
from variantkit.repo.signatures import Attachment, find_attachment, read_signatures, write_attachment, write_signatures

SIGNER = NamingSigner()


class KilledError(Exception):
    pass


@pytest.fixture
def in_run(monkeypatch):
    def enter(run_id):
        run = {"SERVER_URL": "https://ci.example", "REPOSITORY": "o/r", "RUN_ATTEMPT": "1", "SHA": "c" * 40}
        for name, value in (run | {"RUN_ID": run_id}).items():
            monkeypatch.setenv(f"GITHUB_{name}", value)

    enter("1")
    return enter


@pytest.fixture
def registry(in_run):  # noqa: ARG001
    return MemoryRegistry()


def stored(repository, release):
    return find_attachment(repository, sbom_tag(release.digest), SBOM)


def run_id(repository, release):
    return ci_run_in(stored(repository, release).content).run_id


def listed(repository, release):
    return [each.digest for each in read_referrers(repository, release.digest)]


def attach(repository, release, signer=SIGNER):
    attach_sbom(repository, repository, release, signer)


def test_the_first_sbom_stands_and_a_repeat_writes_nothing(registry, in_run):
    release = put_release(registry)
    assert lacks_sbom(registry, release, None)
    attach(registry, release)
    sbom = stored(registry, release)
    assert sbom.subject.digest == release.digest
    assert listed(registry, release) == [digest_of(sbom.manifest)]

    in_run("2")
    registry.before_write = pytest.fail
    for signer in (SIGNER, None):
        assert not lacks_sbom(registry, release, signer)
        attach(registry, release, signer)
    assert run_id(registry, release) == "1"


def test_a_later_signature_keeps_the_run_and_the_earlier_signatures(registry, in_run):
    release = put_release(registry)
    attach(registry, release, None)
    first = stored(registry, release)
    in_run("2")
    for signer in (SIGNER, NamingSigner("next")):
        assert lacks_sbom(registry, release, signer)
        attach(registry, release, signer)
    sbom = stored(registry, release)
    assert (sbom.content, len(sbom.bundles)) == (first.content, 2)
    assert listed(registry, release) == [digest_of(sbom.manifest)]


def test_what_someone_else_put_under_the_tag_is_not_signed(registry):
    release = put_release(registry)
    attach(registry, release, None)
    true = stored(registry, release)
    altered = json.dumps(json.loads(true.content) | {"components": []}).encode()
    write_attachment(registry, Attachment(SBOM, altered, (), true.subject), sbom_tag(release.digest))
    attach(registry, release)
    assert stored(registry, release).content == true.content


@pytest.mark.parametrize(
    ("lost", "run"),
    [("tag", "1"), ("list", "1"), ("signature", "1"), ("config", "1"), ("manifest", "2"), ("text", "2")],
)
def test_a_lost_piece_is_restored(registry, in_run, lost, run):
    release = put_release(registry)
    attach(registry, release)
    sbom = stored(registry, release)
    tags = {"tag": sbom_tag(release.digest), "list": referrers_tag(release.digest)}
    blobs = {"signature": sbom.bundles[0], "config": b"{}", "manifest": sbom.manifest, "text": sbom.content}
    if lost in tags:
        del registry.tagged[tags[lost]]
    else:
        del registry.blobs[digest_of(blobs[lost])]

    in_run("2")
    assert lacks_sbom(registry, release, SIGNER)
    attach(registry, release)
    assert not lacks_sbom(registry, release, SIGNER)
    assert run_id(registry, release) == run
    assert listed(registry, release) == [digest_of(stored(registry, release).manifest)]


@pytest.mark.parametrize("was_unsigned", [False, True])
def test_a_kill_before_any_write_is_made_good_by_a_repeat(in_run, was_unsigned):
    for survived in range(2):
        registry, writes = MemoryRegistry(), []
        release = put_release(registry)
        in_run("1")
        if was_unsigned:
            attach(registry, release, None)

        def kill(tag, writes=writes, survived=survived):
            if len(writes) == survived:
                raise KilledError
            writes.append(tag)

        registry.before_write = kill
        with pytest.raises(KilledError):
            attach(registry, release)

        registry.before_write = lambda _tag: None
        in_run("2")
        assert lacks_sbom(registry, release, SIGNER)
        attach(registry, release)
        assert listed(registry, release) == [digest_of(stored(registry, release).manifest)]
        assert run_id(registry, release) == ("1" if was_unsigned or survived else "2")


def test_signatures_and_other_tools_sboms_stay_listed(registry):
    release = put_release(registry)
    write_signatures(registry, release.content, [b"signature"])
    theirs = Attachment(SBOM, b'{"bomFormat": "CycloneDX"}', (), Descriptor.of(release.content, INDEX))
    update_referrers(
        registry, release.digest, [write_attachment(registry, theirs, "theirs")], is_dropped=lambda _: False
    )
    before = listed(registry, release)
    attach(registry, release)
    assert listed(registry, release) == [*before, digest_of(stored(registry, release).manifest)]
    assert read_signatures(registry, release.digest) == [b"signature"]


def test_a_lost_sbom_does_not_hide_the_signature(registry):
    release = put_release(registry)
    attach(registry, release)
    write_signatures(registry, release.content, [b"signature"])
    del registry.blobs[digest_of(stored(registry, release).manifest)]
    assert read_signatures(registry, release.digest) == [b"signature"]


def test_a_signature_listed_under_its_configs_type_is_found(registry):
    release = put_release(registry)
    write_signatures(registry, release.content, [b"signature"])
    (entry,) = read_referrers(registry, release.digest)
    update_referrers(registry, release.digest, [], is_dropped=lambda _: True)
    retyped = entry.model_copy(update={"artifact_type": EMPTY})
    update_referrers(registry, release.digest, [retyped], is_dropped=lambda _: False)
    assert read_signatures(registry, release.digest) == [b"signature"]


def test_publishing_onwards_keeps_the_run_that_published_first(registry, in_run):
    release, onward = put_release(registry), MemoryRegistry()
    attach(registry, release)
    put_release(onward)
    in_run("2")
    attach_sbom(registry, onward, release, SIGNER)
    assert stored(onward, release) == stored(registry, release)


def test_a_copy_needs_no_subject_and_gains_later_signatures(registry, tmp_path):
    release, copy = put_release(registry), Layout(tmp_path / "copy")
    copy_sbom(registry, copy, release)
    assert copy.tags() == []
    for signer in (None, SIGNER):
        attach(registry, release, signer)
        copy_sbom(registry, copy, release)
        assert stored(copy, release) == stored(registry, release)
        assert not lacks_sbom(copy, release, signer)


@pytest.mark.parametrize(("signer", "run"), [(SIGNER, "1"), (None, "2")])
def test_a_copy_replaces_only_an_unsigned_sbom(registry, in_run, signer, run):
    release, other = put_release(registry), MemoryRegistry()
    attach(registry, release, signer)
    in_run("2")
    attach(other, put_release(other))
    copy_sbom(other, registry, release)
    assert run_id(registry, release) == run


def test_skipped_entries_are_listed(registry):
    later = later_entry(registry, "model", kind="weights")
    release = Release.decode(with_entries(registry, put_release(registry), later))
    attach(registry, release)
    components = json.loads(stored(registry, release).content)["components"]
    assert {each["bom-ref"] for each in components} == release.manifest_digests
