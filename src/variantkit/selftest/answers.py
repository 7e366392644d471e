"""Judges what an engine answered with a model: alone, and against the CPU's answer. Pure."""

import math
import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from variantkit.model.recipe.recipe import AnswerCheck

# When a model's numbers are all NaN or all equal, the same token wins every step. It is often one of these.
_STUCK = re.compile(r"([!#?@$%&G\ufffd]|<\w{1,20}>)(?: ?\1){23}")
# It can be any other character too. But speech may hold one sound, and code may draw a rule.
_ONE_CHARACTER = re.compile(r"([^\s=*_.~/-])\1{39}")
_ONLY_FIRST_TOKEN = re.compile(r"\s*![!\s]*")
_TIMESTAMPS = re.compile(r"\[[\d:.]+ --> [\d:.]+\]")
_LOOP = re.compile(r"(\S.{0,15}?)\1{23}", re.DOTALL)
_WORD = re.compile(r"\w+")
# Guessing gives the size of the vocabulary. Some honest chat models come near that on plain text, but they do not loop.
_GUESSING_PERPLEXITY = 1e4
_ABSURD_PERPLEXITY = 1e6
_SMALLEST_LOSS = 2.0
_CHARACTERS_SHOWN = 60


@dataclass(frozen=True)
class Answer:
    text: str = ""
    """What the engine printed."""
    is_about_tone: bool = False
    """The input was a tone and not speech, so an honest model may say anything."""
    is_transcript: bool = False
    """The text is the transcript of the recipe's sample."""
    perplexity: float | None = None
    is_silent: bool = False
    """It wrote audio whose samples are all the same."""

    @property
    def loops(self) -> bool:
        return not self.is_about_tone and _LOOP.search(self.text) is not None


@dataclass(frozen=True)
class Comparison:
    agrees: bool
    remark: str


def _quoted(text: str) -> str:
    line = " ".join(text.split())
    return f'"{line[:_CHARACTERS_SHOWN]}{"..." if len(line) > _CHARACTERS_SHOWN else ""}"'


def nonsense_in(answer: Answer) -> str | None:
    """Names what no working model answers. A poor answer is not enough, because the model may be small or foreign."""
    text, perplexity = _TIMESTAMPS.sub("", answer.text), answer.perplexity
    found = _STUCK.search(text) or _ONLY_FIRST_TOKEN.fullmatch(text)
    if not (found or answer.is_about_tone or answer.is_transcript):
        found = _ONE_CHARACTER.search(text)
    if found:
        return f"it printed nonsense ({_quoted(found[0])})"
    if perplexity is not None and math.isnan(perplexity):
        return "its perplexity is not a number (NaN)"
    if perplexity is not None and perplexity > (_GUESSING_PERPLEXITY if answer.loops else _ABSURD_PERPLEXITY):
        return f"its perplexity on plain English is absurd ({perplexity:.4g})"
    return "the audio that it wrote is silent" if answer.is_silent else None


def words_differing(text: str, reference: str) -> float:
    """From 0 for the same words to 1 for none in common. Case and punctuation do not count."""
    words, wanted = _WORD.findall(text.casefold()), _WORD.findall(reference.casefold())
    return 1 - SequenceMatcher(None, words, wanted, autojunk=False).ratio()


def loss_differing(perplexity: float, reference: float) -> float:
    """As a share of the loss, which is the logarithm. Rounding moves a high perplexity more than a low one."""
    return abs(math.log(perplexity / reference)) / max(math.log(reference), _SMALLEST_LOSS)


def _compare_transcripts(text: str, reference: str, check: AnswerCheck) -> Comparison:
    if words_differing(text, reference) <= check.tolerance:
        return Comparison(agrees=True, remark="its transcript agrees with the CPU's")
    # A model that does not understand the sample is guessing, and rounding alone then changes its words.
    if _WORD.search(text) and check.expected and words_differing(reference, check.expected) > check.tolerance:
        return Comparison(agrees=True, remark="its words were not compared, as the model does not know the sample's")
    return Comparison(agrees=False, remark=f"it heard {_quoted(text)} where the CPU heard {_quoted(reference)}")


def _compare_perplexities(perplexity: float | None, reference: float, check: AnswerCheck) -> Comparison:
    if perplexity is None:
        return Comparison(agrees=False, remark=f"{check.program} gave no perplexity, though it did on the CPU")
    agrees = loss_differing(perplexity, reference) <= check.tolerance
    return Comparison(agrees, f"its perplexity is {perplexity:.5g}, and the CPU's is {reference:.5g}")


def compare(answer: Answer, reference: Answer, check: AnswerCheck | None) -> Comparison | None:
    """None if there is nothing to compare. Neither answer may be nonsense."""
    if check and reference.is_transcript:
        return _compare_transcripts(answer.text, reference.text, check)
    if answer.loops and not reference.loops:
        return Comparison(agrees=False, remark=f"it repeats itself ({_quoted(answer.text)}), and the CPU does not")
    if check and reference.perplexity is not None:
        return _compare_perplexities(answer.perplexity, reference.perplexity, check)
    return None
