"""Runs the named benchmarks, or all, and writes the table and chart of docs/performance.md."""

import compileall
import json
import math
import re
import sys
from html import escape

import bridge_cost
import build_cost
import engine_speed
import limits
import start_up
import tool_speed
import transfer
from harness import WORK
from support.tools import REPOSITORY

BENCHMARKS = (
    engine_speed.whisper,
    engine_speed.llama,
    bridge_cost.bridge,
    build_cost.build,
    build_cost.cold,
    build_cost.requests,
    start_up.launch,
    start_up.detect,
    transfer.install,
    transfer.download,
    tool_speed.audit,
    tool_speed.doctor,
    limits.limits,
)
RESULTS = REPOSITORY / "benchmarks/results.json"
PAGE = REPOSITORY / "docs/performance.md"


def _number(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _figure(summary, unit):
    spread = f" ({_number(summary['low'])} to {_number(summary['high'])}, {summary['runs']} runs)"
    return f"{_number(summary['median'])} {unit}{spread if summary['runs'] > 1 else ''}"


def table(rows):
    lines = ["| What | variantkit | Beside | Its figure | Ratio | Target |", "|---|---|---|---|--:|---|"]
    for row in rows:
        kind = "speed" if row["target"].startswith(">") else "cost"
        bound = f"{'at least' if kind == 'speed' else 'at most'} {row['target'][2:]}"
        target = f"{bound}: {'met' if row['met'] else '**missed**'}"
        cells = (row["what"], _figure(row["ours"], row["unit"]), row["beside"], _figure(row["theirs"], row["unit"]))
        lines.append(f"| {' | '.join(cells)} | {row['ratio']:.2f}x {kind} | {target} |")
    return "\n".join(lines)


def _gain(row):
    """What one program adds to another's time can be nothing, or less."""
    if row["target"].startswith(">"):
        return row["ratio"]
    return 1 / row["ratio"] if row["ratio"] > 0 else math.inf


def chart(rows):
    """One bar for each comparison: how many times better variantkit is. The line marks a tie."""
    gains = [(row, _gain(row)) for row in rows if row["beside"] not in ("the limit", "a tenth of that")]
    left, unit, longest, height = 480, 50, 6, 24 * len(gains) + 40
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="18">times better than the peer</text>',
    ]
    for place, (row, gain) in enumerate(gains):
        top, width = 30 + 24 * place, unit * min(gain, longest)
        label = escape(f"{row['what']}, beside {row['beside']}")
        colour, remark = ("#3b7ea1", "") if row["met"] else ("#c4820e", " (target missed)")
        figure = f"{gain:.2f}" if gain < math.inf else "no cost"
        shapes += [
            f'<text x="{left - 8}" y="{top + 13}" text-anchor="end">{label}</text>',
            f'<rect x="{left}" y="{top}" width="{width:.0f}" height="17" fill="{colour}"/>',
            f'<text x="{left + width + 6:.0f}" y="{top + 13}">{figure}{remark}</text>',
        ]
    shapes.append(f'<path d="M{left + unit} 26V{height - 10}" stroke="black" stroke-dasharray="3"/>')
    size = f'width="{left + unit * longest + 130}" height="{height}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
            *shapes,
            "</svg>\n",
        ]
    )


def main(names):
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    if set(names) - known.keys():
        raise SystemExit(f"Choose from: {', '.join(known)}")
    WORK.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(REPOSITORY / "src", quiet=1)  # as pip does, except in an editable install
    for name in names or known:
        if name in ("install", "download", "audit") and not transfer.PARTS.exists():
            print(f"Skipping {name}: it needs the ROCm parts from `tests/run --gpu-compile`.")
            continue
        measured = known[name]()
        print(table(measured), flush=True)
        results = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | {name: measured}
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
        rows = [row for each in known for row in results.get(each, [])]
        before, _, after = re.split(r"(?s)(?<=<!-- results -->\n)(.*)(?=<!-- end -->)", PAGE.read_text())
        PAGE.write_text(f"{before}{table(rows)}\n{after}")
        PAGE.with_suffix(".svg").write_text(chart(rows))


if __name__ == "__main__":
    main(sys.argv[1:])
