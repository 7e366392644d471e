"""What `pack` keeps of a package, and into which parts it goes."""

from pathlib import Path

import pytest

from variantkit.audit.tree import Tree
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import stem, unhashed
from variantkit.config.project import Project
from variantkit.errors import BuildError, InputError
from variantkit.model.release.engine import Engine
from variantkit.pack.needed_files import needed_files, require_libraries
from variantkit.pack.package import Package
from variantkit.pack.plan import plan_pack

PROJECT = Project.load()
VARIANTS, ENGINE = PROJECT.variants, Engine.of(PROJECT.recipe("whisper"))


class Described:
    """A package whose files do not exist, which shows that planning reads none."""

    def __init__(self):
        self.files, self.tree, self.digests, self.fields = {}, Tree(), {}, {}

    def file(self, path):
        self.files[path] = Path("/nowhere", path)

    def add(self, path, *needed, code=None, platform="linux/x86_64", **fields):
        binary = Binary(path, platform, needed=list(needed), libc="glibc", **fields)
        binary.is_program = ".so" not in path and not path.endswith(".node")
        self.file(path)
        self.digests[path] = code or stem(binary.name)
        self.tree.add(binary)

    def ggml(self, folder="lib", code=None):
        self.add(f"{folder}/libggml-base.so", code=code)
        for name in ("libggml.so", "libggml-cpu-x64.so"):
            self.add(f"{folder}/{name}", "libggml-base.so", code=code)

    def package(self):
        return Package(self.files, self.tree, code_digests=self.digests, **self.fields)

    def kept(self, *host_libraries):
        needed = needed_files(self.package(), VARIANTS, host_libraries)
        require_libraries(needed, VARIANTS, {})
        return needed

    def plan(self):
        return plan_pack(ENGINE, self.package(), self.kept(), VARIANTS)

    def left_out(self):
        return self.plan().left_out

    def parts(self):
        return {part.name: set(part.files) for part in self.plan().parts}


@pytest.fixture
def package():
    return Described()


def test_the_plan_says_where_each_file_goes_and_why_others_do_not(package):
    package.ggml()
    package.add("bin/whisper-cli", "libggml.so")
    package.add("lib/libunused.so")
    package.add("arm/helper", platform="linux/aarch64")
    licenses = {"lib/libggml.so": {"ggml/MIT": Path("a")}, "lib/libunused.so": {"unused/GPL": Path("b")}}
    package.fields = {"excluded": ["bin/test-rope"], "licenses": {"LICENSE": Path("c")}, "licenses_by_binary": licenses}

    plan = package.plan()

    assert str(plan).splitlines() == [
        f"whisper {ENGINE.version} for linux/x86_64",
        "x64:",
        "  lib/libggml-cpu-x64.so",
        "core:",
        "  lib/libggml-base.so",
        "  lib/libggml.so",
        "  lib/whisper-cli",
        "  licenses/LICENSE",
        "  licenses/ggml/MIT",
        "Left out (excluded): test-rope",
        "Left out (nothing that is kept loads them): libunused.so",
        "Left out (for another platform): helper",
    ]
    assert plan.engine.programs == ("whisper-cli",)
    assert plan == package.plan()


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_core_uses_the_module_that_it_links(package, is_linked):
    package.ggml()
    package.add("bin/engine", "libggml.so", *["libggml-cpu-x64.so"] * is_linked)
    plan = package.plan()
    level, core = (plan.part(part, "0" * 32) for part in plan.parts)
    assert (core.uses, level.module) == (((level.key,), None) if is_linked else ((), "libggml-cpu-x64.so"))


def test_a_library_that_is_linked_by_its_whole_path_is_refused(package):
    package.ggml()
    package.add("bin/engine", "/build/lib/libggml.so")
    with pytest.raises(BuildError, match="by that path"):
        package.kept()


def test_of_a_wheels_copies_those_that_are_linked_are_kept(package):
    hashed = ["libggml-0000aaaa.so.0.1", "libggml-cpu-1111bbbb.so.0.1", "libggml-base-2222cccc.so.0.1"]
    for number, name in enumerate(hashed):
        package.add(f"x.libs/{name}", *hashed[number + 1 :])
        package.add(unhashed(name), *hashed[number + 1 :])
    package.add("libwhisper.so", *hashed, soname="libwhisper.so.1")
    package.add("_x.so", *hashed, exports={"PyInit__x"})

    assert set(package.kept().by_name) == {"libwhisper.so.1", *hashed}
    assert "Python" in package.left_out()["_x.so"]


