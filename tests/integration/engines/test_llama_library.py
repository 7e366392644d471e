"""llama's thread counts and its library, with the build that test_main_job.py makes."""

import json
import sys
from pathlib import Path

import pytest
from support import engines
from support.cgroups import in_cgroup, sixteen_cpus
from support.embedding import compile_against
from support.tools import BUILD_CACHE, run, vk

pytestmark = pytest.mark.builds

ONE_CPU = {"cpu.max": "150000 100000"}
EMBEDDER = """
#include <llama.h>
#include <mtmd.h>
int main(int argc, char **argv) {
    struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) return 3;
    struct llama_context_params params = llama_context_default_params();
    struct llama_context *context = llama_init_from_model(model, params);
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
    const char prompt[] = "The capital of France is";
    llama_token tokens[16];
    const int count = llama_tokenize(vocab, prompt, sizeof prompt - 1, tokens, 16, false, false);
    if (llama_decode(context, llama_batch_get_one(tokens, count)) != 0) return 4;
    char piece[32] = "";
    llama_token_to_piece(vocab, llama_sampler_sample(llama_sampler_init_greedy(), context, -1), piece, 31, 0, false);
    printf("%d %d %d%s", params.n_threads, params.n_threads_batch, mtmd_context_params_default().n_threads, piece);
}
"""


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    env = BUILD_CACHE | {"VARIANTKIT_HOME": tmp_path_factory.mktemp("llama")}
    vk("toolchain", "portable", env=env)
    vk("install", "llama", "--toolchain", "portable", env=env)
    return env["VARIANTKIT_HOME"] / "engines/llama/current"


@pytest.fixture
def eight_cores(tmp_path):
    """A command prefix for llama, which counts the distinct sets of siblings in sysfs."""
    for cpu in range(16):
        (topology := tmp_path / f"cpus/cpu{cpu}/topology").mkdir(parents=True)
        (topology / "thread_siblings").write_text(f"{3 << cpu // 2 * 2:04x}\n")
    return ["sh", "-c", 'mount --bind "$0" /sys/devices/system/cpu && exec "$@"', tmp_path / "cpus"]


def test_its_default_is_its_own_until_a_limit_cuts_it(llama, eight_cores, tmp_path):
    if "hybrid_cpu" in Path("/proc/cpuinfo").read_text():
        pytest.skip("on a hybrid CPU llama asks each core, and ignores sysfs")
    large = sixteen_cpus(tmp_path)

    def default(quota, mask):
        command = [*eight_cores, llama / "bin/llama-bench", "--help"]
        usage = in_cgroup(tmp_path, {"cpu.max": f"{quota} 100000"}, *command, env=large | {"STANDIN_MASK": mask})
        return next(line for line in usage.stdout.splitlines() if "--threads" in line).split()[-1].strip(")")

    assert [default("max", 16), default(1200000, 16), default(600000, 16), default("max", 5)] == ["8", "8", "6", "5"]


@pytest.mark.parametrize(
    ("arguments", "env", "threads"), [([], {}, 1), (["-t", "2"], {}, 2), ([], {"LLAMA_ARG_THREADS": 2}, 2)]
)
def test_it_generates_within_the_quota_unless_told_otherwise(llama, eight_cores, tmp_path, arguments, env, threads):
    brief = ["-m", engines.model("llama"), "-p", "Hi", "-n", "1", "-c", "64", "-no-cnv", "-v", *arguments]
    log = in_cgroup(tmp_path, ONE_CPU, *eight_cores, llama / "bin/llama-completion", *brief, env=env).stderr
    assert f"n_threads = {threads} (n_threads_batch = {threads})" in log


def test_perplexity_which_takes_one_cpu_for_itself_runs_on_one(llama, tmp_path):
    (tmp_path / "text").write_text(f"{engines.JFK}. " * 8)
    brief = ["-m", engines.model("llama"), "-f", tmp_path / "text", "-c", "32", "-b", "32", "--chunks", "1"]
    assert "PPL = " in in_cgroup(tmp_path, ONE_CPU, llama / "bin/llama-perplexity", *brief).text


def test_a_c_program_that_loads_no_backend_generates(llama, tmp_path):
    program = compile_against(llama, "mtmd", tmp_path / "embedder", EMBEDDER)
    assert in_cgroup(tmp_path, ONE_CPU, program, engines.model("llama")).stdout == "1 1 1 Paris"


def test_without_its_required_gpu_python_gets_no_device_and_lives(llama, tmp_path):
    run("cp", "-a", llama / "lib", tmp_path / "lib")
    with (tmp_path / "lib/variantkit.conf").open("a") as conf:
        conf.write("required yes\ngpu cuda12-sm75 CUDA libggml-cuda-gone.so\n")
    script = (
        "import ctypes, sys; l = ctypes.CDLL(sys.argv[1]); l.llama_backend_init(); print(l.ggml_backend_dev_count())"
    )

    done = run(sys.executable, "-c", script, tmp_path / "lib/libllama.so")

    assert (json.loads(done.stdout), "cannot use cuda12-sm75" in done.stderr) == (0, True)
    program = compile_against(llama, "mtmd", tmp_path / "embedder", EMBEDDER)
    run(program, engines.model("llama"), env={"LD_PRELOAD": tmp_path / "lib/libllama.so"}, status=3)
    run(tmp_path / "lib/llama-server", "-m", engines.model("llama"), status=69)
