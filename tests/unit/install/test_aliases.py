"""The second names of a library's files."""

from variantkit.install.assemble import aliases
from variantkit.model.install.record import InstallPlan, Launch, StoredPart
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import FileRecord, Part

DIGEST, KEY = f"sha256:{'0' * 64}", "0" * 32


def names(*paths):
    core = Part(name="core", kind="core", platform="linux/x86_64", key=KEY)
    held = StoredPart(part=core, layers={DIGEST: [FileRecord(path=path, size=0, digest=DIGEST) for path in paths]})
    engine = Engine(name="own", version="1", revision=1, programs=())
    contents = InstallPlan(engine=engine, parts=(held,), launch=Launch(cpus=()))
    return {alias: file.path for alias, file in aliases(contents).items()}


def test_only_offered_libraries_and_ggml_lose_their_version():
    held = ["lib/libown.so.1", "lib/libggml-base.so.0", "lib/libssl.so.3", "lib/include/own.h", "lib/pkgconfig/own.pc"]
    assert names(*held) == {"lib/libown.so": held[0], "lib/libggml-base.so": held[1], "include/own.h": held[3]}


def test_on_macos_the_version_comes_before_the_suffix():
    assert names("lib/libown.1.dylib", "lib/pkgconfig/own.pc") == {"lib/libown.dylib": "lib/libown.1.dylib"}


def test_a_name_that_a_part_holds_is_left_to_it():
    assert names("lib/libown.so.1", "lib/libown.so", "lib/pkgconfig/own.pc") == {}


def test_a_core_from_before_libraries_gets_none():
    assert names("lib/libown.so.1", "lib/libggml.so.0") == {}
