"""Results as the manual's tables and chart."""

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
    """The pages show the published build. results.json has every row."""
    return not row["what"].endswith("(host)") and row["beside"] != "a tenth of that"


def _label(row):
    return row["what"].removesuffix(" (portable)")


def _is_within_noise(row):
    return "interval" in row and row["ratio"] >= float(row["target"][2:])


def _verdict(row):
    return "" if row["met"] else f", {'may miss' if _is_within_noise(row) else '**misses**'} {row['target'][2:]}x"


def _short_row(row):
    ours, theirs = (f"{_number(row[side]['median'])} {row['unit']}".strip() for side in ("ours", "theirs"))
    digits = max(2, len(row["target"].partition(".")[2]))
    ratio = f"{row['ratio']:.{digits}f}x {'speed' if row['target'].startswith('>') else 'cost'}"
    noise = " ({:.2f}-{:.2f})".format(*row["interval"]) if "interval" in row else ""
    return f"| {_label(row)} | {ours} | {row['beside']}: {theirs} | {ratio}{noise}{_verdict(row)} |"


def chart(rows):
    """How many times as fast variantkit is as the first peer of each row. The line marks a tie."""
    first_peers = {row["what"]: row for row in reversed(rows)}
    shown = (row for row in rows if row is first_peers[row["what"]] or row["what"].startswith("geometric"))
    gains = [(row, row["ratio"]) for row in shown if row["target"].startswith(">")]
    left, unit, longest, height = 420, 70, 5, 16 * len(gains) + 40
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="18">times as fast as the peer</text>',
    ]
    for place, (row, gain) in enumerate(gains):
        top, width = 30 + 16 * place, unit * min(gain, longest)
        label = escape(f"{_label(row)}, beside {row['beside']}")
        colour, remark = ("#3b7ea1", "") if row["met"] or _is_within_noise(row) else ("#c4820e", " (target missed)")
        shapes += [
            f'<text x="{left - 8}" y="{top + 11}" text-anchor="end">{label}</text>',
            f'<rect x="{left}" y="{top}" width="{width:.0f}" height="13" fill="{colour}"/>',
            f'<text x="{left + width + 6:.0f}" y="{top + 11}">{gain:.2f}{remark}</text>',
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


def row_for_each(rows):
    return ["| What | variantkit | Compared with | Ratio |", "|---|--:|---|---|", *map(_short_row, rows)]


def _cell(row):
    if row is None:
        return ""
    return f"{_number(row['theirs']['median'])} ({row['ratio']:.2f}x{_verdict(row)})"


def column_for_each_peer(rows):
    peers, lines = list(dict.fromkeys(row["beside"] for row in rows)), []
    for what, first in {row["what"]: row for row in rows}.items():
        cells = (
            _cell(next((row for row in rows if (row["what"], row["beside"]) == (what, peer)), None)) for peer in peers
        )
        lines.append(f"| {what} | {_number(first['ours']['median'])} {first['unit']} | {' | '.join(cells)} |")
    return [f"| What | variantkit | {' | '.join(peers)} |", f"|---|{'--:|' * (1 + len(peers))}", *lines]


def section(title, rows, table_of):
    cpus = " and ".join(dict.fromkeys(row["cpu"] for row in rows))
    return "\n".join([f"## {title}", "", f"On {cpus}.", "", *table_of(rows), ""])
