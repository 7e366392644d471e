"""Links that the second release put on PATH follow the live install, and can be taken away."""

import pytest
from promises.homes import backend_of
from promises.releases import SECOND, only

pytestmark = only(SECOND)


@pytest.fixture
def directories(old, old_home, tmp_path):  # noqa: ARG001
    """Two that the engine is linked into. In the second, the user has since replaced a link with a file."""
    first, second = tmp_path / "first", tmp_path / "second"
    for directory in (first, second):
        old("link", "qwentts", "--dir", directory)
    (second / "qwen-codec").unlink()
    (second / "qwen-codec").write_text("the user's own")
    return first, second


def test_links_follow_an_upgrade_and_a_rollback(new, directories, stored):
    first, second = directories
    for command in (["upgrade"], ["rollback", "qwentts"], ["link", "qwentts", "--dir", first]):
        new(*command)
        assert {path.name for path in first.iterdir()} == {"qwen-tts", "qwen-codec", "tts-server"}
        assert backend_of(second / "qwen-tts", env=stored.cards()) == "CUDA0"
        assert (second / "qwen-codec").read_text() == "the user's own"


@pytest.mark.parametrize("command", ["unlink", "remove"])
def test_links_are_taken_from_every_directory(new, directories, command):
    first, second = directories

    new(command, "qwentts")

    assert [*first.iterdir(), *second.iterdir()] == [second / "qwen-codec"]
