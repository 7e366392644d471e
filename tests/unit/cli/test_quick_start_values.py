"""What `run` and `detect` work out without platformdirs and pydantic is what those would say."""

import copy
import json

import platformdirs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from variantkit.config import schemas
from variantkit.config.built_in import BUILT_IN
from variantkit.config.usual_home import usual_home
from variantkit.host.schema_fill import NotPlainError, filled
from variantkit.model.host import Host

SCHEMA = schemas.schema("host")
FACTS = {
    "cpu": {"flags": ["sse2", "avx2"], "model": "Some CPU"},
    "arch": "x86_64",
    "os": "linux",
    "wsl": None,
    "libc": {"family": "musl", "version": None},
    "sycl": {"error": "the probe timed out"},
    "metal": None,
    "vulkan": {"devices": [{"type": "cpu", "api": "1.3", "driver": "llvmpipe", "index": 0}]},
    "rocm": {"devices": [{"gfx": "gfx90a", "index": None, "accessible": False}], "env": {"HIP_VISIBLE_DEVICES": "0"}},
    "cuda": {"driver": "13.0", "devices": [{"capability": "8.6", "name": "Zo\u00eb", "memory_mib": 8192}]},
}
ODD_VALUES = [None, True, 0, -1, 1.5, "", "1", "1\n", "a\0", "\udcff", "cpu", "x" * 5000, [], [{}], {}, {"a-b": ""}]


def as_both_print_it(facts):
    return json.dumps(filled(facts, SCHEMA, SCHEMA["$defs"])), json.dumps(Host.model_validate(facts).to_json())


def places(value):
    """Every container within, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def test_the_schema_that_ships_is_the_models():
    assert json.loads((BUILT_IN / "host.schema.json").read_text()) == SCHEMA


def test_plain_facts_get_the_models_order_and_defaults():
    quick, full = as_both_print_it(FACTS)
    assert quick == full


@given(st.integers(0, len(list(places(FACTS))) - 1), st.sampled_from(ODD_VALUES))
def test_an_odd_value_is_left_to_the_model_or_comes_out_the_same(place, value):
    facts = copy.deepcopy(FACTS)
    holder, key = list(places(facts))[place]
    holder[key] = value
    try:
        quick, full = as_both_print_it(facts)
    except NotPlainError:
        return
    assert quick == full


@pytest.mark.parametrize("facts", [FACTS | {"gpu": {}}, FACTS | {"os": "Linux"}, FACTS | {"cpu": {}}])
def test_what_the_model_would_refuse_or_respell_is_not_plain(facts):
    with pytest.raises(NotPlainError):
        filled(facts, SCHEMA, SCHEMA["$defs"])


def test_a_keyword_that_is_not_known_is_not_skipped():
    with pytest.raises(NotPlainError):
        filled(3, {"type": "integer", "multipleOf": 2}, {})


@pytest.mark.parametrize("data", ["", "/data dir"])
def test_the_usual_home_is_platformdirs(monkeypatch, data):
    monkeypatch.setenv("VARIANTKIT_HOME", "")
    monkeypatch.setenv("HOME", "/home/a b")
    monkeypatch.setenv("XDG_DATA_HOME", data)
    assert usual_home() in (platformdirs.user_data_dir("variantkit"), *([None] if data else []))


@pytest.mark.parametrize("variable", ["VARIANTKIT_HOME", "XDG_DATA_HOME", "HOME"])
@pytest.mark.parametrize("path", ["~/x", "x", "/", "/x/", "/x/../y", "/x//y", "/x "])
def test_a_path_that_needs_any_work_is_not_usual(monkeypatch, variable, path):
    monkeypatch.setenv("VARIANTKIT_HOME", "")
    monkeypatch.setenv("XDG_DATA_HOME", "")
    monkeypatch.setenv(variable, path)
    assert usual_home() is None
