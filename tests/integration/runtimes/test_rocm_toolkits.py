"""A ROCm that is already on the machine, in stand-ins for each layout."""

import shutil
import sys
from pathlib import Path

import pytest
from support import rocm_layouts, toolkits
from support.hosts import host_file, rocm
from support.tools import in_mount, need, run, vk_json

from variantkit.builder import vendor
from variantkit.builder.licenses import licenses_of
from variantkit.config.project import Project
from variantkit.errors import BuildError
from variantkit.runtimes import support_for
from variantkit.runtimes.support import Toolkit

pytestmark = pytest.mark.long

VARIANTS = Project.load().variants
POLICY = VARIANTS.runtimes["rocm"]
CLASSIC_LIBRARIES = {"libamd_comgr.so.3", "libamdhip64.so.6", "librocblas.so.4", "libhipblas.so.2"}


@pytest.fixture
def find(monkeypatch):
    def at(root):
        monkeypatch.setenv("ROCM_PATH", str(root))
        monkeypatch.delenv("HIPCXX", raising=False)
        return support_for("rocm").find_toolkit(None, POLICY)

    return at


def libraries(toolkit):
    return set(vendor.vendor_libraries(POLICY, toolkit, VARIANTS.audit))


def data(toolkit, target):
    return set(vendor.target_files(POLICY, toolkit, VARIANTS.audit, target))


@pytest.mark.parametrize(
    ("folder", "kernels", "compiler"),
    [
        pytest.param("lib/x86_64-linux-gnu", "rocblas/4.4.1/library", "bin/clang++-21", id="Debian"),
        pytest.param("lib64", "rocblas/library", "lib64/rocm/llvm/bin/clang++", id="Fedora"),
        pytest.param("lib", "rocblas/library", "lib/llvm/bin/clang++", id="Arch"),
    ],
)
def test_a_distributions_rocm_is_used_where_it_lies(find, tmp_path, folder, kernels, compiler):
    root = rocm_layouts.distribution(tmp_path / "usr", folder, f"{folder}/{kernels}", compiler)
    toolkits.program(root / "bin/clang++-19", "clang-19")

    toolkit = find(root)

    assert (toolkit.version, toolkit.targets) == ("6.4", {"gfx1030", "gfx1100"})
    assert toolkit.options["CMAKE_HIP_COMPILER"] == str(root / compiler)
    assert libraries(toolkit) == CLASSIC_LIBRARIES
    assert data(toolkit, "gfx1100") == {"lib/rocblas/library/TensileLibrary_lazy_gfx1100.dat"}


def test_of_debians_clangs_the_one_with_device_libraries_is_taken(find, tmp_path):
    root = rocm_layouts.distribution(tmp_path / "usr", "lib", "lib/rocblas/library", "lib/llvm-21/bin/clang++")
    toolkits.program(root / "lib/llvm-22/bin/clang++", "clang-19")
    for number in (21, 22):
        (root / "bin").mkdir(exist_ok=True)
        (root / f"bin/clang++-{number}").symlink_to(f"../lib/llvm-{number}/bin/clang++")
    (root / "lib/llvm-21/lib/clang/21/amdgcn/bitcode").mkdir(parents=True)

    assert find(root).options["CMAKE_HIP_COMPILER"] == str(root / "bin/clang++-21")


def test_amds_current_layout_gives_what_runpath_finds_and_one_gpus_packs(find, tmp_path):
    toolkit = find(rocm_layouts.current(tmp_path / "rocm"))

    assert (toolkit.version, toolkit.targets) == ("10.0", set(rocm_layouts.TARGETS))
    with pytest.raises(BuildError, match=r"No licence was found for libLLVM\S+, libamd_comgr"):
        vendor.library_files(POLICY, toolkit, VARIANTS.audit, needs_licenses=True)
    (tmp_path / "AMD.txt").touch()
    named = POLICY.model_copy(
        update={"licenses": dict.fromkeys(("libLLVM*", "*comgr*", "*sysdeps*", "*hipblas*"), "AMD.txt")}
    )
    files = vendor.library_files(named, toolkit, VARIANTS.audit, needs_licenses=True, project=tmp_path)
    assert {"lib/libLLVM.so.23.0", "lib/librocm_sysdeps_z.so.1", "licenses/libLLVM.so.23.0/AMD.txt"} <= set(files)
    assert not any("NOTICES" in name for name in files)
    assert data(toolkit, "gfx1151") == {
        ".kpack/blas_lib_gfx1151.kpack",
        "lib/rocblas/library/TensileLibrary_lazy_gfx1151.dat",
    }
    (tmp_path / "rocm/.kpack/blas_lib_gfx1151.kpack").unlink()
    with pytest.raises(BuildError, match="none for gfx1151"):
        data(toolkit, "gfx1151")


