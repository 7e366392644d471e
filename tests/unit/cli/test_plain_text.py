"""Text from other people is printed only as text."""

from hypothesis import given
from hypothesis import strategies as st

from variantkit.cli.output import plain


@given(st.lists(st.sampled_from(["\x1b[2J", "\x9b", "\r", "\n", " ", ":", "#", "[", "\u202e", "a"])).map("".join))
def test_others_text_cannot_drive_a_terminal_or_a_workflow(text):
    for line in plain(text).split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith("::")
        assert "##[" not in line
