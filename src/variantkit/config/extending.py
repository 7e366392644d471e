"""How a project's files add to the built-in ones. Pure."""

from collections.abc import Collection, Mapping
from typing import Any

from variantkit.model.base import Options
from variantkit.model.recipe.recipe import SOURCE_PINS

_GROWING_LISTS = ("programs", "patches", "optional_patches", "licenses")
"""An extension adds to these, or clears one with `[]`. It replaces any other list."""


def merged(base: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """Merges nested tables. For any other value, `extra` wins."""
    return base | {
        key: merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in extra.items()
    }


def without_options(part_options: Mapping[str, Options], names: Collection[str]) -> dict[str, Options]:
    """A part's own options override the shared ones, so they are removed when the user sets the same option."""
    return {
        kind: {name: value for name, value in options.items() if name not in names}
        for kind, options in part_options.items()
    }


def _inherited_source(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    if any(kind in own for kind in SOURCE_PINS):
        return {}
    is_repinned = any(pin in own for pin in ("commit", "sha256"))
    return {key: value for key, value in base.items() if not (is_repinned and key in ("upstream_commit", "hold"))}


def extended_recipe(base: dict[str, Any], own: dict[str, Any], name: str) -> dict[str, Any]:
    """`own` is as the user wrote it, so a value of the wrong type is passed on for validation to explain."""
    inherited = base | {"name": name}
    if name != base["name"]:
        inherited["aliases"] = []
    if isinstance(own.get("source"), dict):
        inherited["source"] = _inherited_source(base["source"], own["source"])
    if isinstance(own.get("options"), dict):
        inherited["part_options"] = without_options(base.get("part_options", {}), own["options"])
    fields = merged(inherited, own)
    for key in (key for key in _GROWING_LISTS if isinstance(own.get(key), list) and own[key]):
        listed = base.get(key, [])
        fields[key] = [*listed, *(each for each in own[key] if each not in listed)]
    return {key: value for key, value in fields.items() if key != "extends"}
