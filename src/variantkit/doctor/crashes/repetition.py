"""Finds a model's output in a log, and the places where it repeats a character, a token or a phrase. Pure.

The time is linear in the size of the log. output.toml holds the patterns and the counts.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise

from variantkit.doctor.crashes.patterns import output_rules
from variantkit.doctor.crashes.search import Match
from variantkit.doctor.crashes.text import Piece

_PROBE, _STRIDE = 8, 12
"""Every run of 20 characters holds a whole probe."""
_LONGEST_UNIT = 300
_LONGEST_ANSWER = 20_000
_WIDEST_LINE = 200
"""A longer run is not a banner."""
_NEARBY = 400
_LONGEST_CYCLE = 3
"""In segments of a transcript."""
_KEPT = 3
_SHOWN = 40
_WORD_START = re.compile(r"[<\[]|(?<=[.!?] )\w")
_ANY_WORD_START = re.compile(r"(?<=\W)\w")
_ESCAPED_LINE_END = re.compile(r"\\+n")
_WRAPPED_RUN = re.compile(r"\n(?<=(\S)\n)(?=\1{4})")
_SAME_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)


@dataclass(frozen=True)
class _Run:
    start: int
    end: int
    unit: str

    @property
    def count(self) -> int:
        return (self.end - self.start) // len(self.unit)


@dataclass(frozen=True)
class _Repetition:
    sign: str
    position: int
    """In the piece, on the line to report."""
    unit: str
    excerpt: str


def _from_its_start(unit: str) -> str:
    """A run may be entered in the middle of its unit, as in `he the t`."""
    twice = unit * 2
    found = _WORD_START.search(twice) or _ANY_WORD_START.search(twice, len(unit) - 1)
    return (twice + unit)[found.start() :][: len(unit)] if found else unit


def _runs(text: str) -> Iterator[_Run]:
    """Takes a few characters at every stride, and looks whether the same come again soon after."""
    position = last_end = 0
    while position + _PROBE < len(text):
        again = text.find(text[position : position + _PROBE], position + 1, position + _LONGEST_UNIT + _PROBE)
        if again < 0 or not text.startswith((unit := text[position:again]) * 3, again):
            position += _STRIDE
            continue
        start, end = position, again
        for block in (unit * 64, unit):
            while text.startswith(block, end):
                end += len(block)
        while end < len(text) and text[end] == text[end - len(unit)]:
            end += 1
        while start > last_end and text[start - 1] == text[start - 1 + len(unit)]:
            start -= 1
        yield _Run(start, end, text[start : start + len(unit)])
        position = last_end = end


def _too_many(text: str, run: _Run, place: str, position: int) -> _Repetition | None:
    """`place` names one of the counts in output.toml."""
    unit = _from_its_start(run.unit)
    rule = next(each for each in output_rules().units if each.pattern.fullmatch(unit.replace("\n", " ")))
    if (limit := getattr(rule, place)) is None or run.count < limit:
        return None
    return _Repetition(rule.sign, position, unit.strip(), text[run.start : run.end][: 3 * _SHOWN])


def _in_output(output: str, position: int) -> Iterator[_Repetition]:
    rules, text = output_rules(), _WRAPPED_RUN.sub("", _ESCAPED_LINE_END.sub("\n", output)).strip()
    if rules.short_garbage.fullmatch(text):
        yield _Repetition("repeated_token", position, text[0], text[: 3 * _SHOWN])
        return
    is_one_line = "\n" not in text
    for run in _runs(text):
        place = "ending" if is_one_line and run.end == len(text) else "inside"
        if found := _too_many(text, run, place, position):
            yield found


def _fields(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[str, int]]:
    """Each output with its position. The tokens of a stream are joined into one."""
    rules, tokens, first, last = output_rules(), list[str](), 0, 0
    for found in pattern.finditer(text):
        start, end = found.span("text")
        before, after = text[max(0, start - _NEARBY) : start], text[end : end + _NEARBY]
        line = before.rpartition("\n")[2] + "\0" + after.partition("\n")[0]
        if rules.not_an_answer.search(f"{before[-2 * _SHOWN :]}\0{after[:_SHOWN]}"):
            continue
        if not rules.streamed.search(line):
            yield found["text"], start
            continue
        if tokens and rules.stream_end.search(text, last, start):
            yield "".join(tokens), first
            tokens = []
        first, last = first if tokens else start, end
        tokens.append(found["text"])
    if tokens:
        yield "".join(tokens), first


def _answers(text: str) -> Iterator[tuple[str, int]]:
    """What a program in a terminal prints after a prompt."""
    rules = output_rules()
    for prompt, following in pairwise(chain(rules.answer_start.finditer(text), [None])):
        start = prompt.end() if prompt else len(text)
        limit = min(following.start() if following else len(text), start + _LONGEST_ANSWER)
        end = rules.answer_end.search(text, start, limit)
        answer = text[start : end.start() if end else limit]
        yield answer, start + len(answer) - len(answer.lstrip())


def _in_transcript(text: str, pattern: re.Pattern[str]) -> Iterator[_Repetition]:
    """Repetition inside a segment, and segments that come again and again, alone or in a short cycle."""
    rules, time = output_rules(), ""
    recent: deque[str] = deque(maxlen=_LONGEST_CYCLE)
    streaks = dict.fromkeys(range(1, _LONGEST_CYCLE + 1), 0)
    for found in pattern.finditer(text):
        said, position = found["text"].strip(), found.start("text")
        yield from _in_output(said, position)
        # The same time again is another run on the same recording.
        if rules.not_speech.fullmatch(said) or _clock(found["time"]) <= _clock(time):
            recent.clear()
        time = found["time"]
        is_long = len(said.split(maxsplit=2)) > 2  # noqa: PLR2004
        limit = rules.long_segment_repeats if is_long else rules.short_segment_repeats
        for cycle, streak in streaks.items():
            streaks[cycle] = streak + 1 if len(recent) >= cycle and recent[-cycle] == said else 0
            if streaks[cycle] == cycle * (limit - 1):
                sign = "repeated_phrase" if any(map(str.isalpha, said)) else "repeated_token"
                yield _Repetition(sign, position, said if sign == "repeated_phrase" else said[0], said[: 3 * _SHOWN])
        recent.append(said)


def _clock(time: str) -> tuple[int, str]:
    """Orders the times of one transcript, which all have the same form."""
    return len(re.split("[.,]", time)[0]), time


def _is_banner(line: str, run: _Run, text: str, start: int) -> bool:
    """Whether a row of symbols has a twin nearby, with a message between them."""
    row = line[run.start : run.end][:-2]
    if len(run.unit) > 1 or run.unit.isalnum() or len(row) > _WIDEST_LINE:
        return False
    above = text[max(0, start - _NEARBY) : start - 1].rpartition("\n")
    below = text[start + len(line) + 1 : start + len(line) + _NEARBY].partition("\n")
    is_wrapped = row[:_PROBE] in above[2] or row[:_PROBE] in below[0]
    return row in line[: run.start] or (not is_wrapped and (row in above[0] or row in below[2]))


def _in_other_lines(text: str, quoted: re.Pattern[str]) -> Iterator[_Repetition]:
    """Of lines that differ only in their digits, which is most of a log, only the last is read."""
    rules, lines = output_rules(), text.split("\n")
    shapes = text.encode().translate(_SAME_DIGITS).split(b"\n")
    lengths_before = [0, *accumulate(map(len, lines))]
    for number in dict(zip(shapes, range(len(lines)), strict=True)).values():
        line, start = lines[number], lengths_before[number] + number
        for run in _runs(line):
            stands_out = run.end - run.start > _WIDEST_LINE or rules.line_end.fullmatch(line, run.end)
            if stands_out and (found := _too_many(line, run, "anywhere", start)):
                before = line[max(0, run.start - _LONGEST_ANSWER) : run.start]
                is_data = quoted.search(before.lower()) or rules.data_before.search(before[-_NEARBY:])
                if not is_data and not _is_banner(line, run, text, start):
                    yield found
                break


def _repetitions(text: str, quoted: re.Pattern[str]) -> Iterator[_Repetition]:
    rules = output_rules()
    outputs = dict(chain(_answers(text), *(_fields(text, pattern) for pattern in rules.fields)))
    for output, position in outputs.items():
        for found in _in_output(output, position):
            # An answer may have many lines.
            yield replace(found, position=position + max(0, output.lstrip().find(found.excerpt[: _PROBE * 2])))
    for pattern in rules.segments:
        yield from _in_transcript(text, pattern)
    yield from _in_other_lines(text, quoted)


def find_repetitions(piece: Piece, quoted: re.Pattern[str]) -> dict[str, list[Match]]:
    """By sign, the last few in the piece. The last comes first."""
    text = output_rules().prefix.sub("\n", "\n" + piece.text.decode(errors="ignore"))
    text = output_rules().reserved_tokens.sub(lambda found: found[1] * found[0].count("<"), text)
    by_sign: dict[str, list[_Repetition]] = defaultdict(list)
    for found in _repetitions(text, quoted):
        by_sign[found.sign].append(found)

    def as_match(found: _Repetition) -> Match:
        number = text.count("\n", 1, found.position)
        at = len(piece.text) - len(piece.text.split(b"\n", number)[-1])
        values = {"repeated": found.unit if len(found.unit) <= _SHOWN else f"{found.unit[:_SHOWN]}..."}
        return Match(found.sign, piece.offset + at, piece.first_line + number, "", found.excerpt, "", values)

    return {
        sign: [as_match(each) for each in sorted(found, key=lambda each: -each.position)[:_KEPT]]
        for sign, found in by_sign.items()
    }