@pytest.mark.parametrize("place", ["rocm", "rocm-6.10.0", "rocm/core", "rocm/core-10.0"])
def test_rocm_is_found_under_opt_past_one_that_is_incomplete(tmp_path, place):
    opt = tmp_path / "opt"
    toolkits.rocm(opt / place)
    for other in ("rocm-6.9.0", "rocm-7.0.0"):
        shutil.copytree(opt / place, opt / other, symlinks=True)
    (opt / "rocm-7.0.0/lib/libhipblas.so").unlink()
    # This Python may itself live in /opt.
    kept = [path for path in Path("/opt").iterdir() if path.is_dir() and not path.name.startswith("rocm")]
    mounts = [f"mkdir '{opt / path.name}' && mount --rbind '{path}' '{opt / path.name}'" for path in kept]
    script = (
        "from variantkit.config.project import Project; from variantkit.runtimes import support_for;"
        "print(support_for('rocm').find_toolkit(None, Project.load().variants.runtimes['rocm']).root)"
    )

    mount = " && ".join([*mounts, f"mount --rbind '{opt}' /opt"])
    done = in_mount(mount, sys.executable, "-c", script, env={"ROCM_PATH": None})

    assert done.stdout == f"/opt/{place}\n"


def test_hips_compiler_is_given_the_sysroot_of_a_compiler_that_has_one(find, tmp_path):
    toolkit = find(toolkits.rocm(tmp_path / "rocm")["ROCM_PATH"])
    toolkits.program(tmp_path / "c++", f"c++ --sysroot={tmp_path}")

    assert toolkit.host_code_options(Path("c++"), ["-O1"]) == {"CMAKE_HIP_FLAGS": "-O1"}
    flags = toolkit.host_code_options(tmp_path / "c++", [])["CMAKE_HIP_FLAGS"].split()
    gcc = Path(run("c++", "-print-libgcc-file-name").stdout.strip()).parent.resolve()
    said = run("clang-19", *flags, "-###", "-x", "c++", "/dev/null").stderr
    assert f"--sysroot={tmp_path}" in said
    assert f"-L{gcc}" in said


def test_dpkg_gives_the_licence_of_a_library_that_it_knows_under_lib():
    need("dpkg-query")
    found = licenses_of(Path("/usr/lib/x86_64-linux-gnu/libz.so.1"), Toolkit())
    assert found == [Path("/usr/share/doc/zlib1g/copyright")]


@pytest.mark.parametrize("manager", ["rpm", "pacman"])
def test_a_stand_in_package_manager_gives_the_licence(tmp_path, monkeypatch, manager):
    licence = tmp_path / "share/licenses/rocblas/terms.md"
    for file in (licence, tmp_path / "librocblas.so.4"):
        toolkits.text(file)
    listed = f"echo {licence.parent}/; echo {licence}; echo {tmp_path}/librocblas.so.4"
    answers = f'case "$*" in *--owns*) echo rocblas ;; *--list*) {listed} ;; esac\n'
    toolkits.program(tmp_path / "bin" / manager, "/bin/true", first=answers)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    assert licenses_of(tmp_path / "librocblas.so.4", Toolkit()) == [licence]


@pytest.mark.builds
def test_a_local_install_does_without_licences(standin, home, tmp_path):
    env = standin[1] | toolkits.rocm(tmp_path / "rocm")
    shutil.rmtree(tmp_path / "rocm/share/doc/hipblas")
    (tmp_path / "rocm/share/doc/rocblas/LICENSE.md").unlink()
    (tmp_path / "rocm/share/doc/rocblas/LICENSE.md").symlink_to("gone")
    host = host_file(tmp_path / "host.json", ["sse", "sse2"], rocm=rocm("gfx1100"))
    # A cache of its own, or the vendor's part would come from an earlier run.
    vk_json("build", "qwentts", *standin[0], "--cpu", "x64", "--quick", "--out", tmp_path / "cache/parts", env=env)
    env["VARIANTKIT_CACHE"] = tmp_path / "cache"

    vk_json("install", "qwentts", *standin[0], "--gpu", "rocm", "--host", host, env=env)

    licensed = {path.name for path in (home / "engines/qwentts/current/licenses").glob("lib*")}
    assert licensed == CLASSIC_LIBRARIES - {"libhipblas.so.2", "librocblas.so.4"}
