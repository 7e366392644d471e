"""Nothing is offered that its users would refuse, and nothing is signed unchecked. cosign signs and judges."""

import pytest
from support.small_releases import (
    PROJECT,
    MemoryRegistry,
    built,
    default_release,
    packed,
    part_named,
    run_mirror,
    run_promote,
    run_publish,
    run_yank,
)

from variantkit.errors import InputError, IntegrityError
from variantkit.model.install.settings import Trust
from variantkit.oci.cosign import Signer
from variantkit.oci.layout import Layout
from variantkit.oci.referrers import referrers_tag
from variantkit.oci.spec import INDEX
from variantkit.parts import layers
from variantkit.release.ci.matrix_table import release_parts
from variantkit.release.promote_yank import StatusOptions, promote, yank
from variantkit.release.publish import PublishOptions, publish
from variantkit.repo.artifacts import read_part
from variantkit.repo.index import Release, find_release
from variantkit.repo.signature_policy import SignaturePolicy
from variantkit.reporter import SILENT

pytestmark = pytest.mark.long

KEYLESS = Signer(None)


@pytest.fixture(scope="module")
def right(keys):
    return Signer(str(keys / "right.key"))


@pytest.fixture(scope="module")
def wrong(keys):
    return Signer(str(keys / "wrong.key"))


@pytest.fixture
def trust(keys):
    return Trust(public_key=(keys / "right.pub").read_text())


@pytest.fixture
def configure(keys, tmp_path, monkeypatch):
    def name_key(repository, key="right"):
        (tmp_path / "config.toml").write_text(
            f'[registries."{repository.reference}"]\npublic_key = "{keys}/{key}.pub"\n'
        )
        monkeypatch.setenv("VARIANTKIT_CONFIG", str(tmp_path / "config.toml"))

    return name_key


@pytest.fixture(scope="module")
def original(right):
    repository = MemoryRegistry()
    run_publish(built("1.8"), repository, signer=right)
    return repository


@pytest.fixture
def signed(original, tmp_path):
    """Its stable channel offers 1.8, signed by the right key."""
    layout = Layout(tmp_path / "signed")
    run_mirror(original, layout)
    return layout


def assert_refused(repository, act, message, kind=InputError):
    before = {tag: repository.tagged_digest(tag) for tag in repository.tags()}
    with pytest.raises(kind, match=message):
        act()
    assert {tag: repository.tagged_digest(tag) for tag in repository.tags()} == before


@pytest.mark.parametrize("options", [{}, {"promote": False}, {"dry_run": True}])
@pytest.mark.parametrize("is_configured", [False, True])
def test_a_wrong_or_missing_key_publishes_nothing(signed, wrong, configure, is_configured, options):
    if is_configured:
        configure(signed)
    for signer in (None, wrong, KEYLESS):
        assert_refused(
            signed,
            lambda signer=signer: run_publish(built("1.9"), signed, signer=signer, **options),
            "Installs would refuse" if is_configured else "whisper-1.8-1 (is signed|was not signed by this key)",
        )


def test_a_new_engine_is_signed_like_the_others(signed):
    order = PublishOptions("llama", "portable", allow_partial=True)
    assert_refused(signed, lambda: publish(order, PROJECT, built("1", name="llama"), signed, SILENT), "is signed")


def test_a_key_that_only_added_its_signature_does_not_become_the_users(signed, wrong):
    assert run_publish(built("1.8"), signed, signer=wrong).moved == []
    assert_refused(signed, lambda: run_publish(built("1.9"), signed, signer=wrong), "not signed by this key")
    assert_refused(signed, lambda: run_yank(signed, "1.8", signer=wrong), "not signed by this key")


def test_a_lost_signature_is_not_taken_for_none(signed):
    listing = signed.tagged_digest(referrers_tag(signed.tagged_digest("whisper")))
    signed.delete_blobs([listing])
    assert_refused(signed, lambda: run_publish(built("1.9"), signed), "cannot serve the signature of", IntegrityError)
    assert_refused(signed, lambda: run_yank(signed, "1.8"), "must be signed too")
    copy = MemoryRegistry()
    assert_refused(copy, lambda: run_mirror(signed, copy), "cannot serve the signatures", IntegrityError)


@pytest.mark.parametrize("by_config", [False, True])
def test_keys_can_be_changed(signed, wrong, configure, keys, by_config):
    if by_config:
        configure(signed, "wrong")
    run_publish(built("1.9"), signed, signer=wrong, allows_new_signer=not by_config)
    run_publish(built("2.0"), signed, signer=wrong)
    assert default_release(signed, Trust(public_key=(keys / "wrong.pub").read_text())).engine.version == "2.0"


def test_a_release_with_another_signer_is_not_promoted(signed, right, wrong, trust):
    run_publish(built("1.9"), signed, signer=wrong, promote=False, allows_new_signer=True)
    attempts = [
        (Trust(), wrong, "stable"),
        (Trust(), wrong, "nightly"),
        (trust, right, "stable"),
        (trust, KEYLESS, "stable"),
    ]
    for required, signer, channel in attempts:
        with pytest.raises(InputError, match="would refuse"):
            promote(SignaturePolicy(signed, required), StatusOptions("whisper", "1.9", signer), channel)
    assert not [tag for tag in signed.tags() if ".in." in tag]

    run_publish(built("1.9"), signed, signer=right, promote=False)
    run_promote(signed, "1.9", signer=right)
    assert default_release(signed, trust).engine.version == "1.9"


