import pytest
from hypothesis import given
from hypothesis import strategies as st

from variantkit.cli.output import wrapped
from variantkit.model.install.cost import Cost


@given(st.text("ab -`:\n/", max_size=200), st.integers(10, 60))
def test_no_word_is_lost_or_split(text, columns):
    assert wrapped(text, columns, "  ").split() == text.split()


@given(st.lists(st.text("abc", min_size=1, max_size=8), min_size=1), st.integers(20, 60))
def test_short_words_stay_within_the_width(words, columns):
    assert max(map(len, wrapped(" ".join(words), columns, "    ", "gpu ").splitlines())) <= columns


@pytest.mark.parametrize("columns", range(12, 70, 7))
@pytest.mark.parametrize(
    ("before", "command", "after"),
    [
        ("The GPU is not yet tested. Run: ", "variantkit verify whisper --model 'my model.bin'", ""),
        ("Free some space, with ", "`variantkit gc --cache`", ", and try again."),
        ("In a container you must pass ", "--device /dev/kfd", " too."),
        ("Add this to your profile:\n  ", """export PATH='/my  own programs':"$PATH\"""", ""),
        ("To be sure: ", "mkdir -p '/my backends/old' && mv '/my backends/a' '/my backends/old'", ""),
        ("Make it with: ", "skopeo copy oci:images:whisper docker-archive:whisper.tar", ""),
        ("", "sudo usermod -aG render,video $USER", ""),
    ],
)
def test_a_command_stays_on_one_line(before, command, after, columns):
    assert command in wrapped(before + command + after, columns, "  ")


def test_more_cores_take_less_time_but_never_none():
    cost = Cost(compiles=("core",), two_core_minutes=20)
    assert cost.minutes(1) > cost.minutes(2) == 20 > cost.minutes(16) > cost.minutes(256) >= 2
