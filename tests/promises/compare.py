"""What one JSON document has and another lacks. An addition is never a difference."""

import json


def _nodes(value, path, *, numbered):
    yield path, value
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _nodes(each, f"{path}.{key}", numbered=numbered)
    elif isinstance(value, list):
        for place, each in enumerate(value):
            yield from _nodes(each, f"{path}[{place if numbered else ''}]", numbered=numbered)


def _values(document):
    facts = set()
    for path, value in _nodes(document, "", numbered=True):
        if isinstance(value, list):
            facts.add(f"{path} has {len(value)} items")
        elif not isinstance(value, dict):
            facts.add(f"{path} = {json.dumps(value)}")
    return facts


def missing_keys(document, paths):
    """A path is written as `parts[].name`, and is there if any item of the list has it."""
    present = {path.removeprefix(".") for path, _ in _nodes(document, "", numbered=False)}
    return [path for path in paths if path not in present]


def lost_values(old, new, *keys):
    """Values of a JSON document, or of some keys at its top. Objects may gain keys; lists must keep their items."""
    if keys:
        old = {key: old[key] for key in keys}
    return sorted(_values(old) - _values(new))
