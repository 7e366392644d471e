"""An install goes live only with right answers, and notices when what it was tested with changes."""

import shutil
from dataclasses import replace

import pytest
from support import engines, releases
from support.tools import run, snapshot, vk, vk_json

from variantkit import api
from variantkit.home.home import Home
from variantkit.install import driver, prove
from variantkit.install.options import InstallOptions
from variantkit.model.release.part import Requirements
from variantkit.reporter import SILENT

pytestmark = pytest.mark.long

# A module that passes the self-test. In whisper-cli, it prints STANDIN_SAYS in place of the transcript.
WRONG_ANSWER = """
#include <errno.h>
__attribute__((constructor)) static void answer_wrongly(void) {
    if (!getenv("STANDIN_SAYS") || !strstr(program_invocation_name, "whisper-cli")) return;
    puts(getenv("STANDIN_SAYS"));
    fflush(stdout);
    fputs("CUDA0 total size = 1 MB\\n", stderr);
    _exit(0);
}
"""


@pytest.fixture
def card(release, tmp_path):
    env = releases.cuda_driver(tmp_path / "driver") | {"STANDIN_CARDS": "75"}
    code = releases.embedding(".nv_fatbin", releases.cuda_fatbin(tmp_path, "sm_75")) + WRONG_ANSWER
    linking = [f"-L{tmp_path / 'driver'}", "-Wl,--no-as-needed", "-l:libcuda.so.1"]
    module = releases.device_module(tmp_path / "libggml-cuda.so", "CUDA", code, *linking)
    release.put("cuda12-sm75", "gpu", {"lib/libggml-cuda.so": module}, runtime="cuda", generation=12)
    return env


@pytest.fixture
def weightless(tmp_path):
    return shutil.copy(engines.weightless_model(), tmp_path / "model.bin")


def install(release, *extra, **options):
    return vk("install", "whisper", "--from", release.ref, *extra, **options)


def test_a_gpu_that_invents_text_is_rejected_by_verify_install_and_upgrade(release, card):
    model, wrong = engines.model("whisper"), card | {"STANDIN_SAYS": "Thank you for watching."}
    install(release, env=wrong)
    assert "where the CPU heard" in vk("verify", "whisper", "--model", model, env=wrong, status=3).stderr
    assert 'it heard "Thank you for watching."' in install(release, "--model", model, env=wrong).stdout

    release.publish(revision=2)
    (upgraded,) = vk_json("upgrade", env=wrong)
    assert (upgraded["revision"], upgraded["gpu"]) == (2, "none")


def test_nonsense_is_refused_in_a_release_that_has_no_answer_table(release, card, weightless):
    release.publish(inference=release.engine.inference.model_copy(update={"answer": None}))
    done = install(release, "--gpu", "cuda", "--model", weightless, env=card | {"STANDIN_SAYS": "!!!!"}, status=3)
    assert 'it printed nonsense ("!!!!")' in done.stderr


def test_nonsense_is_the_models_fault_only_if_the_baseline_gives_it_too(release, best_level, tmp_path, weightless):
    env = {"STANDIN_SAYS": "!", "STANDIN_MODULE": tmp_path / "real.so"}
    first = api.install("whisper", source=release.ref)
    shutil.copy(first.launcher.parent / "current/lib/libggml-cpu-x64.so", env["STANDIN_MODULE"])
    module = releases.device_module(tmp_path / "bad.so", "CPU", WRONG_ANSWER)
    needs_avx = Requirements(cpu_flags=("avx",))
    release.put(best_level, "cpu", {f"lib/libggml-cpu-{best_level}.so": module}, requires=needs_avx)

    result = vk_json("install", "whisper", "--from", release.ref, "--model", weightless, env=env)
    assert ([each["part"] for each in result["failed"]], result["cpu"]) == ([best_level], "sandybridge")

    release.put("x64", "cpu", {"lib/libggml-cpu-x64.so": module}, requires=Requirements())
    refused = install(release, "--model", weightless, env=env, status=2)
    assert f"whisper cannot use {weightless}: it printed nonsense" in refused.stderr


def test_a_remembered_model_that_is_gone_stops_an_upgrade_until_it_is_forgotten(release, home, weightless):
    install(release, "--model", weightless.name, cwd=weightless.parent)
    assert "the model ran" in install(release).stdout
    weightless.unlink()
    release.publish(revision=2)
    before = snapshot(home / "engines")

    refused = vk("upgrade", status=2).stderr

    assert str(weightless) in refused
    assert "--model none" in refused
    assert snapshot(home / "engines") == before
    install(release, "--model", "none")
    release.publish(revision=3)
    assert vk_json("upgrade")[0]["revision"] == 3


def test_another_driver_is_announced_until_it_is_verified(release, card, launcher, tmp_path):
    install(release, env=card)
    assert "variantkit:" not in run(launcher, "--help", env=card).stderr

    library = tmp_path / "driver/libcuda.so.1"
    library.symlink_to(library.rename(library.with_name("libcuda.so.590.1")))

    assert "not tested with this version of the GPU's driver" in run(launcher, "--help", env=card).stderr
    vk("verify", "whisper", env=card)
    assert "variantkit:" not in run(launcher, "--help", env=card).stderr


@pytest.mark.parametrize("cpu", [None, "all"])
def test_one_card_is_used_if_only_the_copies_fail(release, card, launcher, monkeypatch, cpu):
    self_test, first_card = prove.self_test, "GPU-11111111-1111-1111-1111-111111111111"

    def with_bad_copies(root, backend):
        proof = self_test(root, backend)
        if backend == "CPU" or f"CUDA_VISIBLE_DEVICES {first_card}\n" in (root / "lib/variantkit.conf").read_text():
            return proof
        return replace(proof, failure="a copy gives wrong numbers", only_copies_failed=True)

    class Warnings(list):
        warn = list.append

        def __getattr__(self, name):
            return getattr(SILENT, name)

    monkeypatch.setattr(prove, "self_test", with_bad_copies)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", card["LD_LIBRARY_PATH"])
    monkeypatch.setenv("STANDIN_CARDS", "75,75")
    reporter = Warnings()

    driver.install(InstallOptions("whisper", cpu=cpu, reference=release.ref).request(), Home.default(), reporter)

    assert reporter == ['Using only Card "75", because copies between the cards fail: a copy gives wrong numbers.']
    assert f"sees {first_card}\n" in run(launcher, "--help", env={"STANDIN_SHOW": "CUDA_VISIBLE_DEVICES"}).stderr
    api.verify("whisper")
    assert not api.upgrade("whisper").changed
