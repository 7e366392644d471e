"""Why the other parts were not chosen, as lines to read."""

from collections.abc import Callable, Iterable

from variantkit.model.verdict import Cause
from variantkit.select.selection import Rejection, Selection


def _grouped(rejected: Iterable[Rejection], key: Callable[[Rejection], str]) -> dict[str, list[Rejection]]:
    groups: dict[str, list[Rejection]] = {}
    for rejection in rejected:
        groups.setdefault(key(rejection), []).append(rejection)
    return groups


def in_full(selection: Selection) -> list[str]:
    by_reason = _grouped(selection.rejected, lambda rejection: rejection.reason)
    return [f"{', '.join(each.part for each in group)}: {reason}" for reason, group in by_reason.items()]


def _nearest(group: list[Rejection]) -> Rejection:
    """Levels are listed best first, so of those that do not run the last came nearest."""
    return max(reversed(group), key=lambda rejection: rejection.cause)


def in_brief(selection: Selection) -> list[str]:
    """One line for the CPU levels that do not run, and one for each runtime that is not used."""
    chosen = selection.gpus[0].part.runtime if selection.gpus else None
    levels = [each for each in selection.rejected if not each.runtime and each.cause != Cause.OUTRANKED]
    gpus = [each for each in selection.rejected if each.runtime not in (None, chosen)]
    lines = []
    if levels:
        nearest = _nearest(levels)
        others = f". Of the other levels, {len(levels) - 1} cannot run here" if len(levels) > 1 else ""
        lines.append(f"{nearest.part}: {nearest.reason}{others}")
    runtimes: dict[str, list[str]] = {}
    for runtime, group in _grouped(gpus, lambda rejection: rejection.runtime or "").items():
        nearest = _nearest(group)
        is_absent = nearest.cause == Cause.NO_DEVICE and chosen
        runtimes.setdefault("no driver for it reports a device" if is_absent else nearest.reason, []).append(runtime)
    return lines + [f"{', '.join(names)}: {reason}" for reason, names in runtimes.items()]
