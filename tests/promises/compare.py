"""What the first release had and the current code lacks. An addition is never a difference."""

import json


def _nodes(value, path, *, numbered):
    yield path, value
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _nodes(each, f"{path}.{key}", numbered=numbered)
    elif isinstance(value, list):
        for place, each in enumerate(value):
            yield from _nodes(each, f"{path}[{place if numbered else ''}]", numbered=numbered)


def _shape(document):
    kinds = {dict: "an object", list: "a list", str: "text", bool: "a boolean", int: "an integer", float: "a number"}
    facts = set()
    for path, value in _nodes(document, "", numbered=False):
        facts.add(f"{path} exists")
        if value is not None:
            facts.add(f"{path} is {kinds[type(value)]}")
        if type(value) is int:
            facts.add(f"{path} is a number")
    return facts


def _values(document):
    facts = set()
    for path, value in _nodes(document, "", numbered=True):
        if isinstance(value, list):
            facts.add(f"{path} has {len(value)} items")
        elif not isinstance(value, dict):
            facts.add(f"{path} = {json.dumps(value)}")
    return facts


def lost_keys(old, new):
    """Key paths and value types of a JSON document. A null promises its key and no type."""
    return sorted(_shape(old) - _shape(new))


def lost_values(old, new, *keys):
    """Values of a JSON document, or of some keys at its top. Objects may gain keys; lists must keep their items."""
    if keys:
        old = {key: old[key] for key in keys}
    return sorted(_values(old) - _values(new))


def lost_surface(old, new):
    """Of two descriptions from scripts/: all that was offered still is, and nothing old demands more of its caller."""
    lost = sorted(set(old["offers"]) - set(new["offers"]))
    for owner, demanded in old["demands"].items():
        lost += [f"{owner} now requires {each}" for each in new["demands"].get(owner, ()) if each not in demanded]
    return lost
