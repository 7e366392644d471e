"""Results as the tables and the chart of docs/performance.md."""

import math
from html import escape


def _number(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _figure(summary, unit):
    spread = f" ({_number(summary['low'])} to {_number(summary['high'])}, {summary['runs']} runs)"
    return f"{_number(summary['median'])} {unit}{spread if summary['runs'] > 1 else ''}"


def table(rows):
    """Every figure with its range and target, for the terminal."""
    lines = ["| What | variantkit | Beside | Its figure | Ratio | Target |", "|---|---|---|---|--:|---|"]
    for row in rows:
        kind = "speed" if row["target"].startswith(">") else "cost"
        bound = f"{'at least' if kind == 'speed' else 'at most'} {row['target'][2:]}"
        target = f"{bound}: {'met' if row['met'] else '**missed**'}"
        cells = (row["what"], _figure(row["ours"], row["unit"]), row["beside"], _figure(row["theirs"], row["unit"]))
        noise = " ({:.2f} to {:.2f})".format(*row["interval"]) if "interval" in row else ""
        lines.append(f"| {' | '.join(cells)} | {row['ratio']:.2f}x {kind}{noise} | {target} |")
    return "\n".join(lines)


def is_headline(row):
    """The page shows the published build beside its main peer. results.json has every row."""
    if row["what"].endswith("(host)") or row["beside"] == "a tenth of that":
        return False
    return not row["met"] or not row["beside"].startswith(("@node-llama-cpp", "cyllama"))


def _label(row):
    return row["what"].removesuffix(" (portable)")


def _short_row(row):
    ours, theirs = (f"{_number(row[side]['median'])} {row['unit']}" for side in ("ours", "theirs"))
    ratio = f"{row['ratio']:.2f}x {'speed' if row['target'].startswith('>') else 'cost'}"
    noise = " ({:.2f}-{:.2f})".format(*row["interval"]) if "interval" in row else ""
    missed = "" if row["met"] else f", **misses** {row['target'][2:]}x"
    return f"| {_label(row)} | {ours} | {row['beside']}: {theirs} | {ratio}{noise}{missed} |"


def _gain(row):
    """What one program adds to another's time can be nothing, or less."""
    if row["target"].startswith(">"):
        return row["ratio"]
    return 1 / row["ratio"] if row["ratio"] > 0 else math.inf


def chart(rows):
    """How many times better variantkit is, as published. The line marks a tie."""
    gains = [(row, _gain(row)) for row in rows if row["beside"] != "the limit"]
    left, unit, longest, height = 480, 50, 6, 24 * len(gains) + 40
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="18">times better than the peer</text>',
    ]
    for place, (row, gain) in enumerate(gains):
        top, width = 30 + 24 * place, unit * min(gain, longest)
        label = escape(f"{_label(row)}, beside {row['beside']}")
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
    table_lines = ["| What | variantkit | Compared with | Ratio |", "|---|--:|---|---|", *map(_short_row, rows)]
    return "\n".join([f"## {title}", "", f"On {cpus}.", "", *table_lines, ""])
