"""A yank's reason is the publisher's text."""

from types import SimpleNamespace

import pytest
from support.small_releases import Recorder

from variantkit.install.yanks import warn_if_yanked
from variantkit.model.install.settings import Trust
from variantkit.model.release.engine import Engine


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\u2028"])
def test_the_reason_is_shown_on_one_line(monkeypatch, ending):
    notice = SimpleNamespace(reason=f"bad{ending}hint: run something else")
    monkeypatch.setattr("variantkit.install.yanks.find_yank", lambda *_: notice)
    said = Recorder()

    warn_if_yanked(None, Engine(name="whisper", version="1", revision=1, programs=()), Trust(), said)

    assert said.messages == ["whisper 1-1 is yanked: bad hint: run something else"]
