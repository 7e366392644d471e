"""The comparisons fail for what breaks a caller, and pass for additions."""

from promises.compare import lost_values, missing_keys

DOCUMENT = {"gpu": None, "parts": [{"name": "core", "bytes": 1}]}


def test_a_missing_key_is_found():
    assert missing_keys(DOCUMENT, ["gpu", "cpu", "parts[].name", "parts[].key"]) == ["cpu", "parts[].key"]


def test_a_changed_value_or_a_longer_list_is_found():
    assert lost_values(DOCUMENT, DOCUMENT | {"gpu": "cuda"}) == [".gpu = null"]
    assert lost_values(DOCUMENT, DOCUMENT | {"parts": DOCUMENT["parts"] * 2}) == [".parts has 1 items"]


def test_added_keys_are_no_loss():
    grown = {"gpu": None, "parts": [{"name": "core", "bytes": 1, "new": 2}], "new": {}}
    assert lost_values(DOCUMENT, grown) == []
