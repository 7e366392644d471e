"""What it costs to start an engine, and to detect the machine."""

import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from engine_speed import ours
from harness import VARIANTKIT, WORK, interleaved, limit, measure, row
from support import gpu_tables
from support.tools import REPOSITORY, compile_c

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
exec "$here/empty" "$level" "$@"
"""


def seconds(*command):
    return measure(*command).seconds


def launch():
    """The engine is replaced by the loader alone, so that its checks count and loading a module does not."""
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        engine = shutil.copytree(ours("whisper").parent, Path(scratch, "whisper"), symlinks=True)
        conf, native = engine / "current/lib/variantkit.conf", REPOSITORY / "build/native/core"
        conf.write_text(re.sub(r"libggml\S+", "-", conf.read_text()))
        sources = [*native.glob("loader/*.c"), native / "cpu_features.c", f"-I{native}"]
        sources.append("-DVARIANTKIT_WITHOUT_GGML_HEADERS")
        compile_c(engine / "current/lib/whisper-cli", LOADER_ALONE, *sources)
        export = shutil.copytree(engine / "current", Path(scratch, "export"))
        table = gpu_tables.table_conf(gpu_tables.published_parts("linux/x86_64"))
        (export / "lib/variantkit.conf").write_text(re.sub(r"libggml\S+", "-", table))
        empty, peer = compile_c(Path(scratch, "empty"), "int main(void) {}"), Path(scratch, "peer.sh")
        peer.write_text(GREPPING_LAUNCHER)
        peer.chmod(0o755)
        programs = {"own": engine / "run.sh", "export": export / "run.sh", "peer": peer, "empty": empty}
        samples = interleaved({name: partial(seconds, program) for name, program in programs.items()}, 300)
    bare = sorted(samples["empty"])[150]
    added = {name: [1000 * (value - bare) for value in values] for name, values in samples.items()}
    return [
        row("run.sh and the loader's checks", "ms", added["own"], "a bash launcher that greps", added["peer"], "<=0.2"),
        limit("the same in an export of every part, with no GPU", "ms", added["export"], 5),
    ]


def detect():
    peer = partial(seconds, sys.executable, "-c", "import cpuinfo; cpuinfo.get_cpu_info()")
    samples = interleaved({"ours": partial(seconds, VARIANTKIT, "detect", "--json"), "peer": peer}, 11)
    return [row("detect --json", "s", samples["ours"], "py-cpuinfo", samples["peer"], "<=0.3")]
