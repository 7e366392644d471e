"""`variantkit run` in the ordinary case, which needs neither the parser nor any model and so imports almost nothing."""

import json
import os

from variantkit.launcher import intact_engines, launchers_named, live_record_path
from variantkit.launcher.run_rules import RunRules, flagged
from variantkit.system.quick_start import replace_process, usual_home
from variantkit.weights.ready import LONGEST_PLAIN_PATH, ready_files

# ruff: noqa: PTH100, PTH110, PTH113, PTH123

_OWN_PROGRAMS = "variantkit-"


def _is_name_of_model(text: str) -> bool:
    """Whether an engine could do nothing with it."""
    is_like_file = "/" in text or text.endswith((".gguf", ".bin"))
    return not os.path.exists(text) and (text.startswith("hf:") or not is_like_file)


class RunWords:
    """The words after `run ENGINE`, split into variantkit's options and the engine's arguments."""

    # Not a dataclass, whose import would take as long as Python's own start.
    def __init__(self, passed_on: list[str]) -> None:
        self.passed_on = list(passed_on)
        self.models: list[str] = []
        self.is_offline = False
        self.is_exact = False
        """The engine's arguments came after `--`."""
        self.lacks_model = False
        """`--model` has no value."""

    def take_leading_options(self) -> None:
        rest = self.passed_on
        while rest and (rest[0] in ("--model", "--offline") or rest[0].startswith("--model=")):
            option, equals, value = rest.pop(0).partition("=")
            if option == "--offline":
                self.is_offline = True
            elif equals or (rest and rest[0] != "--"):
                self.models.append(value if equals else rest.pop(0))
            else:
                self.lacks_model = True
                return

    def _take_late_model(self) -> None:
        """As in `run whisper memo.m4a --model base`."""
        rest = self.passed_on
        if "--model" in rest[:-1] and _is_name_of_model(rest[(place := rest.index("--model")) + 1]):
            self.models.append(rest[place + 1])
            del rest[place : place + 2]

    @classmethod
    def read(cls, words: list[str]) -> "RunWords":
        own = cls(words)
        own.take_leading_options()
        if own.lacks_model:
            return own
        if own.passed_on[:1] == ["--"]:
            own.passed_on.pop(0)
            own.is_exact = True
            return own
        if "--" not in words:
            own._take_late_model()
            own.is_offline |= "--offline" in words
            if own.passed_on[-1:] == ["--model"]:
                own.lacks_model = True
                return own
        # Engines have these options too. With no `--`, the engine gets them if it could use them unchanged.
        if len(own.models) > 1 or not all(map(os.path.exists, own.models)):
            return own
        theirs = cls(words)
        theirs.is_offline = own.is_offline
        return theirs


def _files_at_hand(model: str, listed: dict[str, list[str]], *, with_projector: bool) -> list[str] | None:
    if os.path.isfile(model):
        return [path] if len(path := os.path.abspath(model)) <= LONGEST_PLAIN_PATH and ".." not in model else None
    if model.startswith("hf:"):
        return ready_files(model, with_projector=with_projector)
    found = [ready_files(file, with_projector=with_projector) for file in listed.get(model.lower(), [])]
    return [path for paths in found for path in paths or ()] if found and all(found) else None


def _arguments(record_path: str, program: str | None, given: RunWords) -> list[str] | None:
    """None if something must be downloaded, decoded or explained."""
    with open(record_path, "rb") as record:
        engine = json.load(record)["engine"]
    program = program or engine["programs"][0]
    rules = RunRules(engine["run"], program, given.passed_on, is_exact=given.is_exact)
    if rules.has_stray_offline or rules.wants_ffmpeg or rules.foreign_inputs:
        return None
    if rules.wants_default_model and not given.models:
        return None
    flags = engine.get("model_flags_by_program", {}).get(program, engine.get("model_flags", []))
    files = list[str]()
    listed = {each["name"].lower(): each["files"] for each in engine.get("models", ())}
    for model in given.models:
        if not (found := _files_at_hand(model, listed, with_projector=bool(rules.projector_flag))):
            return None
        files += found
    has_projector = len(given.models) == 1 and given.models[0].startswith("hf:") and len(files) == 2  # noqa: PLR2004
    if given.models and len(files) - has_projector != len(flags):
        return None
    defaults = rules.defaults(next(iter(flags), None), next(iter(files), None))
    return [*flagged([*flags, rules.projector_flag or ""], files), *defaults, *given.passed_on]


def start_if_ordinary(words: list[str]) -> None:
    """Returns if anything is unusual or fails. The full command then does the work, or explains."""
    home, before = usual_home(), RunWords(words)
    before.take_leading_options()
    name, *after = before.passed_on or ["-"]
    given = RunWords.read(after)
    given.models[:0] = before.models
    if not home or name.startswith(("-", _OWN_PROGRAMS)) or given.lacks_model or before.lacks_model:
        return
    try:
        ((engine, launcher),) = launchers_named(name, home, intact_engines(home) or []).items()
        arguments = _arguments(live_record_path(home, engine), None if name == engine else name, given)
        if arguments is not None:
            replace_process(launcher, arguments)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):  # a record may be old or damaged
        return