def test_a_module_that_nothing_links_gets_the_name_that_ggml_looks_for(package):
    package.ggml()
    package.add("lib/libggml-vulkan-0123abcd.so", "libggml-base.so", "libvulkan.so.1")
    assert "libggml-vulkan.so" in package.kept().by_name


def test_programs_are_kept_with_what_they_load_and_no_more(package):
    package.ggml()
    package.add("bin/engine", "libggml.so", "libc.so.6")
    package.add("copy/engine", "libggml.so")
    for path in ("bin/helper", "bin/grpc-fallback", "bin/grpc-avx2", "lib/libc.so.6", "lib/ld.so", "lib/libcuda.so.1"):
        package.add(path)
    package.add("bin/viewer", "libX11.so.6")
    package.add("lib/libggml-rpc.so", "libibverbs.so.1")
    package.add("lib/libunused.so", "libggml.so")
    package.add("arm/helper", platform="linux/aarch64")

    ggml = {"libggml.so", "libggml-base.so", "libggml-cpu-x64.so"}
    assert set(package.kept().by_name) == {"engine", "helper", "grpc-fallback", *ggml}
    assert "libX11.so.6" in package.left_out()["bin/viewer"]

    package.fields["from_systems"] = set(package.files)
    assert set(package.kept().by_name) == {"engine", *ggml}


def test_two_builds_are_refused_by_their_paths(package):
    package.ggml("avx2", code="one")
    package.ggml("basic", code="another")
    with pytest.raises(InputError, match=r"avx2/libggml.so and basic/libggml.so") as raised:
        package.kept()
    assert "--exclude" in raised.value.hint


def test_a_missing_library_is_named_with_its_user(package):
    package.ggml()
    package.add("bin/engine", "libcommon.so")
    package.add("lib/libcommon.so", "libggml.so", "libabsent.so.1")
    with pytest.raises(BuildError, match=r"libabsent.so.1, for lib/libcommon.so") as raised:
        package.kept()
    assert "--host-library libabsent.so.1" in raised.value.hint
    assert "engine" in package.kept("libabs*").by_name


@pytest.mark.parametrize("driver", ["libcuda-0123abcd.so.550.54", "libnvidia-ml-0123abcd.so.1"])
def test_a_wheels_own_gpu_driver_is_refused(package, driver):
    package.ggml()
    package.add(f"lib/{driver}")
    package.add("lib/libggml-cuda.so", driver)
    with pytest.raises(BuildError, match="own copy of a GPU driver"):
        package.kept()


@pytest.mark.parametrize(
    ("paths", "said"),
    [
        (["bin/ollama", "lib/libggml-base.so", "lib/libggml-cpu-x64.so"], "no libggml, their loader"),
        (["bin/static"], "ggml is compiled into them"),
    ],
)
def test_a_build_without_shared_ggml_is_refused(package, paths, said):
    for path in paths:
        package.add(path)
    with pytest.raises(InputError, match=said):
        package.kept()


def test_only_what_a_gpu_alone_needs_goes_into_the_vendor_part(package):
    package.ggml()
    package.add("bin/engine", "libggml.so", "libcurl.so.4", "libz.so.1")
    package.add("lib/libggml-hip.so", "libggml-base.so", "librocblas.so.5")
    package.add("lib/librocblas.so.5", "libdrm.so.2", "libz.so.1")
    for name in ("libcurl.so.4", "libz.so.1", "libdrm.so.2", "libamd_comgr.so.3", "librocfft.so.0"):
        package.add(f"lib/{name}")
    package.file("rocm/.kpack/blas_lib_gfx1030.kpack")

    parts = package.parts()

    libraries = {"lib/librocblas.so.5", "lib/libdrm.so.2", "lib/libamd_comgr.so.3"}
    assert parts["vendor-runtime"] == {*libraries, ".kpack/blas_lib_gfx1030.kpack"}
    assert {"lib/libcurl.so.4", "lib/libz.so.1"} < parts["core"]


def test_a_linked_vulkan_module_goes_into_the_core_if_its_loader_is_there(package):
    package.ggml()
    package.add("bin/engine", "libggml.so", "libggml-vulkan.so")
    package.add("lib/libggml-vulkan.so", "libvulkan.so.1")
    assert package.parts()["vulkan"] == {"lib/libggml-vulkan.so"}

    package.add("lib/libvulkan.so.1")
    assert {"lib/libggml-vulkan.so", "lib/fallback/libvulkan.so.1/libvulkan.so.1"} < package.parts()["core"]
