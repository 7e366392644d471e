"""Choosing among GPU archives. They have llama's names and real ggml, with stand-ins for GPU modules and drivers."""

import shutil
from types import SimpleNamespace

import pytest
from support import engines, releases, upstream
from support.hosts import cuda, host, host_file, rocm
from support.tools import compile_c, emulated, run, vk, vk_json
from support.upstream import LLAMA

from variantkit import api
from variantkit.errors import NothingFitsError

pytestmark = pytest.mark.long

INSTALL = ("install", "llama", "--from", "upstream")
CPU = "llama-b9222-bin-ubuntu-x64.tar.gz"
CUDA_12, CUDA_13 = (f"llama-b9222-bin-ubuntu-cuda-{version}-x64.tar.gz" for version in ("12.8", "13.0"))
ROCM = "llama-b9222-bin-ubuntu-rocm-10.0-x64.tar.gz"
LINKED = ("-Wl,--no-as-needed", "-Wl,-rpath,$ORIGIN")


def small_core(whisper_build, directory):
    """The real ggml, and one small program."""
    directory.mkdir()
    for file in (*whisper_build.glob("libggml*"), *whisper_build.glob("libwhisper*"), whisper_build / "whisper-bench"):
        shutil.copy(file, directory, follow_symlinks=False)
    return directory


@pytest.fixture(scope="module")
def assets(whisper_build, tmp_path_factory):
    root = tmp_path_factory.mktemp("assets")
    core = small_core(whisper_build, root / "core")
    files = {CPU: upstream.archived(root / CPU, core)}
    for name, major, target in ((CUDA_12, 12, "sm_75"), (CUDA_13, 13, "sm_86")):
        soname, module, vendor = f"libcudart.so.{major}", root / f"module{major}", root / f"vendor{major}"
        cudart = compile_c(vendor / soname, "int cudaFree;", "-shared", "-fPIC", f"-Wl,-soname,{soname}")
        code = releases.embedding(".nv_fatbin", releases.cuda_fatbin(root, target))
        releases.device_module(module / "libggml-cuda.so", "CUDA", code, *LINKED, cudart, core / "libggml-base.so")
        files[name] = upstream.archived(root / name, core, module)
        files[f"cudart-{name}"] = upstream.archived(root / f"cudart-{name}", vendor)
    return SimpleNamespace(files=files | {ROCM: b"never read"}, core=core, driver=releases.cuda_driver(root / "driver"))


@pytest.fixture
def card(github, assets):
    github.publish(LLAMA, "b9222", assets.files)
    return assets.driver | {"STANDIN_CARDS": "75"}


def test_an_archive_whose_code_does_not_fit_gives_way_before_its_libraries_are_fetched(github, card, home):
    installed = vk_json(*INSTALL, env=card)

    assert (installed["gpu_parts"], installed["devices"]) == (["cuda12-sm75"], ["Stand-in GPU"])
    assert github.downloads == [CPU, CUDA_13, CUDA_12, f"cudart-{CUDA_12}"]
    assert (home / "engines/llama/current/lib/libcudart.so.12").is_file()
    assert "Already installed" in vk("upgrade", "llama", env=card).stdout
    assert vk_json("upgrade", "llama", "--dry-run", env=card)[0]["up_to_date"]


def test_a_lost_gpu_is_reported(card, home):
    vk(*INSTALL, "--gpu", "cuda", env=card)

    lost = run(home / "engines/llama/run.sh", "--help", env=card | {"STANDIN_CUDA": "gone"}, status=69)
    assert "variantkit: " in lost.stderr


def test_a_module_that_computes_wrongly_gives_way(github, card):
    installed = vk_json(*INSTALL, env=card | {"STANDIN_CARDS": "86", "STANDIN_CUDA": "wrong"})

    assert installed["gpu"] == "none"
    assert github.downloads == [CPU, CUDA_13, f"cudart-{CUDA_13}", CUDA_12]


def test_a_toolkit_that_dropped_the_card_is_not_downloaded(github, card):
    refused = vk(*INSTALL, "--gpu", "cuda", env=card | {"STANDIN_CARDS": "61"}, status=3)

    assert "compute capability 6.1" in refused.stderr
    assert github.downloads == [CPU, CUDA_12]


def test_a_release_that_lacks_the_gpus_archive_so_far_gives_way(github, card, assets, tmp_path):
    github.publish(LLAMA, "b9223", {name.replace("9222", "9223"): assets.files[name] for name in (CPU, CUDA_12)})
    select = ("select", "llama", "--from", "upstream", "--host")

    chosen = vk(*select, host_file(tmp_path / "gpu.json", cuda=cuda("7.5")), env=card)
    assert "b9223 lacks some archives so far, so b9222 is used" in chosen.stderr
    assert f"cudart-{CUDA_12}" in chosen.stdout
    assert "llama-b9223-bin" in vk(*select, host_file(tmp_path / "cpu.json")).stdout


@pytest.mark.usefixtures("card")
def test_rocms_libraries_are_named_before_any_download(github, monkeypatch):
    monkeypatch.setattr("variantkit.install.resolve.detect", lambda **_: host(rocm=rocm("gfx1030")))
    with pytest.raises(NothingFitsError, match=r"comes without libhipblas\.so, .* Install ROCm"):
        api.select("llama", gpu="rocm", source="upstream")
    assert not github.downloads


def test_an_archive_that_links_its_backend_is_installed_whole(github, assets, home, tmp_path):
    """As upstream's for macOS: libggml registers a backend that it links, and there are no modules to choose among."""
    tree, ggml = tmp_path / "tree", engines.source_tree("whisper") / "ggml"
    shutil.copytree(assets.core, tree, symlinks=True, ignore=shutil.ignore_patterns("libggml.*", "libggml-cpu-*"))
    shutil.copy(assets.core / "libggml-cpu-haswell.so", tree / "libggml-cpu.so")
    sources = [ggml / "src/ggml-backend-reg.cpp", ggml / "src/ggml-backend-dl.cpp", f"-I{ggml / 'include'}"]
    links = [*LINKED, f"-L{tree}", "-lggml-base", "-lggml-cpu", "-Wl,-soname,libggml.so.0"]
    run("c++", "-std=c++17", "-DGGML_USE_CPU", "-shared", "-fPIC", *sources, *links, "-o", tree / "libggml.so.0")
    github.publish(LLAMA, "b9222", {CPU: upstream.archived(tmp_path / CPU, tree)})

    assert "link haswell, so it is installed whole. The self-test passed" in " ".join(vk(*INSTALL).stdout.split())
    assert "avx" in run(home / "engines/llama/run.sh", "--help", env=emulated("Denverton"), status=69).stderr


def test_an_export_takes_every_archive_of_a_named_runtime(card, tmp_path):
    arguments = ("--from", "upstream", "--format", "dir", "--out", tmp_path / "out", "--gpu", "cuda12")
    vk("export", "llama", *arguments, env=card)

    assert "loaded CUDA backend" in run(tmp_path / "out/run.sh", "--help", env=card).stderr
