"""What `detect --json` prints. Importing pydantic takes longer than detecting, so only the unusual goes to a model."""

import json
from typing import Any

import tomli

from variantkit.config.built_in import BUILT_IN
from variantkit.host import facts
from variantkit.host.schema_fill import NotPlainError, filled

# What a fork's broken variants.toml can raise, since no model has checked it.
_BAD_POLICY = (ValueError, LookupError, TypeError, AttributeError)


def as_profile(found: dict[str, Any]) -> object:
    schema = json.loads((BUILT_IN / "host.schema.json").read_bytes())
    try:
        return filled(found, schema, schema["$defs"])
    except NotPlainError:
        from variantkit.host.detect import checked  # noqa: PLC0415

        return checked(found).to_json()


def quick_profile() -> object:
    try:
        found = facts.of_this_machine(tomli.loads((BUILT_IN / "variants.toml").read_text(encoding="utf-8")))
    except _BAD_POLICY:
        from variantkit.host.detect import detect  # noqa: PLC0415

        return detect().to_json()
    return as_profile(found)
