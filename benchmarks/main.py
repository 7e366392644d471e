"""Runs the named benchmarks, or all, and writes their tables and the chart in docs/."""

import compileall
import json
import os
import re
import sys

import bridge_cost
import build_cost
import cpuinfo
import limits
import llama_speed
import long_speech
import report
import self_test_cost
import server_speed
import start_up
import tool_speed
import transfer
import upstream_cost
import whisper_speed
import windows_speed
from harness import WORK
from support.tools import REPOSITORY

SPEEDS = {
    "llama-server with no flags": (server_speed.server,),
    "llama in the usual quantisations": (llama_speed.quantisations,),
    "whisper on ten minutes of speech": (long_speech.long_speech,),
}
OTHERS = {
    "whisper on a short recording": (whisper_speed.whisper, whisper_speed.packaged_whispers, whisper_speed.old_cpus),
    "llama with rarer types": (llama_speed.rarer_types,),
    "llama's answers and requests": (llama_speed.perplexity, build_cost.requests),
    "Building": (build_cost.cold, build_cost.build),
    "Starting": (start_up.launch, start_up.run_command, start_up.detect, self_test_cost.self_test),
    "The LocalAI bridge": (bridge_cost.bridge,),
    "Installing and auditing": (transfer.install, transfer.download, tool_speed.audit),
    "Upstream's binaries": (upstream_cost.from_upstream,),
    "Windows' parts under Wine": (windows_speed.under_wine,),
    "Large inputs": (tool_speed.doctor, limits.limits),
}
RESULTS = REPOSITORY / "benchmarks/results.json"
DOCS = REPOSITORY / "docs"


def _this_cpu():
    """A virtual machine's name for its CPU may say little, and the numbers tell which it is."""
    cpu = cpuinfo.get_cpu_info()
    return f"{os.cpu_count()} cores of {cpu['brand_raw']} (family {cpu['family']}, model {cpu['model']})"


def _write_page(name, sections, results, table_of):
    """Returns the rows that it shows."""
    shown = {
        title: [row for each in benchmarks for row in results.get(each.__name__, []) if report.is_headline(row)]
        for title, benchmarks in sections.items()
    }
    tables = "\n".join(report.section(title, rows, table_of) for title, rows in shown.items() if rows)
    before, _, after = re.split(r"(?s)(?<=<!-- results -->\n)(.*)(?=<!-- end -->)", (DOCS / name).read_text())
    (DOCS / name).write_text(before + tables + after)
    return [row for rows in shown.values() for row in rows]


def write_pages(results):
    _write_page("measurements.md", OTHERS, results, report.row_for_each)
    rows = _write_page("performance.md", SPEEDS, results, report.column_for_each_peer)
    (DOCS / "performance.svg").write_text(report.chart(rows))


def main(names):
    known = {benchmark.__name__: benchmark for benchmarks in (SPEEDS | OTHERS).values() for benchmark in benchmarks}
    if set(names) - known.keys():
        raise SystemExit(f"Choose from: {', '.join(known)}")
    WORK.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(REPOSITORY / "src", quiet=1)  # as pip does, except in an editable install
    cpu = _this_cpu()
    for name in names or known:
        if name in ("install", "download", "audit") and not transfer.PARTS.exists():
            print(f"Skipping {name}: it needs the ROCm parts from `tests/run --gpu-compile`.")
            continue
        measured = [row | {"cpu": cpu} for row in known[name]()]
        print(report.table(measured), flush=True)
        results = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | {name: measured}
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
        write_pages(results)


if __name__ == "__main__":
    main(sys.argv[1:])
