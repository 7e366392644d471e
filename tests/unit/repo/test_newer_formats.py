"""Indexes that a newer variantkit wrote: what is skipped, what is refused, and what is copied unchanged."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.hosts import HASWELL, cuda, host
from support.small_releases import (
    FAMILY,
    PROJECT,
    default_release,
    engine_of,
    later_entry,
    names_in,
    packed,
    part_named,
    put_release,
    run_mirror,
    run_publish,
    tag_as_newest,
    with_entries,
)

from variantkit.errors import InputError, NothingFitsError
from variantkit.model.base import key_of
from variantkit.model.install.preferences import Preferences
from variantkit.model.release.part import Requirements
from variantkit.oci.graph import is_complete
from variantkit.oci.layout import Layout
from variantkit.oci.spec import INDEX, Descriptor, Index
from variantkit.parts.packer import add_to_release
from variantkit.release.mirror import needed_by
from variantkit.repo.index import ENGINE_ANNOTATION, Release
from variantkit.select import Selector

MACHINE = host(HASWELL, cuda=cuda("8.6"))
CUDA = {"kind": "gpu", "runtime": "cuda"}


@pytest.fixture
def source(tmp_path):
    return Layout(tmp_path / "source")


def selected(source, *entries, machine=MACHINE):
    release = Release.decode(with_entries(source, put_release(source), *entries))
    return Selector("whisper", machine, release.parts, PROJECT.variants, Preferences()).select()


def reason_for(name, selection):
    return next(each.reason for each in selection.rejected if each.part == name)


@pytest.mark.parametrize(
    "fields", [{"platform": "linux/riscv64"}, {"kind": "npu"}, {"kind": "model", "platform": None, "requires": 7}]
)
def test_an_entry_of_an_unknown_platform_or_kind_is_skipped(source, fields):
    selection = selected(source, later_entry(source, "haswell", **fields))
    assert [part.name for part in selection.cpus] == ["sse42", "x64"]


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "npu", "name": "../x"},
        {"kind": "$(reboot)"},
        {"platform": "../../etc"},
        {"platform": "linux/riscv64", "key": "../x"},
        {"platform": None},
        {"requires": "avx2"},
        {"module": "../x"},
    ],
)
def test_a_damaged_entry_is_still_refused(source, fields):
    entry = later_entry(source, "haswell")
    note = json.loads(entry["annotations"]["io.variantkit.part"]) | fields
    with pytest.raises(InputError, match="An entry of the index"):
        selected(source, entry | {"annotations": {"io.variantkit.part": json.dumps(note)}})


@pytest.mark.parametrize(
    "requires",
    [
        {"kernel": "6.20"},
        {"cores": 0},
        {"unjudged": ["x"]},
        {"libc": "bionic"},
        {"glibc": {"at_least": "2.40"}},
        {"cpu_flags": ["apx_f"]},
        {"cpu_flags": ["avx10"]},
    ],
)
def test_a_requirement_that_cannot_be_judged_refuses_the_part(source, requires):
    selection = selected(source, later_entry(source, "haswell", requires=requires))
    assert selection.cpus[0].name == "sse42"
    assert "upgrade variantkit" in reason_for("haswell", selection)


@pytest.mark.parametrize("nothing", [None, "", [], {}])
def test_an_empty_unknown_requirement_asks_nothing(source, nothing):
    assert selected(source, later_entry(source, "haswell", requires={"kernel": nothing})).cpus[0].name == "haswell"


def test_an_undetectable_flag_is_met_by_a_host_that_lists_it(source):
    entry = later_entry(source, "haswell", requires={"cpu_flags": ["apx_f"]})
    assert selected(source, entry, machine=host([*HASWELL, "apx_f"])).cpus[0].name == "haswell"


def test_a_new_kind_of_cuda_code_asks_for_an_upgrade(source):
    selection = selected(source, later_entry(source, "gpu", requires={"cuda": ["sm_86", "sm_130z"]}, **CUDA))
    assert not selection.gpus
    assert any("upgrade variantkit" in warning for warning in selection.warnings)


@pytest.mark.parametrize("deepest", [{"kind": "runtime", "requires": {"kernel": "7"}}, {"kind": "firmware"}])
@pytest.mark.parametrize("used", ["deepest", "between"])
def test_a_part_is_refused_through_what_it_uses(source, deepest, used):
    selection = selected(
        source,
        later_entry(source, "gpu", requires={"cuda": ["sm_86"]}, uses=[key_of(used)], **CUDA),
        later_entry(source, "between", kind="runtime", uses=[key_of("deepest")]),
        later_entry(source, "deepest", **deepest),
    )
    assert not selection.gpus
    assert "upgrade variantkit" in reason_for("gpu", selection)


def test_a_core_that_cannot_be_judged_fits_nowhere():
    parts = [part_named("core", requires={"kernel": "7"}), part_named("x64")]
    with pytest.raises(NothingFitsError, match=r"'kernel'.*upgrade variantkit"):
        Selector("whisper", MACHINE, parts, PROJECT.variants, Preferences()).select()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.sampled_from(["sm_86", "glibc", "2.17"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@given(st.sampled_from([*Requirements.model_fields, "later"]), JSON)
def test_a_requirement_is_read_or_noted_and_never_lost(key, value):
    read = Requirements.read({key: value})
    assert (read == Requirements()) == (value in (None, "", [], {}))


@pytest.fixture
def later(source):
    """A release with skipped parts, and a nested index that is no part at all."""
    nested = Index(manifests=(Descriptor.model_validate(later_entry(source, "sbom")),)).encode()
    source.write_manifest(nested, INDEX, "nested")
    entries = [
        later_entry(source, "haswell", requires={"kernel": "7"}, uses=[key_of("npu")]),
        later_entry(source, "npu", kind="npu"),
        later_entry(source, "riscv", platform="linux/riscv64"),
        Descriptor.of(nested, INDEX).to_json(),
    ]
    return with_entries(source, put_release(source), *entries)


@pytest.mark.parametrize("copy", [run_mirror, run_publish])
def test_a_copy_has_every_entry_and_key(source, later, tmp_path, copy):
    destination = Layout(tmp_path / "copy")
    copy(source, destination)
    assert destination.manifest("whisper") == later
    assert all(is_complete(destination, entry.manifest) for entry in Release.decode(later).entries)


def test_publish_keeps_later_keys_when_the_destination_has_its_own_packing(source, later, tmp_path):
    destination = Layout(tmp_path / "copy")
    standing = later_entry(destination, "npu", kind="npu", installed_bytes=1)
    run_publish(source, destination)
    before, after = json.loads(later), json.loads(destination.manifest("whisper"))
    assert after["manifests"].pop(4).items() >= {"digest": standing["digest"], "later": [None]}.items()
    del before["manifests"][4]
    assert after == before


def test_a_partial_mirror_carries_what_a_later_variantkit_may_want_there(source, later, tmp_path):
    destination, release = Layout(tmp_path / "copy"), Release.decode(later)
    wanted = {entry.name for entry in needed_by([MACHINE], release, PROJECT.variants, Preferences())}
    assert names_in(release) - wanted == {"riscv", "haswell"}

    run_mirror(source, destination, *wanted)
    run_mirror(source, destination, "core")

    index = json.loads(destination.manifest("whisper"))
    assert index["manifests"] == [entry.fields for entry in release.entries if entry.name in wanted]
    assert index["later"] == {"key": None}
    assert names_in(default_release(destination)) == wanted


def test_build_adds_to_a_later_index_and_drops_nothing(source, later):
    before = json.loads(later)
    engine = json.loads(before["annotations"][ENGINE_ANNOTATION]) | {"later": 1}
    before["annotations"][ENGINE_ANNOTATION] = json.dumps(engine)
    tag_as_newest(source, json.dumps(before).encode(), engine_of())
    rebuilt = engine_of().model_copy(update={"programs": ("other",)})

    release = add_to_release(source, rebuilt, FAMILY, [packed(source, part_named("zen4"))])

    after = json.loads(release.content)
    assert [entry in before["manifests"] for entry in after["manifests"]].count(True) == len(before["manifests"])
    assert "zen4" in names_in(release)
    assert (after["later"], after["annotations"]["io.variantkit.later"]) == ({"key": None}, "note")
    assert json.loads(after["annotations"][ENGINE_ANNOTATION]) == engine | {"programs": ["other"]}
