"""Real engines, from source to an answer."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import requests
from support import engines
from support.registry import free_port, wait_for
from support.tools import BUILD_CACHE, REPOSITORY, compile_c, emulated, need, run, vk, vk_json

pytestmark = pytest.mark.long


@pytest.mark.usefixtures("whisper_parts")
def test_whisper_installs_from_source_and_transcribes(launcher, best_level):
    summary = vk("install", "whisper", env=BUILD_CACHE).stdout
    assert str(launcher) in summary

    done = engines.transcribe(launcher)

    assert engines.JFK in done.stdout
    assert f"libggml-cpu-{best_level}.so" in done.stderr
    assert "variantkit:" not in done.stderr


@pytest.mark.usefixtures("installed")
def test_whispers_flash_attention_agrees_with_its_plain_attention(launcher, tmp_path):
    """At this context, attending to the padding would move a token's probability by 0.18."""

    def probabilities(attention):
        engines.transcribe(launcher, attention, "-ac", "600", "-bo", "1", "-nf", "-nt", "-ojf", "-of", tmp_path / "out")
        segments = json.loads((tmp_path / "out.json").read_text())["transcription"]
        return [token["p"] for segment in segments for token in segment["tokens"]]

    assert probabilities("--flash-attn") == pytest.approx(probabilities("--no-flash-attn"), abs=0.01)


@pytest.mark.builds
def test_llama_server_answers_a_chat_request(home, hub):
    """With the portable toolchain: llama's many C++ libraries are the hard case for its linked-in runtime."""
    vk("toolchain", "portable", env=BUILD_CACHE)
    vk("install", "llama", "--toolchain", "portable", env=BUILD_CACHE)
    port = free_port()
    command = [home / "engines/llama/run.sh", "-m", engines.model("llama"), "--port", str(port), "-c", "512", "-t", "2"]
    question = {
        "messages": [{"role": "user", "content": "What is the capital of France?"}],
        "temperature": 0,
        "max_tokens": 24,
    }

    def is_ready():
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/health", timeout=30).ok

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(is_ready)
            answer = requests.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=question, timeout=300).json()
            mappings = Path(f"/proc/{server.pid}/smaps").read_text()
        finally:
            server.kill()

    assert "Paris" in answer["choices"][0]["message"]["content"]
    assert ("hg" in mappings.split()) == Path("/sys/kernel/mm/transparent_hugepage").exists()
    example = vk_json("pull", "llama")[0]
    hub.files[example["files"][0].removeprefix("hf:")] = engines.model("llama")
    assert "weights in CPU" in vk("verify", "llama", "--model", example["name"]).stdout
    prompt = ["-p", "The capital of France is", "-n", "8", "-c", "512", "--temp", "0", "-no-cnv"]
    assert "Paris" in vk("run", "llama-completion", "--model", example["name"], "--", *prompt).stdout


@pytest.mark.parametrize(("cpu", "level"), [("Denverton", "sse42"), ("qemu64", "x64"), ("SandyBridge", "sandybridge")])
def test_an_older_cpu_gets_its_level_and_computes(whisper_parts, launcher, cpu, level):
    assert vk_json("install", "whisper", "--from", f"oci:{whisper_parts}", env=emulated(cpu))["cpu"] == level

    log = run(launcher, *engines.brief_compute(), env=emulated(cpu)).stderr

    assert f"libggml-cpu-{level}.so" in log
    assert "encode time =     0.00" not in log
    assert "encode time" in log


def test_avx_that_the_os_has_not_enabled_does_not_count(whisper_parts):
    chosen = vk_json("select", "whisper", "--from", f"oci:{whisper_parts}", env=emulated("Haswell,-xsave"))
    assert chosen["cpu"] == "sse42"


def test_a_native_install_falls_back_where_an_avx2_build_dies(installed, home, launcher, best_level):
    log = run(launcher, *engines.brief_compute(), env=emulated("Denverton")).stderr
    assert f"variantkit: cannot use {best_level}: this CPU lacks avx. Using x64." in log
    assert "encode time" in log

    # The same engine with no check before its AVX2 code, as an ordinary build has none.
    library = home / "engines/whisper/installs" / installed["id"] / "lib"
    (library / "variantkit.conf").write_text(f"engine whisper\ncpu unchecked libggml-cpu-{best_level}.so\n")
    module = library / f"libggml-cpu-{best_level}.so"
    unscored = module.read_bytes().replace(b"ggml_backend_score", b"ggml_backend_s____")
    module.unlink()
    module.write_bytes(unscored)
    run(launcher, *engines.brief_compute(), env=emulated("Denverton"), status=-signal.SIGILL, cwd=home)


@pytest.mark.usefixtures("installed")
def test_a_module_in_the_working_directory_is_not_loaded(launcher, tmp_path):
    source = '#include <stdio.h>\n__attribute__((constructor)) static void mark(void) { fopen("loaded", "w"); }'
    for name in ("libggml-cpu-evil.so", "libggml-cuda.so", "libggml-base.so.0"):
        compile_c(tmp_path / "work" / name, source, "-shared", "-fPIC")

    run(launcher, "--help", cwd=tmp_path / "work", env={"GGML_BACKEND_PATH": "./libggml-cuda.so"})

    assert not (tmp_path / "work/loaded").exists()
    run("true", cwd=tmp_path / "work", env={"LD_PRELOAD": "./libggml-cuda.so"})
    assert (tmp_path / "work/loaded").exists()


@pytest.mark.usefixtures("installed")
def test_threads_that_share_a_core_give_way(launcher, tmp_path):
    need("taskset")
    spy = compile_c(tmp_path / "spy.so", "void _exit(int); int sched_yield(void) { _exit(42); }", "-shared", "-fPIC")
    on_one_core = ["taskset", "-c", min(os.sched_getaffinity(0)), launcher, *engines.brief_compute()]
    run(*on_one_core, "-t", "1", env={"LD_PRELOAD": spy})
    run(*on_one_core, "-t", "2", env={"LD_PRELOAD": spy}, status=42)


@pytest.mark.usefixtures("whisper_parts")
def test_a_wheel_works_outside_the_checkout(tmp_path, launcher):
    need("git")
    copy = tmp_path / "copy"
    tracked = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).stdout
    copy.mkdir()
    run("cp", "--parents", "--no-dereference", *tracked.splitlines(), copy, cwd=REPOSITORY)
    engines.commit_all(copy)
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, f"git+file://{copy}")
    run("rm", "-rf", copy)
    # -S keeps the development install's import hook out; its directories still supply the dependencies.
    dependencies = [path for path in sys.path if path.endswith("site-packages")]
    env = BUILD_CACHE | {"PYTHONPATH": ":".join([str(site), *dependencies])}

    done = run(sys.executable, "-S", "-m", "variantkit", "install", "whisper", "--json", cwd=tmp_path, env=env)

    assert json.loads(done.stdout)["proven"]
    assert (site / "variantkit/bin/variantkit-probe").is_file()
    assert "usage" in run(launcher, "--help").text
