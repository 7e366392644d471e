"""What `pack` keeps of a package, and into which parts it goes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from variantkit.audit.tree import Tree
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import stem, unhashed
from variantkit.config.project import Project
from variantkit.errors import BuildError, InputError
from variantkit.pack.conda_inputs import CondaPackage, wanted_specs
from variantkit.pack.files import PartFiles
from variantkit.pack.inputs import PackInput, is_excluded, list_files
from variantkit.pack.libraries import fallbacks, require_libraries
from variantkit.pack.needed_files import keep
from variantkit.pack.sorting import Sorter
from variantkit.pack.survey import platform_of_build

VARIANTS = Project.load().variants


class Package:
    """Each file holds its `code`, by which copies are told from other builds."""

    def __init__(self, root):
        self.root, self.tree = root, Tree()

    def file(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def add(self, path, *needed, code=None, platform="linux/x86_64", **fields):
        binary = Binary(path, platform, needed=list(needed), libc="glibc", **fields)
        binary.is_program = ".so" not in path and not path.endswith(".node")
        self.file(path, code or stem(binary.name))
        self.tree.add(binary)

    def ggml(self, folder="lib", code=None):
        self.add(f"{folder}/libggml-base.so", code=code)
        for name in ("libggml.so", "libggml-cpu-x64.so"):
            self.add(f"{folder}/{name}", "libggml-base.so", code=code)

    def kept(self, *host_libraries):
        self.listing = list_files([PackInput(self.root, "input")], (), VARIANTS.pack)
        tree = self.tree.only(platform_of_build(self.tree, self.listing, VARIANTS))
        kept = keep(tree, self.listing, VARIANTS, host_libraries)
        require_libraries(kept, VARIANTS)
        return kept

    def left_out(self):
        return {binary.path: reason for binary, reason in self.kept().left_out.items()}

    def parts(self, scratch):
        kept, tree = self.kept(), Tree()
        spares = fallbacks(kept, self.tree, VARIANTS)
        for binary in (*kept.binaries, *spares.values()):
            tree.add(binary, kept.names_of(binary))
        groups = Sorter(tree, kept, VARIANTS).groups()
        files = PartFiles([], self.listing, kept, spares, VARIANTS, scratch)
        return {group.name: set(files.of(group, {each.runtime for each in groups} - {None})) for group in groups}


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path / "package")


@given(
    st.sampled_from(["libggml", "libggml-base", "libggml-cpu-armv8.2_1", "libggml-cpu-sse42", "libllama-common"]),
    st.lists(st.text("0123456789abcdef", min_size=8, max_size=8), max_size=2),
    st.sampled_from([".so", ".so.0.13.1", ".v0.9.0.so", ".b9222.so", ".0.dylib"]),
)
def test_a_library_is_known_whatever_packagers_add(name, hashes, ending):
    packaged = "-".join([name, *hashes]) + ending
    assert (stem(packaged), unhashed(packaged)) == (name, name + ending)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("test-*", True), ("bin", True), ("./build/bin/", True), ("bin/test-rope", True), ("rope", False), ("in", False)],
)
def test_an_exclusion_is_for_whole_names_at_any_depth(pattern, expected):
    assert is_excluded("build/bin/test-rope", pattern) == expected


def test_only_plain_dependencies_are_fetched():
    depends = ["__glibc >=2.17", "mkl >=2026.0.0,<2027.0a0", "given", "other::x", "https://host/x.conda", "a 1.* *_cpu"]
    packages = [CondaPackage(name="one", depends=depends), CondaPackage(name="given")]
    assert wanted_specs(packages) == ["mkl >=2026.0.0,<2027.0a0", "a 1.* *_cpu"]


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

    package.file("etc/os-release")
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


def test_only_what_a_gpu_alone_needs_goes_into_the_vendor_part(package, tmp_path):
    package.ggml()
    package.add("bin/engine", "libggml.so", "libcurl.so.4", "libz.so.1")
    package.add("lib/libggml-hip.so", "libggml-base.so", "librocblas.so.5")
    package.add("lib/librocblas.so.5", "libdrm.so.2", "libz.so.1")
    for name in ("libcurl.so.4", "libz.so.1", "libdrm.so.2", "libamd_comgr.so.3", "librocfft.so.0"):
        package.add(f"lib/{name}")
    package.file("rocm/.kpack/blas_lib_gfx1030.kpack")

    parts = package.parts(tmp_path)

    libraries = {"lib/librocblas.so.5", "lib/libdrm.so.2", "lib/libamd_comgr.so.3"}
    assert parts["vendor-runtime"] == {*libraries, ".kpack/blas_lib_gfx1030.kpack"}
    assert {"lib/libcurl.so.4", "lib/libz.so.1"} < parts["core"]


def test_a_linked_vulkan_module_goes_into_the_core_if_its_loader_is_there(package, tmp_path):
    package.ggml()
    package.add("bin/engine", "libggml.so", "libggml-vulkan.so")
    package.add("lib/libggml-vulkan.so", "libvulkan.so.1")
    assert package.parts(tmp_path)["vulkan"] == {"lib/libggml-vulkan.so"}

    package.add("lib/libvulkan.so.1")
    assert {"lib/libggml-vulkan.so", "lib/fallback/libvulkan.so.1/libvulkan.so.1"} < package.parts(tmp_path)["core"]
