"""How a base is judged, and what is laid on it."""

import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.hosts import host_file
from support.images import Link, put_image
from support.small_releases import PROJECT, MemoryRegistry, engine_of, part_named
from support.tools import not_on_windows

from variantkit.errors import InputError, NothingFitsError
from variantkit.export.export import export
from variantkit.export.image.base import cached_libraries, gpu_warnings, read_base_system, require_fit, require_linked
from variantkit.export.image.plan import Content, plan_layers, plan_settings, require_room
from variantkit.export.options import ExportOptions
from variantkit.install.options import InstallOptions
from variantkit.model.base import digest_of
from variantkit.model.install.record import GpuLaunch, InstallPlan, Launch, StoredPart
from variantkit.model.release.part import FileRecord, Requirements
from variantkit.oci.image.filesystem import ImageFiles
from variantkit.oci.image.name import ImageName
from variantkit.oci.image.reading import read_image
from variantkit.reporter import SILENT

NEEDS = Requirements(libc="glibc", glibc="2.31", libstdcxx="3.4.30")
LIBRARIES = "usr/lib/x86_64-linux-gnu"


def glibc(version):
    return f"GLIBC_2.2.5\0GLIBC_2.30\0GNU C Library (Debian GLIBC 1) stable release version {version}.\n".encode()


def libstdcxx(version):
    return f"GLIBCXX_3.4\0GLIBCXX_{version}\0GLIBCXX_3.4.9\0GLIBCXX_DEBUG_MESSAGE_LENGTH\0".encode()


def loader_cache(*entries):
    table, strings, start = b"", b"", 48 + 24 * len(entries)
    for flags, path in entries:
        offset = start + len(strings)
        table += struct.pack("<iII12x", flags, offset + path.rindex("/") + 1, offset)
        strings += path.encode() + b"\0"
    return struct.pack("<20sI24x", b"glibc-ld.so.cache1.1", len(entries)) + table + strings


DEBIAN = {
    "bin": Link("usr/bin"),
    "lib": Link("usr/lib"),
    "usr/bin/dash": b"",
    "usr/bin/sh": Link("dash"),
    "lib64/ld-linux-x86-64.so.2": b"",
    f"{LIBRARIES}/libc.so.6": glibc("2.31"),
    f"{LIBRARIES}/libstdc++.so.6.0.30": libstdcxx("3.4.30"),
    f"{LIBRARIES}/libstdc++.so.6": Link("libstdc++.so.6.0.30"),
}
MUSL = {"bin/sh": b"", "lib/ld-musl-x86_64.so.1": b"", "usr/lib/libstdc++.so.6": libstdcxx("3.4.33")}
OLD_CXX = {f"{LIBRARIES}/libstdc++.so.6.0.30": libstdcxx("3.4.28")}
NEW_CXX = {"usr/local/lib64/libstdc++.so.6": libstdcxx("3.4.33")}


def opened(*layers):
    registry = MemoryRegistry()
    put_image(registry, "latest", *layers)
    image = read_image(registry, ImageName("quay.io/a/b"), "linux/x86_64")
    return image, ImageFiles(registry, image, SILENT)


def system_of(*layers, **variables):
    return read_base_system(opened(*layers)[1], "linux/x86_64", variables)


@pytest.mark.parametrize(
    "layers",
    [
        [DEBIAN],
        [DEBIAN, {"lib/ld-musl-x86_64.so.1": b"", "usr/lib/i386-linux-gnu/libc.so.6": glibc("2.17")}],
        [DEBIAN, OLD_CXX, NEW_CXX | {"etc/ld.so.cache": loader_cache((0x0303, "/usr/local/lib64/libstdc++.so.6"))}],
    ],
)
def test_a_base_fits_by_what_its_loader_would_find(layers):
    require_fit(system_of(*layers), "base", NEEDS, "whisper")


@pytest.mark.parametrize(
    ("layers", "reasons"),
    [
        ([DEBIAN, {f"{LIBRARIES}/libc.so.6": glibc("2.9")}], ["needs glibc 2.31, and the base has 2.9"]),
        ([DEBIAN, OLD_CXX, NEW_CXX], ["needs libstdc++ 3.4.30, and the base has 3.4.28"]),
        (
            [DEBIAN, OLD_CXX, NEW_CXX | {"etc/ld.so.cache": loader_cache((3, "/usr/local/lib64/libstdc++.so.6"))}],
            ["the base has 3.4.28"],
        ),
        ([DEBIAN, {f"{LIBRARIES}/.wh.libstdc++.so.6.0.30": b""}], ["libstdc++ 3.4.30, and the base has none"]),
        ([DEBIAN, {"usr/bin/.wh.dash": b""}], ["needs /bin/sh"]),
        ([DEBIAN, {".wh.lib64": b""}], ["the dynamic loader /lib64/ld-linux-x86-64.so.2"]),
        ([MUSL], ["built for glibc, and the base has musl"]),
        ([MUSL, {"lib/libc.so.6": b"gcompat", "lib64/ld-linux-x86-64.so.2": b""}], ["the base has musl"]),
        ([], ["glibc 2.31, and the base has no C library", "the base has none", "needs /bin/sh"]),
    ],
)
def test_a_base_is_refused_with_every_reason(layers, reasons):
    with pytest.raises(NothingFitsError) as raised:
        require_fit(system_of(*layers), "base", NEEDS, "whisper")
    said = raised.value.message.splitlines()[1:]
    assert all(reason in line for reason, line in zip(reasons, said, strict=True))


