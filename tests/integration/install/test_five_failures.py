"""The failures that variantkit exists to end, on small real binaries and stand-in drivers."""

import os
import re
import signal
from functools import partial

import pytest
from support import engines, localai, releases
from support.hosts import SSE42, cuda, host_file, rocm
from support.tools import compile_c, emulated, run, snapshot, vk, vk_json

from variantkit.model.release.part import Requirements

pytestmark = pytest.mark.long

VENDOR_AVX = '__attribute__((constructor)) void rocblas_initialize(void) { __asm__("vzeroupper"); }'
# So that other tests cannot stall a timed CPU's threads against each other.
ONE_CORE = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    directory = tmp_path_factory.mktemp("modules")
    code = releases.embedding(".nv_fatbin", releases.cuda_fatbin(directory, "sm_75"))
    releases.device_module(directory / "libggml-cuda.so", "CUDA", code)
    return directory


@pytest.fixture
def card(release, modules, tmp_path):
    """A release with an sm_75 module, and the environment of a machine that has such a card."""
    release.put(
        "cuda12-sm75", "gpu", {"lib/libggml-cuda.so": modules / "libggml-cuda.so"}, runtime="cuda", generation=12
    )
    return releases.cuda_driver(tmp_path / "driver") | {"STANDIN_CARDS": "75"}


def install(release, *extra, **options):
    return vk("install", "whisper", "--from", release.ref, *extra, **options)


def test_a_vendor_library_with_avx_is_refused_on_an_atom(release, launcher, tmp_path):
    vendor = compile_c(tmp_path / "librocblas.so.4", VENDOR_AVX, "-shared", "-fPIC", "-Wl,-soname,librocblas.so.4")
    code = releases.embedding(".hip_fatbin", releases.hip_bundle(tmp_path, "gfx1030"))
    module = releases.device_module(tmp_path / "libggml-hip.so", "ROCm", code, "-Wl,--no-as-needed", vendor)
    runtime = release.put("rocm-runtime", "runtime", {"lib/librocblas.so.4": vendor})
    release.put("rocm-gfx1030", "gpu", {"lib/libggml-hip.so": module}, runtime="rocm", uses=(runtime.key,))
    run(
        "qemu-x86_64",
        "-cpu",
        "Denverton",
        "-E",
        f"LD_PRELOAD={vendor}",
        "/bin/true",
        status=-signal.SIGILL,
        cwd=tmp_path,
    )

    atom = host_file(tmp_path / "atom.json", SSE42, rocm=rocm("gfx1030"))
    assert "rocm-runtime needs avx" in install(release, "--gpu", "rocm", "--host", atom, status=3).stderr

    install(release, "--gpu", "rocm", "--host", host_file(tmp_path / "big.json", rocm=rocm("gfx1030")))
    assert "loaded ROCm backend" in run(launcher, "--help").stderr
    assert "this CPU lacks avx" in run(launcher, "--help", env=emulated("Denverton"), status=69).stderr


def test_sm75_code_is_not_offered_to_a_pascal_card(release, card, home, modules, tmp_path):
    refused = install(release, "--gpu", "cuda", env=card | {"STANDIN_CARDS": "61"}, status=3)
    assert "compute capability 6.1, and the code is for sm_75" in refused.stderr
    assert not home.exists()

    pascal = host_file(tmp_path / "pascal.json", cuda=cuda("6.1"))
    assert "sm_75" in vk("audit", modules / "libggml-cuda.so", "--host", pascal, status=3).stderr


def test_a_dead_cmake_flag_fails_the_build(standin, tmp_path):
    project = engines.standin_project(tmp_path / "project", "[part_options.core]\nGGML_HIPBLAS = true")
    done = vk("build", "qwentts", "--project", project, "--out", tmp_path / "out", env=standin[1], status=1)
    assert "declares no such option" in done.stderr
    assert "GGML_HIPBLAS" in done.stderr


