"""`variantkit run` in the ordinary case, which needs neither the parser nor any model and so imports almost nothing."""

import os

from variantkit.launcher import intact_engines, launchers_named
from variantkit.system.quick_start import replace_process, usual_home

_OWN_PROGRAMS = "variantkit-"


class RunWords:
    """The words after `run ENGINE`, split into variantkit's options and the engine's arguments."""

    # Not a dataclass, whose import would take as long as Python's own start.
    def __init__(self, passed_on: list[str]) -> None:
        self.passed_on = passed_on
        self.models: list[str] = []
        self.is_offline = False
        self.lacks_model = False
        """`--model` has no value."""

    @classmethod
    def read(cls, words: list[str]) -> "RunWords":
        own = cls(list(words))
        rest = own.passed_on
        while rest and (rest[0] in ("--model", "--offline") or rest[0].startswith("--model=")):
            option, equals, value = rest.pop(0).partition("=")
            if option == "--offline":
                own.is_offline = True
            elif equals or (rest and rest[0] != "--"):
                own.models.append(value if equals else rest.pop(0))
            else:
                own.lacks_model = True
                return own
        if rest[:1] == ["--"]:
            rest.pop(0)
            return own
        # Engines have these options too. With no `--`, the engine gets them if it could use them unchanged.
        is_the_engines = len(own.models) <= 1 and all(map(os.path.exists, own.models))
        return cls(words) if is_the_engines else own


def start_if_ordinary(words: list[str]) -> None:
    """Returns if anything is unusual or fails. The full command then does the work, or explains."""
    home, given = usual_home(), RunWords.read(words[1:])
    if not home or not words or words[0].startswith(("-", _OWN_PROGRAMS)) or given.models or given.lacks_model:
        return
    try:
        launchers = launchers_named(words[0], home, intact_engines(home) or [])
        if len(launchers) == 1:
            replace_process(launchers.popitem()[1], given.passed_on)
    except OSError:
        return
