"""What it costs to start an engine, and to detect the machine."""

import re
import shlex
import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import builds
from builds import TOOLCHAINS
from harness import VARIANTKIT, WORK, interleaved, limit, measure, row
from support import engines, gpu_tables
from support.hub import loopback_hub
from support.tools import REPOSITORY, compile_c, run

LOADER_ALONE = """
#include "ggml_api.h"
ggml_backend_reg_t ggml_backend_load(const char *path) { return 0; }
ggml_backend_reg_t ggml_backend_reg_by_name(const char *name) { return (ggml_backend_reg_t)name; }
void ggml_backend_unload(ggml_backend_reg_t backend) {}
size_t ggml_backend_reg_dev_count(ggml_backend_reg_t backend) { return 0; }
ggml_backend_dev_t ggml_backend_reg_dev_get(ggml_backend_reg_t backend, size_t place) { return 0; }
const char *ggml_backend_dev_description(ggml_backend_dev_t device) { return ""; }
int main(void) { ggml_backend_load_all(); }
"""
GREPPING_LAUNCHER = """\
#!/bin/bash
here=$(dirname "$(realpath "$0")")
level=fallback
for isa in avx avx2 avx512f; do
  if grep -q -e "\\s$isa\\s" /proc/cpuinfo; then level=$isa; fi
done
LEVEL=$level exec {program} "$@"
"""


def milliseconds(*command, env=None):
    return 1000 * measure(*command, env=env).seconds


def _added(samples, base):
    typical = statistics.median(base)
    return [value - typical for value in samples]


def _launcher_rows(scratch):
    native, peer = builds.native("whisper").programs / "whisper-cli", scratch / "peer.sh"
    peer.write_text(GREPPING_LAUNCHER.format(program=shlex.quote(str(native))))
    peer.chmod(0o755)
    programs = {name: builds.ours("whisper", name).with_name("run.sh") for name in TOOLCHAINS}
    programs |= {"native": native, "peer": peer}
    samples = interleaved({name: partial(milliseconds, program, "--help") for name, program in programs.items()}, 300)
    added = {name: _added(values, samples["native"]) for name, values in samples.items()}
    return [
        row(
            f"what run.sh --help adds to the native build's ({name})",
            "ms",
            added[name],
            "a bash launcher that greps",
            added["peer"],
            "<=0.15",
        )
        for name in TOOLCHAINS
    ]


def _export_row(scratch, engine):
    """The engine is replaced by the loader alone, since most parts of the table are planned and not built."""
    export, native = shutil.copytree(engine / "current", scratch / "export"), REPOSITORY / "build/native/core"
    sources = [*native.glob("loader/*.c"), native / "cpu_features.c", f"-I{native}"]
    sources += [native.with_name("os") / f"{name}.c" for name in ("posix", "posix_programs", "linux")]
    compile_c(export / "lib/whisper-cli", LOADER_ALONE, *sources, "-DVARIANTKIT_WITHOUT_GGML_HEADERS")
    table = gpu_tables.table_conf(gpu_tables.published_parts("linux/x86_64"))
    (export / "lib/variantkit.conf").write_text(re.sub(r"libggml\S+", "-", table))
    programs = {"export": export / "run.sh", "empty": compile_c(scratch / "empty", "int main(void) {}")}
    samples = interleaved({name: partial(milliseconds, program) for name, program in programs.items()}, 300)
    what = "run.sh and the loader's choice in an export of every part, with no GPU"
    return limit(what, "ms", _added(samples["export"], samples["empty"]), 5)


def launch():
    engine = builds.ours("whisper", TOOLCHAINS[0]).parent
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        return [*_launcher_rows(Path(scratch)), _export_row(Path(scratch), engine)]


def run_command():
    engine = builds.ours("whisper", TOOLCHAINS[0]).parent
    with tempfile.TemporaryDirectory(dir=WORK) as scratch, loopback_hub(Path(scratch)) as hub:
        hub.files["ggerganov/whisper.cpp/ggml-tiny.bin"] = engines.model("whisper")
        env = hub.env | {"VARIANTKIT_HOME": engine.parents[1], "VARIANTKIT_CACHE": Path(scratch, "cache")}
        run(VARIANTKIT, "pull", "whisper", "tiny", env=env)
        commands = {
            "run": (VARIANTKIT, "run", "whisper", "--", "--help"),
            "named": (VARIANTKIT, "run", "whisper", "--model", "tiny", "--", "--help"),
            "launcher": (engine / "run.sh", "--help"),
            "python": (sys.executable, "-c", "pass"),
        }
        env = {name: value for name, value in env.items() if value}
        samples = interleaved({name: partial(milliseconds, *each, env=env) for name, each in commands.items()}, 101)
    added = _added(samples["run"], samples["launcher"])
    return [
        row("what variantkit run adds to run.sh", "ms", added, "an empty Python", samples["python"], "<=3"),
        row("run --model NAME", "ms", samples["named"], "a plain run", samples["run"], "<=1.1"),
    ]


def detect():
    commands = {
        "ours": (VARIANTKIT, "detect", "--json"),
        "peer": (sys.executable, "-c", "import cpuinfo; cpuinfo.get_cpu_info()"),
    }
    samples = interleaved({name: partial(milliseconds, *command) for name, command in commands.items()}, 11)
    return [row("detect --json", "ms", samples["ours"], "py-cpuinfo", samples["peer"], "<=0.2")]
