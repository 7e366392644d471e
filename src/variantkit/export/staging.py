"""Has the install driver assemble and prove the directory that every format of `export` is made from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from variantkit.config.settings import cache_directory
from variantkit.errors import NothingFitsError
from variantkit.export.options import ExportRequest
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.install.assemble import Assembly
from variantkit.install.driver import proven
from variantkit.install.resolve import Resolved, resolve
from variantkit.model.release.part import Part, with_runtimes
from variantkit.reporter import Reporter
from variantkit.runtimes import rules_for
from variantkit.system.files import scratch_directory

Check = Callable[[Resolved, Sequence[Part]], None]
"""May refuse the parts that are about to be fetched or built."""


@contextmanager
def staged(request: ExportRequest, reporter: Reporter, check: Check | None = None) -> Iterator[Assembly]:
    """Uses a temporary home, so the user's is not changed. The files may be hard links: never write into one."""

    def prepare(resolved: Resolved) -> Resolved:
        _keep_only_levels(resolved, request.levels)
        selections = resolved.select_measured()
        resolved = replace(resolved, extra_parts=_named_gpus(resolved))
        if check:
            check(resolved, resolved.first_choice(selections))
        return resolved

    store.require_executable(cache_directory(), "VARIANTKIT_CACHE")
    with (
        scratch_directory(cache_directory() / "tmp") as scratch,
        proven(resolve(request.install, Home(scratch), reporter), prepare) as stage,
    ):
        for failure in stage.failures:
            reporter.warn(f"{failure.part} is left out: {failure.reason}.")
        yield stage.directory


def _own_parts(resolved: Resolved, kind: str) -> list[Part]:
    platform = resolved.hosts[0].platform
    return [part for part in resolved.source.candidates if (part.kind, part.platform) == (kind, platform)]


def _lacks(resolved: Resolved, wanted: str, offered: Sequence[Part]) -> NothingFitsError:
    message = f"{resolved.source.engine.tag} has no {wanted} for {resolved.hosts[0].platform}."
    return NothingFitsError(message, f"It has: {', '.join(part.name for part in offered) or 'none'}.")


def _keep_only_levels(resolved: Resolved, names: Sequence[str]) -> None:
    """The baseline stays too, so that the export still starts anywhere."""
    if not names:
        return
    source, levels = resolved.source, _own_parts(resolved, "cpu")
    wanted = {resolved.variants.level_named(resolved.hosts[0].platform, name) for name in names}
    if missing := sorted(wanted - {level.name for level in levels}):
        raise _lacks(resolved, f"CPU level {missing[0]}", levels)
    wanted.add(min(levels, key=lambda level: len(level.requires.cpu_flags)).name)
    source.candidates = [part for part in source.candidates if part.kind != "cpu" or part.name in wanted]


def _is_contained(part: Part, other: Part, resolved: Resolved) -> bool:
    rules = rules_for(part.runtime or "", resolved.variants)
    is_same_toolkit = other.runtime == part.runtime and set(part.uses) <= set(other.uses)
    return is_same_toolkit and set(rules.code_in(part.requires)) < set(rules.code_in(other.requires))


def _named_gpus(resolved: Resolved) -> list[Part]:
    """The parts that --gpu names. A part is left out if another one contains all its code."""
    offered = _own_parts(resolved, "gpu")
    named: dict[str, Part] = {}
    for choice in resolved.request.whole_gpus:
        found = {part.key: part for part in offered if choice.includes(part) and _is_usable(part, resolved)}
        if not found:
            raise _lacks(resolved, f"{choice} part", offered)
        named |= found
    parts = list(named.values())
    return [part for part in parts if not any(_is_contained(part, other, resolved) for other in parts)]


def _is_usable(part: Part, resolved: Resolved) -> bool:
    """A mirror may lack its vendor libraries, and it may have requirements that this variantkit cannot check."""
    needed = with_runtimes([part], resolved.source.candidates)
    keys = {each.key for each in needed}
    return all(keys.issuperset(each.uses) and not each.requires.unjudged for each in needed)
