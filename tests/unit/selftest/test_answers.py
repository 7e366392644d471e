"""What counts as nonsense, and what agrees with the CPU."""

import math

import pytest
from pydantic import ValidationError

from variantkit.config.project import Project
from variantkit.model.recipe.recipe import AnswerCheck
from variantkit.model.release.engine import Engine
from variantkit.selftest.answers import Answer, compare, nonsense_in

WHISPER, LLAMA = (Project.load().recipe(name).inference.answer for name in ("whisper", "llama"))
STORY = "Once upon a time there was a fox who lived by the sea."


def heard(text):
    return Answer(text, is_transcript=True)


@pytest.mark.parametrize(
    "answer",
    [
        heard("\n!"),
        Answer("[00:00:00.000 --> 00:00:30.000]  !!!!\n", is_about_tone=True),
        *(Answer("Once upon a time there was" + token * 48) for token in ("!", "#", "6", " ?", "<unused32>", "\ufffd")),
        Answer(STORY, perplexity=math.nan),
        Answer(STORY, perplexity=math.inf),
        Answer(" the" * 48, perplexity=49152),
        Answer(is_silent=True),
    ],
)
def test_nonsense_is_named(answer):
    assert nonsense_in(answer)


@pytest.mark.parametrize(
    "answer",
    [
        *map(heard, ["", "Wow!!!", "そして、アメリカの皆さん", " ne" * 100]),
        *(Answer(text, is_about_tone=True) for text in ("♪♪♪", ".", "B" + "E" * 80 + "P")),
        Answer("# " + "-" * 78, perplexity=900),
        Answer(STORY, perplexity=60_000),
    ],
)
def test_a_poor_answer_is_not_nonsense(answer):
    assert nonsense_in(answer) is None


@pytest.mark.parametrize(
    ("text", "agrees"),
    [
        (WHISPER.expected.upper().replace(",", ""), True),
        (WHISPER.expected.replace("Americans", "American"), True),
        (WHISPER.expected[:50], False),
        ("Thank you for watching.", False),
        ("", False),
    ],
)
def test_transcripts_are_compared_by_their_words(text, agrees):
    assert compare(heard(text), heard(WHISPER.expected), WHISPER).agrees == agrees


def test_a_model_for_another_language_may_guess_differently_but_not_fall_silent():
    reference = heard("Und so meine Damen")
    assert compare(heard("Also, liebe Amerikaner"), reference, WHISPER).agrees
    assert not compare(heard(""), reference, WHISPER).agrees


@pytest.mark.parametrize(
    ("perplexity", "reference", "agrees"),
    [(7.1, 6.8, True), (1100, 900, True), (1334, 6.8, False), (8, 6.8, False), (5, 6.8, False), (None, 6.8, False)],
)
def test_perplexities_are_compared(perplexity, reference, agrees):
    assert compare(Answer(STORY, perplexity=perplexity), Answer(STORY, perplexity=reference), LLAMA).agrees == agrees


def test_a_loop_is_wrong_only_if_the_cpu_has_none():
    loop = Answer(" the" * 48, perplexity=20)
    assert not compare(loop, Answer(STORY, perplexity=20), LLAMA).agrees
    assert not compare(loop, Answer(STORY), None).agrees
    assert compare(loop, loop, LLAMA).agrees


@pytest.mark.parametrize("change", [{"result": "no group"}, {"sample": "a.wav"}, {"args": ["{audio}"]}, {"kind": "x"}])
def test_a_wrong_table_is_refused_in_a_recipe_and_dropped_from_an_index(change):
    with pytest.raises(ValidationError):
        AnswerCheck.model_validate(LLAMA.model_dump() | change)
    fields = Engine.of(Project.load().recipe("llama")).model_dump()
    fields["inference"]["answer"] |= {"later": 1}
    assert Engine.model_validate(fields).inference.answer == LLAMA
    fields["inference"]["answer"] |= change
    assert Engine.model_validate(fields).inference.answer is None
