"""Exported container images: their layers, and the tags that they may take."""

import gzip
import os
import random
import shutil
import tracemalloc

import pytest
from support.images import documents, members, put_image
from support.small_releases import built, default_release, put_release, run_publish
from support.tools import not_on_windows

from variantkit.errors import InputError
from variantkit.model.base import digest_of
from variantkit.oci.image.writing import Layer, files_under
from variantkit.oci.layout import Layout
from variantkit.oci.spec import Descriptor
from variantkit.release.prune import Retention, prune
from variantkit.repo.images import ImageDestination, ImagePlan
from variantkit.repo.lookup import default_releases, engines_in
from variantkit.reporter import SILENT

pytestmark = not_on_windows(reason="no image is made there")


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "tree"
    (root / "lib").mkdir(parents=True)
    (root / "run.sh").write_text("#!/bin/sh\n")
    (root / "run.sh").chmod(0o700)
    (root / "lib/liba.so.1").write_text("first")
    (root / "lib/liba.so").hardlink_to(root / "lib/liba.so.1")
    (root / "lib/libb.so").write_text("other")
    (root / "link").symlink_to("lib")
    return root


def destination(out, force=False):
    return ImageDestination.open(out, "whisper", ["whisper", "llama"], login=None, force=force, reporter=SILENT)


def write(tree, out, **options):
    return destination(out, **options).write(ImagePlan("linux/x86_64", [Layer("whisper", files_under(tree))], {}))


def test_files_become_an_ordinary_image(tree, tmp_path):
    write(tree, f"oci:{tmp_path}/out")
    layout = Layout(tmp_path / "out")
    manifest, config = documents(layout, "whisper")
    [layer] = manifest["layers"]
    tar = gzip.decompress(layout.blob_file(Descriptor.model_validate(layer)).read_bytes())
    assert (config["os"], config["architecture"], config["rootfs"]["diff_ids"]) == ("linux", "amd64", [digest_of(tar)])
    found = {name: (member.mode, member.linkname) for name, member in members(layout, layer).items()}
    assert found == {
        "lib": (0o755, ""),
        "lib/liba.so": (0o644, ""),
        "lib/liba.so.1": (0o644, "lib/liba.so"),
        "lib/libb.so": (0o644, ""),
        "link": (0o777, "lib"),
        "run.sh": (0o755, ""),
    }


def test_times_modes_inodes_and_paths_leave_no_trace(tree, tmp_path):
    copy = shutil.copytree(tree, tmp_path / "another place", symlinks=True)
    (copy / "run.sh").chmod(0o775)
    (copy / "lib/libb.so").chmod(0o600)
    os.utime(copy / "lib/libb.so", (5, 5))
    assert write(tree, f"oci:{tmp_path}/one") == write(copy, f"oci:{tmp_path}/two:v2")


def test_a_layer_is_never_whole_in_memory(tree, tmp_path):
    (tree / "large").write_bytes(random.Random(0).randbytes(1 << 20) * 12)
    out = destination(f"oci:{tmp_path}/out")
    out.write(ImagePlan("linux/x86_64", [], {}))
    tracemalloc.start()
    try:
        out.write(ImagePlan("linux/x86_64", [Layer("whisper", files_under(tree))], {}))
        assert tracemalloc.get_traced_memory()[1] < 6 << 20
    finally:
        tracemalloc.stop()


def test_a_name_that_would_delete_is_refused(tree, tmp_path):
    (tree / ".wh.run.sh").touch()
    with pytest.raises(InputError, match="marks a deletion"):
        write(tree, f"oci:{tmp_path}/out")


def test_only_an_export_is_replaced_without_force(tree, tmp_path):
    theirs = put_image(Layout(tmp_path / "out"), "whisper", {"a": b"a"})
    with pytest.raises(InputError, match="did not export"):
        write(tree, f"oci:{tmp_path}/out")
    assert Layout(tmp_path / "out").tagged_digest("whisper") == theirs.digest
    first = write(tree, f"oci:{tmp_path}/out", force=True)
    (tree / "more").touch()
    assert write(tree, f"oci:{tmp_path}/out") != first


@pytest.mark.parametrize(
    "tag", ["whisper", "whisper.newest", "whisper-1.0-1", "whisper-9-1", "whisper.nightly", "llama", "part-" + "0" * 32]
)
def test_the_tags_of_an_engines_repository_are_never_taken(tree, tmp_path, tag):
    put_release(Layout(tmp_path / "engines"))
    with pytest.raises(InputError, match="kept for them"):
        write(tree, f"oci:{tmp_path}/engines:{tag}", force=True)
    write(tree, f"oci:{tmp_path}/images:{tag}")


def test_a_release_that_arrives_meanwhile_keeps_its_tag(tmp_path):
    opened = destination(f"oci:{tmp_path}/engines")
    release = put_release(Layout(tmp_path / "engines"))
    with pytest.raises(InputError, match="kept for them"):
        opened.write(ImagePlan("linux/x86_64", [], {}))
    assert default_release(Layout(tmp_path / "engines")).digest == release.digest


def test_an_image_lives_beside_releases(tree, tmp_path):
    engines = Layout(tmp_path / "engines")
    run_publish(built("1.0"), engines)
    image = write(tree, f"oci:{tmp_path}/engines:whisper-image")
    run_publish(built("2.0"), engines)
    assert prune(engines, Retention(keep=1), SILENT, dry_run=False).releases == ["whisper-1.0-1"]
    assert engines_in(engines) == ["whisper"]
    assert [release.engine.version for release in default_releases(engines)] == ["2.0"]
    assert engines.tagged_digest("whisper-image") == image.digest
    assert "run.sh" in members(engines, documents(engines, "whisper-image")[0]["layers"][0])
