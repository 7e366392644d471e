"""What all commands share: two values for an option that takes one are refused, and `gc` leaves their cache alone."""

from contextlib import nullcontext
from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from variantkit.cli.output import Terminal
from variantkit.errors import InputError

# `gc` wants the cache alone. The others never use it, and may last for hours.
_WITHOUT_CACHE = ("gc", "pull", "run")


def _without_types_of_flags(parameters: list[Any]) -> list[Any]:
    """The help would show `<bool>` after each, as if it took a value."""
    for option in parameters:
        if isinstance(option, TyperOption) and option.is_flag:
            option.metavar = ""
    return parameters


class Commands(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:  # noqa: ANN401 - typer keeps the type private
        return _without_types_of_flags(super().get_params(ctx))


class StrictCommand(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:  # noqa: ANN401 - as above
        return _without_types_of_flags(super().get_params(ctx))

    def invoke(self, ctx: Any) -> Any:  # noqa: ANN401 - as above
        from variantkit.config.cache_lock import using_cache

        with nullcontext() if self.name in _WITHOUT_CACHE else using_cache(Terminal()):
            return super().invoke(ctx)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:  # noqa: ANN401 - typer keeps the type private
        collecting = copy(self)
        collecting.params = list(map(copy, self.params))
        options = [each for each in collecting.params if isinstance(each, TyperOption)]
        single = [option for option in options if not option.multiple and not option.is_flag]
        for option in single:
            option.multiple = True
        given = collecting.make_parser(ctx).parse_args(args=list(args))[0]
        for option in single:
            values = given.get(option.name or "")
            if isinstance(values, list) and len(set(values)) > 1 and not ctx.resilient_parsing:
                raise InputError(
                    f"`{self.name}` takes one {option.opts[0]}, and was given {' and '.join(values)}.",
                    "Give one of them, or run it once for each.",
                )
        return super().parse_args(ctx, args)
