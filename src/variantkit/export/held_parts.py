"""Which of a source's parts an export's --cpu and --gpu mean, and their absence."""

from collections.abc import Sequence
from dataclasses import replace

from variantkit.errors import NothingFitsError
from variantkit.export.options import ExportRequest
from variantkit.home.home import Home
from variantkit.install.options import InstallRequest
from variantkit.install.resolve import Resolved
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.release.part import Part, with_runtimes
from variantkit.reporter import Reporter
from variantkit.runtimes import rules_for
from variantkit.system.machine import own_platform


def like_install(request: ExportRequest, home: Home, reporter: Reporter) -> ExportRequest:
    """Asks for the GPUs of the live install by name, so that the export has them or says why it cannot."""
    live = home.find_live(request.install.engine)
    if live is None or not live.gpus or live.cpu.platform != own_platform():
        return request
    asked, hosts, gpu = request.install.preferences, InstallRequest.like(live).hosts, live.request.gpu
    if not hosts and not gpu.is_named:
        gpu = GpuChoice(runtime=(live.gpu or live.gpus[0]).runtime or "auto")
    names = ", ".join(part.name for part in live.gpus)
    reporter.note(f"The installed {live.engine.name} has {names}, so the export is for that too. --gpu chooses others.")
    allow_software = asked.allow_software or live.request.allow_software
    preferences = asked.model_copy(update={"gpu": gpu, "allow_software": allow_software})
    return replace(request, install=replace(request.install, preferences=preferences, hosts=hosts))


def _own_parts(resolved: Resolved, kind: str) -> list[Part]:
    platform = resolved.hosts[0].platform
    return [part for part in resolved.source.candidates if (part.kind, part.platform) == (kind, platform)]


def _lacks(resolved: Resolved, wanted: str, offered: Sequence[Part]) -> NothingFitsError:
    message = f"{resolved.source.engine.tag} has no {wanted} for {resolved.hosts[0].platform}."
    return NothingFitsError(message, f"It has: {', '.join(part.name for part in offered) or 'none'}.")


def keep_only_levels(resolved: Resolved, names: Sequence[str]) -> None:
    """And the baseline, so that the export still starts anywhere."""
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


def named_gpus(resolved: Resolved) -> list[Part]:
    """Without a part all of whose code is in another."""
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
    """A mirror may lack its vendor part, and a later variantkit may have given it needs that no table can hold."""
    needed = with_runtimes([part], resolved.source.candidates)
    keys = {each.key for each in needed}
    return all(keys.issuperset(each.uses) and not each.requires.unjudged for each in needed)
