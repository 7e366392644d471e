import gzip
import json
import os
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.images import DOCKER, OCI, Link, put_image, put_index, tar_of
from support.small_releases import MemoryRegistry, put_release

from variantkit.archives.extraction import ArchiveError, Entry
from variantkit.errors import InputError, IntegrityError, NotFoundError, NothingFitsError
from variantkit.oci.credentials import Credentials
from variantkit.oci.image import reading
from variantkit.oci.image.filesystem import FileTree, ImageFiles
from variantkit.oci.image.name import ImageName
from variantkit.oci.image.reading import open_image_repository, read_image
from variantkit.oci.layout import Layout
from variantkit.reporter import SILENT

NO_SUCH = f"oci:{Path('/no/such').absolute()}"
DIGEST = "sha256:" + "a" * 64


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "layout")


def read(layout, suffix="", platform="linux/x86_64"):
    return read_image(layout, ImageName.parse(layout.reference + suffix), platform)


def files_of(layout, *layers, **options):
    put_image(layout, "base", *layers, **options)
    return ImageFiles(layout, read(layout), SILENT)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ubuntu", ("docker.io/library/ubuntu", None, None)),
        ("ubuntu:24.04", ("docker.io/library/ubuntu", "24.04", None)),
        ("docker.io/ubuntu:24.04", ("docker.io/library/ubuntu", "24.04", None)),
        ("docker://index.docker.io/library/ubuntu", ("docker.io/library/ubuntu", None, None)),
        ("nvidia/cuda:12.9.1-base-ubuntu24.04", ("docker.io/nvidia/cuda", "12.9.1-base-ubuntu24.04", None)),
        (f"ubuntu@{DIGEST}", ("docker.io/library/ubuntu", None, DIGEST)),
        (f"quay.io/a/b/c:v1@{DIGEST}", ("quay.io/a/b/c", "v1", DIGEST)),
        ("localhost:5000/base", ("localhost:5000/base", None, None)),
        ("http://127.0.0.1:5000/base:Tag_1", ("http://127.0.0.1:5000/base", "Tag_1", None)),
        ("[::1]:5000/base:v1", ("[::1]:5000/base", "v1", None)),
        (NO_SUCH, (NO_SUCH, None, None)),
        (f"{NO_SUCH}:v1", (NO_SUCH, "v1", None)),
        (f"{NO_SUCH}:b{os.sep}c", (f"{NO_SUCH}:b{os.sep}c", None, None)),
        (f"{NO_SUCH}@{DIGEST}", (NO_SUCH, None, DIGEST)),
    ],
)
def test_images_are_named_as_docker_and_skopeo_name_them(text, expected):
    assert ImageName.parse(text) == ImageName(*expected)


@pytest.mark.parametrize(
    "text", ["", "oci:", "oci:/a:", "Ubuntu", "ubuntu:", "a b", "ubuntu@sha256:12", "me:secret@quay.io/a", "./a", "/a"]
)
def test_a_bad_name_is_refused_and_shows_no_password(text):
    with pytest.raises(InputError, match="not the name of an image") as raised:
        ImageName.parse(text)
    assert "secret" not in raised.value.message


@pytest.mark.parametrize("text", ["mine", "me/mine:v1", f"quay.io/a/b@{DIGEST}", "oci:/no/such:a b"])
def test_a_destination_is_named_in_full_and_by_a_tag(text):
    with pytest.raises(InputError):
        ImageName.to_write(text, "whisper")


def test_a_directory_that_is_there_settles_what_a_colon_means(tmp_path):
    odd = Layout(tmp_path / "at 12:30")
    put_image(odd, "docker.io/library/ubuntu:24.04")
    assert ImageName.parse(odd.reference) == ImageName(odd.reference)
    assert read(odd, ":docker.io/library/ubuntu:24.04").layers == ()
    with pytest.raises(InputError) as raised:
        ImageName.parse(str(odd.root))
    assert f"oci:{odd.root}" in raised.value.hint


@given(st.lists(st.sampled_from(["oci:", "http://", "a.b", "/", ":", "@", "x", "X", "5", DIGEST, "\0", "\n", "["])))
def test_any_text_is_a_name_that_reads_back_or_is_refused(pieces):
    with suppress(InputError):
        name = ImageName.parse("".join(pieces))
        if name.host:
            assert ImageName.parse(str(name)) == name


@pytest.mark.parametrize(
    ("base", "others", "is_given"),
    [
        ("quay.io/org/base", ["oci:/out", "source"], True),
        ("quay.io/org/base", ["quay.io/org/images", "ghcr.io/org/engines"], True),
        ("quay.io/org/base", ["oci:/out", "ghcr.io/org/engines"], False),
        ("quay.io/org/base", ["ghcr.io/org/images", "quay.io/org/engines"], False),
        ("ubuntu", ["oci:/out", "source"], False),
        ("ubuntu", ["docker.io/me/images", "source"], True),
    ],
)
def test_a_password_goes_only_where_it_may_be_meant(monkeypatch, base, others, is_given):
    monkeypatch.setattr(reading, "open_registry", lambda _name, _settings, login, _reporter: login)
    login = Credentials("me", "secret")
    assert open_image_repository(ImageName.parse(base), login, others, SILENT) == (login if is_given else None)


