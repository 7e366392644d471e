"""A report as Markdown. Pure."""

import re
from collections.abc import Iterable, Sequence

from variantkit.manage.report import InferenceFacts, Report
from variantkit.selftest.operators import OperatorResult

# Anything but letters, digits and harmless marks; and a colon, an underscore or www. where it can mean something.
_MARKUP = re.compile(r"""[^\w ,.:;()/+='"%-]|(?<!sha256):(?! )|(?<![^\W_])_|_(?![^\W_])|www\.""", re.IGNORECASE)


def _fence(text: str, shortest: int) -> str:
    return max(["`" * (shortest - 1), *re.findall("`+", text)], key=len) + "`"


def code_block(text: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}\n{text.strip()}\n{fence}"


def _inline(text: str) -> str:
    """As code unless it is plain: backslashes would not keep GitHub from linking an address or calling an @name."""
    line = " ".join(text.split())
    if not _MARKUP.search(line):
        return line
    fence, padding = _fence(line, 1), " " if "`" in line else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def _row(cells: Sequence[str]) -> str:
    escaped = (_inline(cell).replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(escaped)} |"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join([_row(header), "|---" * len(header) + "|", *map(_row, rows)])


def _verdict(report: Report) -> str:
    if report.failure:
        return f"**Failed.** {_inline(report.failure)}"
    return f"**Passed** on {_inline(' and '.join(report.tested.values()))}."


def _machine(report: Report) -> str:
    rows = [
        ("Date", report.date),
        ("variantkit", report.variantkit),
        ("Release", report.digest or "built from source"),
        ("System", report.system),
        ("Processor", report.processor),
        ("CPU level", report.cpu),
        ("GPU part", report.gpu),
    ]
    for device in report.devices:
        memory = f", {device.memory_mib} MiB" if device.memory_mib else ""
        facts = f"{device.name}: {device.kind}{memory}, driver {device.driver or 'unknown'}"
        rows.append((f"Device ({device.runtime})", facts))
    return _table(("Fact", "Value"), rows)


def _parts(report: Report) -> str:
    rows = [(part.name, part.key[:12], "; ".join([part.toolchain, *part.compilers])) for part in report.parts]
    return _table(("Part", "Key", "Toolchain"), rows)


def _cell(result: OperatorResult) -> str:
    if result.error is None:
        return result.outcome
    return f"{result.error:.1e}" if result.outcome == "passed" else f"{result.outcome}: {result.error:.1e}"


def _self_test(report: Report) -> list[str]:
    cells = {(result.operator, result.device): _cell(result) for result in report.operators}
    operators = dict.fromkeys(result.operator for result in report.operators)
    header = ("Operator", *(f"{name} ({description})" for name, description in report.tested.items()))
    rows = [(operator, *(cells.get((operator, name), "-") for name in report.tested)) for operator in operators]
    return ["### Self-test", "Normalised mean squared error. Each case has its own limit.", _table(header, rows)]


def _inference(inference: InferenceFacts, tested: dict[str, str]) -> list[str]:
    places = [f"{name} ({tested[name]})" if name in tested else name for name in inference.weights_in]
    rows = [
        ("Model", ", ".join(inference.models)),
        ("Weights in", ", ".join(places) or "no buffer that the log names"),
        ("Time, with loading", f"{inference.seconds:.2f} s"),
        ("Result", inference.failure or "passed"),
    ]
    output = code_block(inference.output) if inference.output else "It printed nothing on stdout."
    return ["### Inference on the recipe's test input", _table(("Fact", "Value"), rows), output]


def markdown(report: Report) -> str:
    title = _inline(f"{report.engine} {report.release}")
    blocks = [f"## {title}", _verdict(report), _machine(report), _parts(report)]
    if report.operators:
        blocks += _self_test(report)
    if report.inference:
        blocks += _inference(report.inference, report.tested)
    return "\n\n".join(blocks)
