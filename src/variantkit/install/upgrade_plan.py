"""`variantkit upgrade --dry-run`: what an upgrade would bring, and at what cost."""

from dataclasses import dataclass, field
from typing import Any

from variantkit.events import Reporter
from variantkit.install.home import Home
from variantkit.install.lifecycle import resolve_upgrade, yank_of
from variantkit.model.cost import Cost


@dataclass(frozen=True)
class UpgradePlan:
    engine: str
    installed: str
    offered: str
    is_current: bool
    yanked: str | None
    """Why the installed release was withdrawn."""
    new_parts: tuple[str, ...] = ()
    """If each best candidate passes its test."""
    dropped_parts: tuple[str, ...] = ()
    new_programs: tuple[str, ...] = ()
    dropped_programs: tuple[str, ...] = ()
    cost: Cost = field(default_factory=Cost)
    cores: int = 1

    def to_json(self) -> dict[str, Any]:
        facts = {name: value for name, value in vars(self).items() if name not in ("is_current", "cores")}
        return facts | {"up_to_date": self.is_current, "cost": self.cost.to_json(self.cores)}


def plan_upgrade(engine: str, home: Home, reporter: Reporter) -> UpgradePlan:
    live = home.live(engine)
    yanked, release = yank_of(live, home), live.engine.release
    resolved = resolve_upgrade(live, home, reporter, is_yanked=bool(yanked))
    if resolved is None:
        return UpgradePlan(engine, release, release, is_current=True, yanked=None)
    source, wanted = resolved.source, resolved.first_choice(resolved.select())
    cost = source.cost(wanted)
    source.check(cost)
    held = [each.part for each in live.parts]
    held_keys, wanted_names = {part.key for part in held}, {part.name for part in wanted}
    new_parts = tuple(dict.fromkeys(part.name for part in wanted if part.key not in held_keys))
    dropped_parts = tuple(part.name for part in held if part.name not in wanted_names)
    is_same_release = (source.engine, source.digest) == (live.engine, live.digest)
    return UpgradePlan(
        engine=engine,
        installed=release,
        offered=source.engine.release,
        is_current=is_same_release and live.has_loader and not new_parts and not dropped_parts,
        yanked=yanked,
        new_parts=new_parts,
        dropped_parts=dropped_parts,
        new_programs=tuple(name for name in source.engine.programs if name not in live.engine.programs),
        dropped_programs=tuple(name for name in live.engine.programs if name not in source.engine.programs),
        cost=cost,
        cores=source.cores,
    )
