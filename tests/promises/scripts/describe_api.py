"""Usage: describe_api.py CALLS [EARLIER]. Prints what `variantkit.api` offers, for `compare.lost_surface`.

CALLS is a JSON file of sample calls, whose results and errors are walked. With EARLIER, another release's description,
only the attributes that it had are read: they may now be computed on demand, and new methods may not be safe to call.
"""

import dataclasses
import inspect
import json
import os
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from unittest import mock

from variantkit import api

PLAIN = (bool, int, float, str, bytes, Path)
MISSING = object()


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] == "variantkit"


def public_names(value):
    """Of what a library's base class adds, only pydantic's `model_` methods count."""
    own = {name for base in type(value).__mro__ if is_ours(base) for name in vars(base)}
    methods = {
        name for name in dir(value) if name.startswith("model_") and inspect.isroutine(getattr(type(value), name))
    }
    return sorted(name for name in {*own, *vars(value), *methods} - {"model_config"} if not name.startswith("_"))


def default_of(parameter):
    return "an object of variantkit's" if is_ours(type(parameter.default)) else repr(parameter.default)


class Surface:
    def __init__(self, earlier_names):
        self.offers, self.demands, self.names = set(), {}, defaultdict(set)
        self.earlier_names = earlier_names

    def signature(self, path, function):
        self.demands[path] = []
        for place, parameter in enumerate(inspect.signature(function).parameters.values(), 1):
            name, kind = parameter.name, parameter.kind
            if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                self.offers.add(f"{path} takes {kind.description} arguments")
                continue
            if kind is not parameter.KEYWORD_ONLY:
                self.offers.add(f"{path} takes {name} in place {place}")
            if kind is not parameter.POSITIONAL_ONLY:
                self.offers.add(f"{path} takes {name} by keyword")
            if parameter.default is parameter.empty:
                self.demands[path].append(name)
            else:
                self.offers.add(f"{path} has the default {name}={default_of(parameter)}")

    def export(self, name):
        path, thing = f"api.{name}", getattr(api, name)
        self.offers.add(path)
        # A dataclass is a result, which only variantkit makes: its constructor may demand new attributes.
        if callable(thing) and not dataclasses.is_dataclass(thing):
            self.signature(path, thing)
        if inspect.isclass(thing):
            self.classes(f"{path} is a subclass of", thing)
            if issubclass(thing, Exception):
                self.offers.add(f"{path}.exit_status = {thing.exit_status}")

    def classes(self, claim, kind):
        """Only the names that a caller can write."""
        for name in api.__all__:
            if any(getattr(api, name) is base for base in kind.__mro__):
                self.offers.add(f"{claim} api.{name}")
        self.offers |= {f"{claim} {base.__name__}" for base in kind.__mro__ if base.__module__ == "builtins"}

    def walk(self, path, value):
        self.offers.add(path)
        if value is None:
            return
        if isinstance(value, Enum):
            self.classes(f"{path} is", type(value))
            self.offers |= {f"{path} may be {each.name} = {each.value!r}" for each in type(value)}
        elif isinstance(value, PLAIN):
            self.offers.add(f"{path} is {next(kind for kind in PLAIN if isinstance(value, kind)).__name__}")
        elif inspect.isroutine(value):
            self.method(path, value)
        elif isinstance(value, Mapping):
            self.offers.add(f"{path} is a mapping")
            for key, each in value.items():
                self.walk(f"{path}[{key!r}]", each)
        elif isinstance(value, Sequence):
            self.offers.add(f"{path} is a sequence")
            for each in value:
                self.walk(f"{path}[]", each)
        else:
            self.attributes(path, value)

    def method(self, path, method):
        self.offers.add(f"{path} is a method")
        if is_ours(method):
            self.signature(path, method)
            if not self.demands[path]:
                self.walk(f"{path}()", method())

    def attributes(self, path, value):
        self.classes(f"{path} is", type(value))
        for name in self.earlier_names.get(path, ()) if self.earlier_names else public_names(value):
            if (attribute := getattr(value, name, MISSING)) is not MISSING:
                self.names[path].add(name)
                self.walk(f"{path}.{name}", attribute)

    def call(self, label, function, arguments, keywords, env):
        with mock.patch.dict(os.environ, env):
            try:
                self.walk(f"{function}()", getattr(api, function)(*arguments, **keywords))
                self.offers.add(f"{label} succeeds")
            except api.VariantkitError as error:
                self.walk(label, error)
                self.offers.add(f"{label} fails with exit_status {error.exit_status}")


def main(calls, earlier=None):
    surface = Surface(json.loads(Path(earlier).read_text())["names"] if earlier else None)
    for label, call in json.loads(Path(calls).read_text()).items():
        surface.call(label, **call)
    surface.walk("Reporter()", api.Reporter())
    for name in api.__all__:
        surface.export(name)
    print(json.dumps({"offers": surface.offers, "demands": surface.demands, "names": surface.names}, default=sorted))


main(*sys.argv[1:])