def test_a_base_may_name_its_libraries_in_a_variable_or_have_musl_for_parts_that_want_it():
    require_fit(system_of(DEBIAN, OLD_CXX, NEW_CXX, LD_LIBRARY_PATH=":/usr/local/lib64"), "base", NEEDS, "whisper")
    require_fit(system_of(MUSL), "base", Requirements(libc="musl", libstdcxx="3.4.30"), "whisper")


def test_only_the_c_and_cxx_runtimes_are_certain_to_be_needed():
    system, variants = system_of(DEBIAN), PROJECT.variants
    assert require_linked(system, "base", ["libc.so.6", "libcuda.so.1", "libgomp.so.1"], variants) == ["libgomp.so.1"]
    with pytest.raises(NothingFitsError, match="it lacks libgcc_s"):
        require_linked(system, "base", ["libgcc_s.so.1"], variants)
    gpus = [part_named(name, kind="gpu", runtime=name) for name in ("cuda", "rocm", "vulkan", "later")]
    [warning] = gpu_warnings(system, gpus, variants)
    assert "libvulkan.so.1" in warning
    assert not list(gpu_warnings(system_of(DEBIAN, {"lib/libvulkan.so.1": b""}), gpus, variants))


@given(st.binary(max_size=120), st.integers(0, 4))
def test_any_bytes_are_a_loader_cache(rest, count):
    assert len(cached_libraries(struct.pack("<20sI", b"glibc-ld.so.cache1.1", count) + rest, 0)) <= count


def held(name, *paths, **fields):
    layers = {digest_of(path.encode()): [FileRecord(path=path, size=0, digest=digest_of(b""))] for path in paths}
    return StoredPart(part=part_named(name, **fields), layers=layers)


@pytest.mark.parametrize(
    ("base_layers", "expected"),
    [(1, ["a", "b", "c", "d", "e"]), (121, ["ab", "c", "d", "e"]), (122, ["ab", "cd", "e"]), (123, ["abcd", "e"])],
)
def test_vendor_layers_are_merged_only_as_far_as_dockers_limit_demands(base_layers, expected):
    parts = (
        held("core", "e"),
        held("rocm-data-gfx1100", "d", kind="runtime", targets=["gfx1100"]),
        held("rocm-runtime", "b", "a", kind="runtime"),
        held("rocm-data-gfx1030", "c", kind="runtime", targets=["gfx1030"]),
    )
    contents = InstallPlan(engine=engine_of(), parts=parts, launch=Launch(cpus=()))
    image, files = opened(*[{}] * base_layers)
    require_room(image, files.tree, "base")
    layers = plan_layers([Content(contents, {name: Path(name) for name in "abcde"})], image, files.tree)
    assert ["".join(sorted(map(str, layer.files.values()))) for layer in layers] == expected


@pytest.mark.parametrize(
    ("inherited", "expected"),
    [
        ([], []),
        (["NVIDIA_VISIBLE_DEVICES=all", "AMD_VISIBLE_DEVICES=0", "NVIDIA_MIG_CONFIG_DEVICES=all"], []),
        (["CUDA_VERSION=12.9", "NVIDIA_VISIBLE_DEVICES=all"], ["NVIDIA_VISIBLE_DEVICES=void"]),
    ],
)
def test_an_image_grants_itself_no_gpu_whatever_its_base_or_an_older_policy_says(inherited, expected):
    variants = PROJECT.variants.model_copy(deep=True)
    variants.runtimes["cuda"].container.env["NVIDIA_VISIBLE_DEVICES"] = ("all",)
    cpu, gpu = held("x64", kind="cpu"), held("cuda12-sm61", kind="gpu", runtime="cuda")
    launch = Launch(cpus=(cpu.part.key,), gpu=GpuLaunch(part=gpu.part.key, backend="CUDA"))
    registry = MemoryRegistry()
    put_image(registry, "base", {}, config={"Env": inherited})
    base = read_image(registry, ImageName.parse("example.org/base:base"), "linux/x86_64")

    plan = InstallPlan(engine=engine_of(), parts=(cpu, gpu), launch=launch)
    variables = plan_settings([Content(plan, {})], base, variants)["Env"]

    assert [each for each in variables if "_DEVICES=" in each] == expected
    assert "NVIDIA_DRIVER_CAPABILITIES=compute,utility" in variables


def test_a_base_with_no_room_for_more_layers_is_refused():
    image, files = opened(*[{}] * 124)
    with pytest.raises(InputError, match="124 layers"):
        require_room(image, files.tree, "base")


@not_on_windows(reason="no image is made there")
def test_bad_requests_fail_before_any_work(tmp_path):
    def attempt(base, out=f"oci:{tmp_path}/out", **install):
        with pytest.raises(InputError) as raised:
            export(ExportOptions(InstallOptions("whisper", **install), "image", out, base=base), SILENT)
        return f"{raised.value.message} {raised.value.hint}"

    linux = [host_file(tmp_path / "linux.json")]
    assert "--base ubuntu:24.04" in attempt(None, hosts=linux)
    assert "skopeo copy" in attempt(f"oci:{tmp_path}/absent", hosts=linux)
    assert "--offline reaches no registry" in attempt("127.0.0.1:1/base", is_offline=True, hosts=linux)
    assert "neither empty nor an OCI layout" in attempt("oci:base", f"oci:{tmp_path}", hosts=linux)
    assert "runs Linux" in attempt("oci:base", hosts=[host_file(tmp_path / "mac.json", os="darwin")])
    assert not (tmp_path / "out").exists()