def test_a_yank_does_not_send_users_to_a_release_that_they_refuse(signed, right, trust):
    run_publish(built("1.7"), signed, allows_new_signer=True)
    for policy in (SignaturePolicy(signed, Trust()), SignaturePolicy(signed, trust)):
        assert_refused(
            signed,
            lambda policy=policy: yank(policy, StatusOptions("whisper", "1.8", right), "it hangs"),
            "back to .*1.7",
        )
    run_publish(built("1.7"), signed, signer=right)
    run_yank(signed, "1.8", signer=right)
    assert default_release(signed, trust, seen="1.8-1").engine.version == "1.7"


def test_users_follow_a_channel_from_its_only_release_to_an_older_one(signed, right, trust):
    run_yank(signed, "1.8", signer=right)
    run_publish(built("1.7"), signed, signer=right)
    assert default_release(signed, trust, seen="1.8-1").engine.version == "1.7"


def test_a_mirror_offers_no_release_or_yank_that_its_users_refuse(signed, wrong):
    for signer in (None, wrong):
        source = MemoryRegistry()
        run_publish(built("1.9"), source, signer=signer)
        assert_refused(signed, lambda source=source: run_mirror(source, signed), "whisper-1.8-1 (is|was not) signed")
    run_publish(built("1.8"), source, signer=wrong)
    run_yank(source, "1.8", signer=wrong)
    assert_refused(signed, lambda: run_mirror(source, signed), "refuse the yank")


@pytest.mark.parametrize("options", [{}, {"version": "1.8"}, {"parts_only": True}])
def test_a_source_must_have_its_configured_signature(signed, configure, options):
    destination = MemoryRegistry()
    configure(signed, "wrong")
    assert_refused(destination, lambda: run_publish(signed, destination, **options), "trusted key", IntegrityError)
    configure(signed)
    assert run_publish(signed, destination, **options).changed


def test_a_part_with_other_files_than_it_lists_is_not_signed(right, monkeypatch):
    record = layers._record  # noqa: SLF001
    wrong_digest = {"digest": f"sha256:{'0' * 64}"}
    monkeypatch.setattr(layers, "_record", lambda *where: record(*where).model_copy(update=wrong_digest))
    destination = MemoryRegistry()
    assert_refused(
        destination, lambda: run_publish(built("1.8"), destination, signer=right), "does not hold the", IntegrityError
    )


def test_an_index_that_misdescribes_a_part_is_not_signed(right):
    source, destination = built("1.8"), MemoryRegistry()
    release = find_release(source, "whisper")
    core, level = release.artifacts
    swapped = [type(core)(core.part, level.manifest), type(core)(level.part, core.manifest)]
    source.write_manifest(Release.assemble(release.engine, swapped).content, INDEX, "whisper")
    assert_refused(destination, lambda: run_publish(source, destination, signer=right), "not what", IntegrityError)


def test_the_sources_bytes_are_signed_and_not_what_lies_under_their_tags(right, trust):
    source, destination = built("1.8"), MemoryRegistry()
    packed(destination, part_named("x64"), "other bytes")
    run_publish(source, destination, signer=right)
    assert default_release(destination, trust).digest == find_release(source, "whisper").digest
    assert not run_publish(source, destination, signer=right).changed


@pytest.fixture
def uploaded(tmp_path):
    """A repository with a core and a level under the keys that the recipe plans."""
    layout = Layout(tmp_path / "uploaded")
    planned = [each.part for each in release_parts(PROJECT, "whisper", "portable")]
    parts = [part for part in planned if part.platform == "linux/x86_64" and part.name in ("core", "x64")]
    return layout, [packed(layout, part) for part in parts]


def test_an_assembled_part_must_be_the_planned_one_and_whole(uploaded, right):
    layout, (core, level) = uploaded
    packed(layout, level.part.model_copy(update={"name": "sse42"}))
    assert_refused(layout, lambda: run_publish(layout, layout, signer=right), "the recipe's x64", IntegrityError)
    packed(layout, level.part)
    layout.blob_file(read_part(layout, core)[0].layers[0]).write_bytes(b"other bytes")
    assert_refused(layout, lambda: run_publish(layout, layout, signer=right), "Expected sha256", IntegrityError)


def test_assembling_keeps_a_signed_part_whose_tag_has_moved(uploaded, right):
    layout, (_, level) = uploaded
    first = run_publish(layout, layout, signer=right)
    packed(layout, level.part, "other bytes")
    assert run_publish(layout, layout, signer=right).digest == first.digest


def test_unsigned_parts_are_not_assembled_from_a_source_that_must_be_signed(uploaded, right, configure):
    (source, _), destination = uploaded, MemoryRegistry()
    configure(source)
    assert_refused(
        destination, lambda: run_publish(source, destination, assemble=True), "no signed release", IntegrityError
    )
    run_publish(source, source, signer=right)
    assert run_publish(source, destination, assemble=True).changed
