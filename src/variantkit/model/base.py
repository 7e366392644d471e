"""Base classes and field types shared by every file format."""

import difflib
import hashlib
import json
import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from variantkit.model.spelling import capability, cpu_flag, gfx_name, platform_name

_LONGEST_SLIP = 200
_MOST_CHOICES_SHOWN = 80
_NAMES_SHOWN = 6


class StrictModel(BaseModel):
    """Part of a file that people write, where an unknown key is a mistake."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Stored(BaseModel):
    """Part of a file that variantkit writes, where an unknown key is a later release's addition."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


def _known_format(number: int) -> int:
    if number != 1:
        raise ValueError(f"format {number} is not one that this variantkit reads; upgrade variantkit")
    return number


def _as_text(value: object) -> object:
    if isinstance(value, float):
        raise ValueError("write the version in quotes: as a number, 2.30 and 2.3 are the same")  # noqa: TRY004
    return str(value) if type(value) is int else value


def _inside(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/") or not path.isprintable() or not path:
        raise ValueError("must be a relative path that does not use '..'")
    return path


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._+-]{0,99}$"

Format = Annotated[int, AfterValidator(_known_format), Field(description="The version of this file format: 1.")]
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
EngineName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]{0,39}$")]
EngineVersion = Annotated[str, StringConstraints(pattern=r"^[0-9][A-Za-z0-9._]{0,39}$"), BeforeValidator(_as_text)]
Version = Annotated[str, StringConstraints(pattern=r"^[0-9][ -~]{0,79}$"), BeforeValidator(_as_text)]
Digest = Annotated[str, StringConstraints(pattern=r"^sha256:[0-9a-f]{64}$")]
Key = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}$")]
PlatformName = Annotated[str, StringConstraints(pattern=r"^((linux|darwin)/(x86_64|aarch64)|windows/x86_64)$")]
RelativePath = Annotated[str, AfterValidator(_inside)]
Pattern = Annotated[str, AfterValidator(_compiles)]
Options = dict[Variable, bool | int | str]


def version_key(version: str) -> tuple[int, ...]:
    """Orders versions by their numbers, so that 2.9 < 2.10 and 12 == 12.0."""
    numbers = [int(number[:18]) for number in re.findall(r"[0-9]+", version)]
    while numbers and numbers[-1] == 0:
        numbers.pop()
    return tuple(numbers)


def major_version(version: str) -> int:
    return next(iter(version_key(version)), 0)


def newest(versions: Iterable[str | None]) -> str | None:
    return max(filter(None, versions), key=version_key, default=None)


def is_older(found: str | None, needed: str | None) -> bool:
    """False if either version is unknown."""
    return found is not None and needed is not None and version_key(found) < version_key(needed)


def as_cmake(value: bool | int | str) -> str:  # noqa: FBT001
    return ("ON" if value else "OFF") if isinstance(value, bool) else str(value)


def canonical_json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest_of(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def key_of(*inputs: object) -> str:
    return hashlib.sha256(canonical_json(inputs)).hexdigest()[:32]


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The valid word that `word` is probably a misspelling of."""
    known = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower()[:_LONGEST_SLIP], known, n=1)
    return known[near[0]] if near else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """The nearest valid word as a question, or else all of them."""
    listed = list(dict.fromkeys(choices))
    if near := nearest(word, listed):
        return f"Did you mean '{near}'?"
    more = ", ..." if len(listed) > _MOST_CHOICES_SHOWN else "."
    return f"Choose from: {', '.join(listed[:_MOST_CHOICES_SHOWN])}{more}" if listed else ""


def some_of(names: list[str]) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Lowercase = BeforeValidator(_lower)
PlatformWord = BeforeValidator(lambda value: platform_name(value) if isinstance(value, str) else value)
Flag = Annotated[
    str,
    StringConstraints(pattern=r"^[a-z0-9_.-]{1,40}$"),
    BeforeValidator(lambda value: cpu_flag(value) if isinstance(value, str) else value),
]
Capability = Annotated[
    str,
    StringConstraints(pattern=r"^[0-9]{1,2}\.[0-9]$"),
    BeforeValidator(lambda value: capability(str(value)) if isinstance(value, str | int | float) else value),
]
Gfx = Annotated[
    str,
    StringConstraints(pattern=r"^gfx[0-9]{1,2}[0-9a-f]{2}$"),
    BeforeValidator(lambda value: gfx_name(value) if isinstance(value, str) else value),
]