@pytest.mark.parametrize("types", [OCI, DOCKER])
def test_the_most_general_image_of_the_platform_is_taken(layout, types):
    def image(name, architecture="amd64"):
        return put_image(layout, name, {name: b""}, types=types, architecture=architecture)

    entries = {
        "unknown/unknown": put_release(layout).entries[0].manifest,
        "linux/amd64/v3": image("v3"),
        "linux/arm64/v8": image("arm", "arm64"),
        "linux/amd64": image("plain"),
    }
    put_index(layout, "nested", {"": put_index(layout, "all", entries, types)})
    assert read(layout, ":nested").digest == entries["linux/amd64"].digest
    assert read(layout, ":all", "linux/aarch64").digest == entries["linux/arm64/v8"].digest
    with pytest.raises(NothingFitsError, match="no image for linux/amd64, only for linux/arm64"):
        read(layout, ":arm")


def test_a_layout_needs_no_tag_while_it_has_one_image(layout):
    only = put_image(layout, "v1", {"a": b""})
    assert read(layout).digest == read(layout, f"@{only.digest}").digest == only.digest
    index = layout.root / "index.json"
    tagged = index.read_bytes()
    index.write_text(json.dumps({"schemaVersion": 2, "manifests": [only.to_json()]}))
    assert read(layout).digest == only.digest
    index.write_bytes(tagged)
    put_image(layout, "v2", {"b": b""})
    with pytest.raises(InputError, match="holds several"):
        read(layout)
    with pytest.raises(NotFoundError, match="has no v3"):
        read(layout, ":v3")


def test_what_is_no_image_says_so(layout):
    release = put_release(layout)
    put_image(layout, "sealed", {}, types=OCI | {"gzip": OCI["gzip"] + "+encrypted"})
    put_image(layout, "uneven", {}, rootfs={"diff_ids": None})
    put_image(layout, "odd", config={"Env": "PATH"})
    for tag, words in {
        "whisper": "is an artifact of the type application/vnd.variantkit.release",
        f"part-{release.entries[0].key}": "its config is of the type",
        "sealed": "has a layer of the type",
        "uneven": "disagree",
        "odd": "config.Env",
    }.items():
        with pytest.raises(InputError, match=words):
            read(layout, f":{tag}")


@pytest.mark.parametrize("compression", ["plain", "gzip", "zstd"])
def test_files_are_read_through_links(layout, compression):
    lower = {
        "./": None,
        "./usr/lib/libc-2.28.so": b"old",
        "./usr/lib/libc.so.6": Link("../../../usr/lib/libc-2.28.so"),
        "lib": Link("usr/lib"),
        "lib64": Link("/lib"),
        "/usr/bin/busybox": b"box" * 100_000,
        "usr/bin/sh": Link("usr/bin/busybox", tarfile.LNKTYPE),
        "loop": Link("loop"),
    }
    upper = {"lib/libc-2.28.so": b"new", "usr/bin/busybox": b"another"}
    files = files_of(layout, lower, upper, compression=compression)
    found = files.read(["/lib64/libc.so.6", "/usr/bin/sh", "/loop", "/usr", "/absent/file"])
    assert found == {"/lib64/libc.so.6": b"new", "/usr/bin/sh": b"box" * 100_000}
    assert files.tree.real_path("/lib64/new/file") == "usr/lib/new/file"


def test_whiteouts_delete_from_the_layers_below_only(layout):
    lower = {"a/gone": b"1", "a/stays": b"2", "b/hidden": b"3", "c/d/e": b"4", "real/f": b"5", "link": Link("real")}
    upper = {
        "a/.wh.gone": b"",
        "b/own": b"6",
        "b/.wh..wh..opq": b"",
        ".wh.c": b"",
        "link": None,
        "link/.wh..wh..opq": b"",
    }
    paths = ["a/gone", "a/stays", "b/hidden", "b/own", "c/d/e", "real/f", "link/f"]
    assert files_of(layout, lower, upper).read(paths) == {"a/stays": b"2", "b/own": b"6", "real/f": b"5"}


def test_a_tar_with_no_end_and_a_mislabelled_layer_are_read(layout):
    unended = tar_of({"a": b"abc"})[: 512 + 3]
    assert files_of(layout, gzip.compress(unended), b"", compression="plain").read(["a"]) == {"a": b"abc"}


def test_damage_is_told_apart_from_a_layer_that_never_was_one(layout):
    with pytest.raises(ArchiveError, match="does not decompress"):
        files_of(layout, gzip.compress(tar_of({"a": b"abc"}))[:-20], compression="plain")
    files_of(layout, {"a": b"abc"})
    blob = layout.blob_file(read(layout).layers[0])
    blob.write_bytes(blob.read_bytes()[:20].ljust(blob.stat().st_size, b"x"))
    with pytest.raises(IntegrityError):
        ImageFiles(layout, read(layout), SILENT)


PATHS = st.lists(st.sampled_from(["a", "b", "..", ".", "", ".wh.a", ".wh..wh..opq"]), max_size=4).map("/".join)
KINDS = st.sampled_from(["file", "directory", "symlink", "hardlink", "special"])


@given(st.lists(st.lists(st.builds(Entry, PATHS, KINDS, st.just(0), target=PATHS), max_size=5), max_size=3), PATHS)
def test_any_layers_make_a_tree_whose_real_paths_lead_to_the_same_file(layers, path):
    tree = FileTree()
    with suppress(ArchiveError):
        for number, entries in enumerate(layers):
            tree.add_layer(number, entries)
    assert tree.find(tree.real_path(path)) is tree.find(path)


@settings(max_examples=50)
@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=3),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(
                st.sampled_from(["manifests", "config", "layers", "schemaVersion", "digest"]), inner, max_size=3
            )
        ),
    )
)
def test_any_manifest_is_refused_in_words(document):
    registry = MemoryRegistry()
    registry.write_manifest(json.dumps(document).encode(), OCI["manifest"], "latest")
    with pytest.raises(InputError):
        read_image(registry, ImageName("quay.io/a/b"), "linux/x86_64")
