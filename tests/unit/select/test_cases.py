"""What `select` answers for the hosts in tests/cases."""

import json
import re
import tomllib

import pytest
from support.tools import REPOSITORY

from variantkit import api

CASES = REPOSITORY / "tests/cases"


def answer(case):
    engine, *options = case["select"].split()
    named = {name.removeprefix("--"): value for name, value in zip(options[::2], options[1::2], strict=True)}
    try:
        return 0, api.select(engine, host=CASES / f"hosts/{case['host']}.json", source="source", **named).to_json()
    except api.VariantkitError as error:
        return error.exit_status, {"message": error.message, "hint": error.hint}


@pytest.mark.parametrize(
    "case", tomllib.loads((CASES / "expected.toml").read_text("utf-8"))["case"], ids=lambda case: case["host"]
)
def test_the_selector_gives_the_expected_answer(case):
    status, got = answer(case)

    assert status == case.get("exit", 0), case["why"]
    assert re.search(case.get("mentions", ""), json.dumps(got)), case["why"]
    if status:
        return
    found = got | got["env"] | {"gpu_parts": " ".join(sorted(got["gpu_parts"])), "devices": ", ".join(got["devices"])}
    patterns = {key: case[key] for key in ("cpu", "gpu", "devices") if key in case} | case.get("env", {})
    patterns |= {"gpu_parts": " ".join(case["gpu_parts"])} if "gpu_parts" in case else {}
    assert {key: found.get(key) for key in patterns if not re.fullmatch(patterns[key], found.get(key, ""))} == {}
    assert case.get("lacks_env") not in got["env"]
