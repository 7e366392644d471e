"""The engine's arguments, from what LoadModel says and from the recipe's `[localai]` table in localai.json."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from .messages import BadRequestError, BridgeError, Fields, Request, stated

_FORMAT = 1


@dataclass(frozen=True)
class Table:
    engine: str
    args: list[str]
    program: str = "variantkit-worker"
    listen: list[str] = field(default_factory=lambda: ["--socket", "{socket}"])
    flags: dict[str, list[str]] = field(default_factory=dict)
    options: dict[str, list[str]] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    implies: dict[str, list[str]] = field(default_factory=dict)
    passes_flags: bool = False
    companion: Fields = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    routes: dict[str, str] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)
    transcription: Fields = field(default_factory=dict)
    speech: Fields = field(default_factory=dict)


def read_table(root: Path) -> Table:
    path = root / "localai.json"
    known = {each.name for each in fields(Table)}
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != _FORMAT:
            raise BridgeError(f"{path} is of another release of variantkit. Export the backend again.")
        given = {key: value for key, value in document["localai"].items() if key in known and value is not None}
        return Table(engine=document["engine"], **given)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BridgeError(f"Cannot read {path}: {error}. Export the backend again.") from None


_USUAL_CALLS_AT_ONCE = 4
_TRUTH = dict.fromkeys(("", "true", "1", "yes", "on", "enabled"), "true") | dict.fromkeys(
    ("false", "0", "no", "off", "disabled"), "false"
)


@dataclass(frozen=True)
class Model:
    name: str
    """As LocalAI calls it."""
    file: Path
    folders: tuple[Path, ...]
    """Where a relative name is looked for: beside the model, then in LocalAI's folder of models."""
    arguments: tuple[str, ...]
    options: dict[str, str]
    ignored: tuple[str, ...]
    voice: str
    """The audio to clone for a call that names no voice."""


def filled(words: Iterable[str], name: str, value: object) -> list[str]:
    """One pass, so that a value is never taken for a placeholder."""
    return [word.replace(f"{{{name}}}", str(value)) for word in words]


def parsed_options(options: Iterable[str]) -> list[tuple[str, str]]:
    """Each is `name:value`, or a name alone."""
    halves = (option.partition(":") for option in options)
    return [(name.strip(), value.strip()) for name, _, value in halves]


def option_words(table: Table, name: str, value: str) -> list[str] | None:
    """None if the recipe has no use for the option."""
    if name.startswith("-"):
        return [word for word in (name, value) if word] if table.passes_flags else None
    spelled = ",".join(table.spellings.get(item.strip(), item) for item in value.split(","))
    for key in (f"{name}:{_TRUTH.get(value.lower())}", name):
        if key in table.options:
            return filled(table.options[key], "value", spelled)
    return None


def calls_at_once(arguments: Iterable[str]) -> int:
    """What a worker is told with `--parallel`, of which the last counts."""
    given = [value for name, value in pairwise(arguments) if name == "--parallel"]
    with suppress(IndexError, ValueError, OverflowError):
        return max(1, int(float(given[-1])))
    return _USUAL_CALLS_AT_ONCE


def find_file(name: str, folders: Iterable[Path], what: str) -> Path:
    places = list(dict.fromkeys(folder / name for folder in folders))
    for place in places:
        try:
            if place.is_file():
                return place
        except OSError as error:
            raise BadRequestError(f"Cannot read {what} {place}: {error.strerror}.") from None
    raise BadRequestError(f"Cannot find {what}: there is no file {' or '.join(map(str, places))}.")


def _companion_file(table: Table, options: dict[str, str], file: Path, folders: Iterable[Path]) -> Path:
    names, pattern = table.companion["options"], table.companion["pattern"]
    for name in names:
        if options.get(name):
            return find_file(options[name], folders, f"the {name}")
    for other in sorted(file.parent.iterdir()):
        if other != file and fnmatchcase(other.name.lower(), pattern):
            return other
    raise BadRequestError(
        f"{table.engine} needs a {names[0]} too, and there is no {pattern} in {file.parent}. "
        f"Put one there, or add the option {names[0]}:FILE to the model's config."
    )


def _check_adapters(table: Table, request: Request, options: Iterable[tuple[str, str]]) -> None:
    """Without its adapter, a model would answer as another one."""
    is_passed_on = table.passes_flags and any(name.startswith("--lora") for name, _ in options)
    if (request.LoraAdapter or request.LoraAdapters) and not is_passed_on:
        hint = "Give each as the option --lora:FILE." if table.passes_flags else "Take them out of the model's config."
        raise BadRequestError(f"lora_adapter and lora_adapters do not reach {table.engine}. {hint}")


def _field_words(table: Table, request: Request, folders: tuple[Path, ...]) -> Iterator[str]:
    if request.DraftModel and "DraftModel" not in table.flags:
        raise BadRequestError(f"This {table.engine} backend takes no draft_model. Take it out of the model's config.")
    for name, words in table.flags.items():
        for value in stated(request, name):
            given = find_file(value, folders, "the draft model") if name == "DraftModel" else value
            yield from filled(words, "value", given)


def model_of(table: Table, request: Request) -> Model:
    if not (request.ModelFile or request.Model):
        raise BadRequestError("No model is named. Set parameters.model in the model's config.")
    models = Path(request.ModelPath).absolute()  # so that no name is taken for a flag
    file = find_file(request.ModelFile or request.Model, (models, Path.cwd()), "the model")
    folders = (file.parent, models)
    options = parsed_options(request.Options)
    _check_adapters(table, request, options)

    arguments, ignored = filled(table.args, "model", file), []
    arguments += _field_words(table, request, folders)
    for name, value in options:
        if (given := option_words(table, name, value)) is not None:
            arguments += given
        elif name not in table.companion.get("options", ()):
            ignored.append(name)
    for flag, words in table.implies.items():
        arguments += words if flag in arguments and words[0] not in arguments else []
    if table.companion:
        arguments += filled(table.companion["args"], "value", _companion_file(table, dict(options), file, folders))
    if any("\0" in argument for argument in arguments):
        raise BadRequestError("The model's config holds a NUL character. Take it out.")
    return Model(request.Model, file, folders, tuple(arguments), dict(options), tuple(ignored), request.AudioPath)
