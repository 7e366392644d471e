"""Results as the tables and the chart of docs/performance.md."""

import math
from html import escape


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
        noise = " ({:.2f} to {:.2f})".format(*row["interval"]) if "interval" in row else ""
        lines.append(f"| {' | '.join(cells)} | {row['ratio']:.2f}x {kind}{noise} | {target} |")
    return "\n".join(lines)


def _gain(row):
    """What one program adds to another's time can be nothing, or less."""
    if row["target"].startswith(">"):
        return row["ratio"]
    return 1 / row["ratio"] if row["ratio"] > 0 else math.inf


def chart(rows):
    """How many times better variantkit is, as published. The line marks a tie."""
    gains = [
        (row, _gain(row))
        for row in rows
        if row["beside"] not in ("the limit", "a tenth of that") and not row["what"].endswith("(host)")
    ]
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


def section(title, rows):
    cpus = " and ".join(dict.fromkeys(row["cpu"] for row in rows))
    return f"### {title}\n\nOn {cpus}.\n\n{table(rows)}\n"