def test_a_rocm_module_with_no_code_object_is_exposed(tmp_path):
    vendor = compile_c(tmp_path / "tree/libamdhip64.so", "int hipInit;", "-shared", "-fPIC")
    for name in ("libggml-hip.so", "libggml-cpu.so"):
        compile_c(
            tmp_path / "tree" / name,
            "int ggml_backend_init;",
            "-shared",
            "-fPIC",
            f"-L{vendor.parent}",
            "-Wl,--no-as-needed",
            "-lamdhip64",
        )

    assert "no ROCm device code" in vk("audit", tmp_path / "tree", "--expect", "rocm", status=3).stderr
    assert "no rocm device code" in vk("pack", "qwentts", tmp_path / "tree", "--out", tmp_path / "out", status=1).stderr


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("abort", "died of SIGABRT in mul_mat_vec f16 on Stand-in GPU"),
        ("hang", "timed out"),
        ("wrong", "rms_norm gives wrong numbers"),
        ("missing", "lacks the operator im2col"),
        ("gone", "no device was found"),
    ],
)
def test_a_device_that_fails_gives_way_or_fails_the_install(release, card, home, fault, reason):
    env = card | {"STANDIN_CUDA": fault, "VARIANTKIT_TIMEOUT": 4 if fault == "hang" else None}
    result = vk_json("install", "whisper", "--from", release.ref, env=env)
    assert result["gpu"] == "none"
    assert result["failed"][0]["part"] == "cuda12-sm75"
    assert reason in result["failed"][0]["reason"]

    before = snapshot(home / "engines")
    assert reason in install(release, "--gpu", "cuda", env=env, status=3).stderr
    assert snapshot(home / "engines") == before


def test_the_next_generation_is_tried_when_one_fails(release, card, tmp_path):
    code = releases.embedding(".nv_fatbin", releases.cuda_fatbin(tmp_path, "sm_75"))
    crash = "__attribute__((constructor)) static void crash_on_load(void) { abort(); }"
    module = releases.device_module(tmp_path / "newer.so", "CUDA", code + crash)
    release.put("cuda13-sm75", "gpu", {"lib/libggml-cuda13.so": module}, runtime="cuda", generation=13)

    result = vk_json("install", "whisper", "--from", release.ref, "--gpu", "cuda", env=card)

    assert (result["gpu_parts"], [each["part"] for each in result["failed"]]) == (["cuda12-sm75"], ["cuda13-sm75"])
    install(release, "--gpu", "cuda13", env=card, status=3)


def test_a_working_device_is_proven_and_holds_the_weights(release, card, launcher):
    assert "cuda12-sm75 on Stand-in GPU" in install(release, env=card).stdout
    verified = vk("verify", "whisper", "--model", engines.model("whisper"), env=card).stdout
    assert re.search(r"Stand-in GPU: \d{3} operator tests pass", verified)
    assert "weights in CUDA0" in verified
    assert "variantkit:" not in run(launcher, "--help", env=card).stderr


@pytest.mark.parametrize(
    ("fault", "reason"), [("no-gelu", "unsupported op 'GELU'"), ("unused", "the weights sat in CPU")]
)
def test_the_users_model_finds_what_the_self_test_cannot(release, card, fault, reason):
    env = card | {"STANDIN_CUDA": fault}
    install(release, "--gpu", "cuda", env=env)
    assert reason in vk("verify", "whisper", "--model", engines.model("whisper"), env=env, status=3).stderr
    assert reason in install(release, "--model", engines.model("whisper"), env=env).stdout


def test_a_bad_model_is_not_blamed_on_the_gpu(release, card, tmp_path):
    (tmp_path / "model").write_bytes(b"GGUF")
    install(release, "--gpu", "cuda", env=card)
    assert "is a model for whisper" in vk("verify", "whisper", "--model", tmp_path / "model", env=card, status=2).stderr


def test_a_gpu_that_disappears_is_announced(release, card, launcher):
    gone = card | {"STANDIN_CUDA": "gone"}
    install(release, env=card)
    log = run(launcher, *engines.brief_compute(), env=gone).stderr
    assert "cannot use cuda12-sm75: no device was found. Using the CPU." in log
    assert "encode time" in log

    install(release, "--gpu", "cuda", env=card)
    assert "cannot use cuda12-sm75" in run(launcher, *engines.brief_compute(), env=gone, status=69).stderr


def test_localai_is_told_of_a_gpu_that_has_gone(release, card, home, tmp_path):
    install(release, "--gpu", "cuda", env=card)
    folder = localai.bridge_to(tmp_path / "backend", "whisper", home)
    with localai.started(folder, env=card | {"STANDIN_CUDA": "gone"}) as backend:
        result = backend.try_to_load(engines.model("whisper"))
    assert not result.success
    assert "it has lost its GPU" in result.message
    assert "cannot use cuda12-sm75: no device was found" in result.message


