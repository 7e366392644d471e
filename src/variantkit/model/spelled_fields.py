"""Field types that accept the spellings of `spelling`."""

from typing import Annotated

from pydantic import BeforeValidator, StringConstraints

from variantkit.model.spelling import capability, cpu_flag, gfx_name, platform_name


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
