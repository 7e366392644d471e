"""What an engine's name alone means when there are pre-releases."""

from pathlib import Path

import pytest
from support.small_releases import (
    MemoryRegistry,
    default_release,
    engine_of,
    part_named,
    put_release,
    run_mirror,
    run_publish,
)

from variantkit.cli.results import show_parts
from variantkit.errors import IntegrityError, NotFoundError
from variantkit.model.install.settings import Trust
from variantkit.oci.spec import INDEX
from variantkit.repo import lookup
from variantkit.repo.index import Release, find_release
from variantkit.repo.lookup import default_releases, engines_in, resolve


def holding(*versions):
    """With the moving tags on the last one."""
    repository = MemoryRegistry()
    for version in versions:
        put_release(repository, version)
    return repository


def tagged_versions(repository):
    return [find_release(repository, tag).engine.version for tag in ("whisper", "whisper.newest")]


@pytest.mark.parametrize("versions", [("1.9", "2.0rc1"), ("2.0rc1", "1.9"), ("1.9", "1.9.dev1")])
@pytest.mark.parametrize("how", ["publish", "mirror"])
def test_the_moving_tag_passes_over_prereleases(versions, how):
    destination = MemoryRegistry()
    for version in versions:
        (run_publish if how == "publish" else run_mirror)(holding(version), destination)
    assert tagged_versions(destination) == ["1.9", "1.9"]
    assert [resolve(destination, "whisper", each, Trust()).available.engine.version for each in versions] == list(
        versions
    )


def test_a_moving_tag_left_on_a_prerelease_is_passed_over_and_then_mended():
    repository = holding("1.8", "1.9", "2.0rc1")
    assert default_release(repository).engine.version == "1.9"
    assert [each.engine.version for each in default_releases(repository)] == ["1.9"]
    assert run_publish(holding("1.8"), repository).changed
    assert tagged_versions(repository) == ["1.9", "1.9"]


def test_publish_takes_what_was_built_last_or_is_named():
    source = holding("1.9", "2.0rc1")
    assert run_publish(source, MemoryRegistry()).tag == "whisper-2.0rc1-1"
    assert run_publish(source, MemoryRegistry(), version="1.9").tag == "whisper-1.9-1"


def test_with_only_prereleases_one_must_be_named_but_they_can_be_copied():
    source, copy, second_copy = holding("2.0rc1", "2.0rc2"), MemoryRegistry(), MemoryRegistry()
    with pytest.raises(NotFoundError, match=r"only pre-releases of whisper: 2\.0rc1-1, 2\.0rc2-1"):
        default_release(source)
    run_mirror(source, copy)
    run_mirror(copy, second_copy)
    assert "whisper" not in second_copy.tags()
    assert engines_in(second_copy) == ["whisper"]
    with pytest.raises(NotFoundError, match=r"only pre-releases of whisper: 2\.0rc2-1"):
        default_release(second_copy)


def test_a_prerelease_under_the_moving_tag_alone_can_be_named():
    repository = holding("2.0rc1")
    del repository.tagged["whisper-2.0rc1-1"]
    with pytest.raises(NotFoundError, match="only pre-releases"):
        default_release(repository)
    assert resolve(repository, "whisper", "2.0rc1", Trust()).available.engine.version == "2.0rc1"


@pytest.fixture
def trust(monkeypatch):
    monkeypatch.setattr(lookup, "check_signed", lambda *_: b"bundle")
    monkeypatch.setattr(lookup, "awaits_promotion", lambda _: False)
    return Trust(public_key="any")


@pytest.mark.parametrize("seen", [None, "2.0rc1-1", "1.9.0-1"])
def test_passing_over_a_prerelease_is_no_rollback(trust, seen):
    assert default_release(holding("1.9", "2.0rc1"), trust, seen).engine.version == "1.9"


def test_a_prerelease_cannot_be_used_to_roll_back(trust):
    repository = holding("1.8", "2.0rc1")
    with pytest.raises(IntegrityError, match=r"offered 1\.9-1 before"):
        default_release(repository, trust, "1.9-1")
    repository.write_manifest(Release.assemble(engine_of("2.0rc1"), ()).content, INDEX, "whisper-2.0-1")
    with pytest.raises(IntegrityError, match=r"holds whisper-2\.0rc1-1"):
        default_release(repository, trust)


@pytest.mark.parametrize(("version", "wanted"), [("2.0", "whisper"), ("2.0rc1", "whisper@2.0rc1")])
def test_the_advice_after_a_build_names_a_prerelease(capsys, version, wanted):
    show_parts([(part_named("core"), None)], "whisper", version, Path("out"), as_json=False)
    assert f"variantkit install {wanted} --from oci:out" in capsys.readouterr().out