def test_another_gpu_is_announced_until_it_is_verified(release, card, launcher):
    install(release, env=card)
    assert (
        "not tested on Stand-in GPU Ti"
        in run(launcher, "--help", env=card | {"STANDIN_NAME": "Stand-in GPU Ti"}).stderr
    )
    swapped = card | {"STANDIN_NAME": "[red]Other\x1b[2J $(card)"}
    assert "was not tested on" in run(launcher, "--help", env=swapped).stderr
    assert "[red]Other\\x1b[2J $(card)" in vk("verify", "whisper", env=swapped).stdout
    assert "was not tested on" not in run(launcher, "--help", env=swapped).stderr


def test_a_card_that_the_module_cannot_serve_is_hidden(release, card):
    done = install(release, env=card | {"STANDIN_CARDS": "61,75"})
    assert "CUDA_VISIBLE_DEVICES=GPU-22222222-2222-2222-2222-222222222222" in done.stdout
    assert "hidden from the engine" in done.stderr


@pytest.mark.parametrize("fault", ["abort", "wrong"])
def test_a_cpu_module_that_fails_gives_way_to_the_next_level(release, best_level, installed, home, tmp_path, fault):
    real = home / "engines/whisper/installs" / installed["id"] / "lib/libggml-cpu-x64.so"
    module = releases.device_module(tmp_path / "bad.so", "CPU")
    release.put(best_level, "cpu", {f"lib/libggml-cpu-{best_level}.so": module}, requires=Requirements())

    result = vk_json("install", "whisper", "--from", release.ref, env={"STANDIN_CPU": fault, "STANDIN_MODULE": real})

    assert [failure["part"] for failure in result["failed"]] == [best_level]
    assert {"abort": "SIGABRT", "wrong": "wrong numbers"}[fault] in result["failed"][0]["reason"]
    assert result["cpu"] == "sandybridge"


def test_hosts_with_different_gpus_are_proven_by_verify(release, card, launcher, tmp_path):
    code = releases.embedding(".hip_fatbin", releases.hip_bundle(tmp_path, "gfx1100"))
    module = releases.device_module(tmp_path / "libggml-hip.so", "ROCm", code)
    release.put("rocm-gfx1100", "gpu", {"lib/libggml-hip.so": module}, runtime="rocm")
    hosts = [
        host_file(tmp_path / "a.json", cuda=cuda("7.5")),
        host_file(tmp_path / "b.json", SSE42, rocm=rocm("gfx1100")),
    ]

    assert "untested" in install(release, "--host", hosts[0], "--host", hosts[1]).stdout
    assert "variantkit:" not in run(launcher, "--help").stderr

    assert vk_json("verify", "whisper")["gpu"] == "none"
    verified = vk_json("verify", "whisper", env=card)
    assert (verified["gpu_parts"], verified["proven"]) == (["cuda12-sm75"], True)
    assert "loaded CUDA backend" in run(launcher, "--help", env=card).stderr


@pytest.mark.builds
def test_an_integrated_gpu_is_kept_unless_it_is_clearly_slower_than_the_cpu(release, card):
    def installed(speed, *extra):
        env = card | {"STANDIN_INTEGRATED": "1", "STANDIN_CUDA": speed}
        return vk_json("install", "whisper", "--from", release.ref, *extra, env=env, preexec_fn=ONE_CORE)

    slow = installed("slow")
    assert (slow["gpu"], [each["cause"] for each in slow["failed"]]) == ("none", ["too_slow"])
    assert installed("fast")["gpu"] == installed("slow", "--gpu", "cuda")["gpu"] == "cuda"


@pytest.mark.builds
def test_tune_leaves_a_slow_gpu_and_remembers_across_upgrades(release, card):
    env = card | {"STANDIN_CUDA": "slow"}
    install(release, env=env)

    tuned = vk_json("tune", "whisper", "--runs", "3", "--levels", "1", env=env, preexec_fn=ONE_CORE)

    assert (tuned["switched"], tuned["gpu"]) == (True, "none")
    release.publish(revision=2)
    (upgraded,) = vk_json("upgrade", env=env)
    assert (upgraded["revision"], upgraded["gpu"]) == (2, "none")
