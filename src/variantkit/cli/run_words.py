"""What follows `run ENGINE`, where the parser stops so that the engine's own options pass."""

import os


class RunWords:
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
        # Engines have these options too. With no `--`, what an engine can take as it stands is the engine's.
        is_the_engines = len(own.models) <= 1 and all(map(os.path.exists, own.models))
        return cls(words) if is_the_engines else own
