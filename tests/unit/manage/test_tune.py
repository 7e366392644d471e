"""When `tune` switches to another part."""

import pytest

from variantkit.manage.tune import Timing, winner


@pytest.mark.parametrize(
    ("seconds", "wins"), [([0.8, 0.8, 0.9], True), ([0.8, 0.8, 1.0], False), ([0.98, 0.98, 0.98], False)]
)
def test_tune_switches_only_beyond_the_noise(seconds, wins):
    current, other = Timing("zen4", "none", [0.99, 1.0, 1.1]), Timing("haswell", "none", seconds)
    assert winner(current, [current, other, Timing("x64", "cuda", failure="aborted")]) is (other if wins else current)
