import json
import shlex

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support.tools import snapshot

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.export.localai.files import as_gallery, backend_files, gallery_uri, image_reference
from variantkit.export.localai.folder import KEPT, surroundings, write_backend
from variantkit.model.release.engine import Engine
from variantkit.oci.image.name import ImageName
from variantkit.reporter import SILENT

WHISPER = Engine.of(Project.load().recipe("whisper"))


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "out", ["whisper", "whisper-1.8", "backends/whisper", "/srv/a.b/c", "./quay.io/x", "../b", "~/b.c/d", ".hidden/x"]
)
def test_a_path_is_a_directory(out):
    assert image_reference(out) is None


@pytest.mark.parametrize(
    ("out", "uri"),
    [
        ("quay.io/org/backends", "oci://quay.io/org/backends:usual"),
        ("oci://quay.io/org/backends:v1", "oci://quay.io/org/backends:v1"),
        ("http://localhost:5000/b", "oci://localhost:5000/b:usual"),
        ("localhost/b", "oci://localhost/b:usual"),
        ("oci:/srv/layout", "ocifile:///srv/layout-usual.tar"),
    ],
)
def test_a_host_or_a_scheme_makes_an_image(out, uri):
    assert gallery_uri(ImageName.to_write(image_reference(out), "usual"))[0] == uri


def test_what_may_be_either_is_refused(tmp_path):
    (tmp_path / "local.ai").mkdir()
    for out in ("local.ai/whisper", "v1.2/My Backends"):
        with pytest.raises(InputError) as refusal:
            image_reference(out)
        assert "./" in refusal.value.hint


@given(st.text(st.characters(exclude_categories=["Cs"])) | st.sampled_from(["no", "1.10", "a: #b", '"\\', "\x85😀"]))
def test_a_gallery_entry_is_yaml_whatever_its_words(text):
    entry = {"name": text, "uri": text}
    assert yaml.safe_load(as_gallery(entry)) == [entry]


def backend(folder, *, runs=True, **metadata):
    folder.mkdir(parents=True)
    (folder / "metadata.json").write_text(json.dumps(metadata))
    if runs:
        (folder / "run.sh").write_text("#!/bin/sh\nexec ./theirs\n")
    return folder


@pytest.fixture
def staged(tmp_path):
    (tmp_path / "staged").mkdir()
    for name, text in backend_files(WHISPER, WHISPER.localai, "bridge/bin/python").items():
        (tmp_path / "staged" / name).write_text(text)
    return tmp_path / "staged"


def as_localai_lists(backends):
    return sorted(path.parent.name for name in ("run.sh", "metadata.json") for path in backends.glob(f"*/{name}"))


@pytest.mark.parametrize("runs", [True, False], ids=["backend", "meta backend"])
def test_another_backend_is_replaced_only_by_force_and_kept_out_of_sight(tmp_path, staged, runs):
    out = backend(tmp_path / "backends/whisper", runs=runs, name="whisper")
    theirs = snapshot(out)
    (tmp_path / "backends" / KEPT / "whisper").mkdir(parents=True)

    with pytest.raises(InputError) as refusal:
        write_backend(staged, out, WHISPER, SILENT, force=False)
    assert ("--force" in refusal.value.hint, snapshot(out)) == (True, theirs)

    kept = write_backend(staged, out, WHISPER, SILENT, force=True)
    assert (kept, snapshot(kept)) == (tmp_path / "backends" / KEPT / "whisper-2", theirs)
    assert as_localai_lists(out.parent) == ["whisper", "whisper"]
    assert json.loads((out / "metadata.json").read_text())["alias"] == "whisper"


def test_its_own_backend_needs_no_force_until_localai_writes_over_it(tmp_path, staged):
    out = tmp_path / "backends/whisper"
    for force in (False, False, True):
        assert write_backend(staged, out, WHISPER, SILENT, force=force) is None
    assert [path.name for path in out.parent.iterdir()] == ["whisper"]

    (out / "run.sh").write_text("#!/bin/sh\nexec ./theirs\n")
    with pytest.raises(InputError):
        write_backend(staged, out, WHISPER, SILENT, force=False)


def test_force_moves_nothing_but_a_backend(tmp_path, staged):
    theirs = backend(tmp_path / "backends/cpu-whisper")
    (tmp_path / "link").symlink_to(theirs)
    before = snapshot(tmp_path / "backends")
    for out in (tmp_path / "backends", tmp_path / "link"):
        with pytest.raises(InputError):
            write_backend(staged, out, WHISPER, SILENT, force=True)
    assert snapshot(tmp_path / "backends") == before


def test_a_failed_copy_leaves_the_old_backend_in_place(tmp_path, staged, monkeypatch):
    out = backend(tmp_path / "backends/whisper", name="whisper")
    before = snapshot(out.parent)

    def fill_the_disk(root, target, *_):
        backend(target)
        assert (root, as_localai_lists(out.parent)) == (staged, ["whisper", "whisper"])
        raise OSError("no space")

    monkeypatch.setattr("variantkit.export.localai.folder.write_directory", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        write_backend(staged, out, WHISPER, SILENT, force=True)
    assert snapshot(out.parent) == before


def test_each_sibling_that_could_win_is_named(tmp_path):
    backends = tmp_path / "my backends"
    out = backend(backends / "ours", alias="whisper")
    rival = backend(backends / "cpu-whisper", alias="whisper")
    backend(backends / "whisper", runs=False, name="whisper", meta_backend_for="cpu-whisper")
    backend(backends / "to-ours", runs=False, name="whisper", meta_backend_for="ours")
    backend(backends / "cpu-llama-cpp", alias="llama-cpp")
    backend(backends / KEPT / "rocm-whisper", alias="whisper")
    (backends / "link").symlink_to(rival)
    (backend(backends / "torn") / "metadata.json").write_text("[" * 100_000)

    by_alias, torn, meta = surroundings(out, "whisper")

    assert shlex.split(by_alias.partition("&&")[2]) == ["mv", str(rival), str(backends / KEPT)]
    assert "torn/metadata.json is malformed" in torn
    assert meta.startswith("The meta backend whisper ")
