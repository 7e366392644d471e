"""Which sightings are faults: not quoted, not got over, and not the consequence of another. Pure."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from variantkit.doctor.crashes.clues import Sighting
from variantkit.doctor.crashes.derived import derived_values, quota_at
from variantkit.doctor.crashes.patterns import CausePattern, signatures
from variantkit.doctor.crashes.timeline import Span, Timeline
from variantkit.model.base import version_key

_FEW = 4


@dataclass
class Fault:
    """One event, however many lines tell of it."""

    signature: CausePattern
    first: Sighting
    attempt: Span
    evidence: list[Sighting] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)

    def agrees_with(self, sighting: Sighting) -> bool:
        telling = sighting.values.keys() & self.values.keys() - set(self.signature.varies)
        return all(self.values[name] == sighting.values[name] for name in telling)

    def add(self, sighting: Sighting) -> None:
        self.evidence.append(sighting)
        self.values = sighting.values | self.values
        for name in sighting.values.keys() & set(self.signature.varies):
            self.values[name] = max(self.values[name], sighting.values[name], key=version_key)


def _is_in_chat(sighting: Sighting, timeline: Timeline) -> bool:
    """In a prompt or an answer of several lines, which then ends as it should."""
    # A crash may cut an answer short, and the next run may end one. A prompt is printed whole.
    for opening, closing, cuts in (("turn_start", "turn_end", ()), ("answer_start", "answer_end", ("death",))):
        alive = timeline.around(sighting.at, "boot", "start", *cuts)
        opened = timeline.within(opening, Span(alive.start, sighting.at))
        closed = timeline.within(closing, Span(opened[-1].at, alive.end)) if opened else []
        if closed and closed[0].at > sighting.at:
            return True
    return False


def _was_got_over(sighting: Sighting, signature: CausePattern, timeline: Timeline) -> bool:
    rest = Span(sighting.at, timeline.around(sighting.at + len(sighting.found), "boot", "death").end)
    return any(timeline.within(fact, rest) for fact in signature.recovered_by)


def _faults_of(signature: CausePattern, timeline: Timeline) -> Iterator[Fault]:
    warnings = timeline.within(signature.warning_clue)
    lasting = [each for each in warnings if not _was_got_over(each, signature, timeline)]
    fault = None
    for sighting in sorted([*timeline.within(signature.fatal_clue), *lasting], key=lambda each: each.at):
        attempt = timeline.attempt(sighting.at)
        earlier = Span(timeline.session(sighting.at).start, sighting.at)
        causes = [timeline.within(fact, earlier) for fact in signature.after]
        is_ruled_out = any(timeline.within(fact, attempt) for fact in signature.unless)
        if not all(causes) or is_ruled_out or _is_in_chat(sighting, timeline):
            continue
        if fault and (fault.attempt != attempt or not fault.agrees_with(sighting)):
            yield fault
            fault = None
        fault = fault or Fault(signature, sighting, attempt)
        for each in (sighting, *(seen[-1] for seen in causes)):
            fault.add(each)
    if fault:
        yield fault


def _is_complete(fault: Fault, timeline: Timeline) -> bool:
    """Adds the values that other lines give, and those that follow from them."""
    for fact in fault.signature.uses:
        if seen := timeline.nearest(fact, fault.first, fault.attempt):
            fault.add(seen)
    if "threads" in fault.values and (quota := quota_at(fault.first, timeline)):
        fault.add(quota)
    derived = derived_values(fault.values, fault.first, timeline)
    fault.values |= derived or {}
    return derived is not None and fault.values.keys() >= set(fault.signature.requires)


def _stretch(fault: Fault, timeline: Timeline) -> Span:
    """That in which one fault may be the consequence of another. A program that serves again has got over the first."""
    return timeline.around(fault.first.at, "boot", "start", "serving")


def find_faults(timeline: Timeline) -> list[Fault]:
    """In order. Of one that repeats with the same values, only the first and last few."""
    faults = [fault for each in signatures() for fault in _faults_of(each, timeline) if _is_complete(fault, timeline)]
    in_session = {(fault.signature.id, timeline.session(fault.first.at)) for fault in faults}
    explained = {_stretch(fault, timeline) for fault in faults if not fault.signature.weak}
    repeats: dict[tuple[str, ...], list[Fault]] = defaultdict(list)
    for fault in faults:
        signature, session = fault.signature, timeline.session(fault.first.at)
        is_explained = any((cause, session) in in_session for cause in signature.explained_by)
        if not is_explained and not (signature.weak and _stretch(fault, timeline) in explained):
            repeats[signature.id, *fault.values.values()].append(fault)
    own = [fault for alike in repeats.values() for fault in (*alike[:_FEW], *alike[_FEW:][-_FEW:])]
    return sorted(own, key=lambda fault: fault.first.at)
