"""The home that `run` works out without platformdirs is the one that platformdirs would give."""

import sys

import platformdirs
import pytest

from variantkit.system.quick_start import usual_home

DEFAULT_FROM = ["LOCALAPPDATA"] if sys.platform == "win32" else ["XDG_DATA_HOME", "HOME"]


@pytest.mark.parametrize("data", ["", "/data dir"])
def test_the_usual_home_is_platformdirs(monkeypatch, data):
    monkeypatch.setenv("VARIANTKIT_HOME", "")
    monkeypatch.setenv("HOME", "/home/a b")
    monkeypatch.setenv("XDG_DATA_HOME", data)
    assert usual_home() in (platformdirs.user_data_dir("variantkit", appauthor=False), *([None] if data else []))


@pytest.mark.parametrize("variable", ["VARIANTKIT_HOME", *DEFAULT_FROM])
@pytest.mark.parametrize("path", ["~/x", "x", "/", "/x/", "/x/../y", "/x//y", "/x "])
def test_a_path_that_needs_any_work_is_not_usual(monkeypatch, variable, path):
    monkeypatch.setenv("VARIANTKIT_HOME", "")
    monkeypatch.setenv("XDG_DATA_HOME", "")
    monkeypatch.setenv(variable, path)
    assert usual_home() is None
