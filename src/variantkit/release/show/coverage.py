"""Which CPUs and GPUs a release serves, found by asking the selector about one imagined host for each. Pure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from variantkit.model.host import Cpu, Device, Host, HostRuntime
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Part, with_runtimes
from variantkit.model.spelling import KNOWN_FLAGS
from variantkit.model.verdict import Cause, Fit, Refusal
from variantkit.runtimes import all_rules
from variantkit.runtimes.rules import RuntimeRules
from variantkit.select import Selection, Selector, UnfitError

CPU = "cpu"


@dataclass(frozen=True)
class Support:
    platform: str
    kind: str
    """`cpu`, or a runtime."""
    device: str
    part: str | None
    """The part that such a host would install, or None if it is not served."""
    is_fallback: bool = False
    """Whether that part's code was made for another level or device."""
    note: str = ""

    @property
    def subject(self) -> tuple[str, str, str]:
        return self.platform, self.kind, self.device

    def to_json(self) -> dict[str, object]:
        where = {"platform": self.platform, "kind": self.kind, "device": self.device}
        return where | {"served": bool(self.part), "part": self.part, "fallback": self.is_fallback, "note": self.note}


@dataclass(frozen=True)
class _Platform:
    name: str
    engine: str
    parts: Sequence[Part]
    variants: Variants

    def _selector(self, flags: Iterable[str], runtime: str = "none", device: Device | None = None) -> Selector:
        """The imagined host's libraries and drivers have no version, so no part is refused because of them."""
        system, architecture = self.name.split("/")
        cpu = Cpu(flags=tuple(KNOWN_FLAGS.intersection((*self.variants.platforms[self.name].baseline, *flags))))
        host = Host.model_validate({"os": system, "arch": architecture, "cpu": cpu})
        if device:
            host = host.model_copy(update={runtime: HostRuntime[Device](devices=(device,))})
        return Selector(self.engine, host, self.parts, self.variants, Preferences(gpu=GpuChoice(runtime=runtime)))

    def _flags_needed(self, parts: Iterable[Part]) -> set[str]:
        flags = {flag for part in with_runtimes(parts, self.parts) for flag in part.requires.cpu_flags}
        return flags.difference(self.variants.platforms[self.name].baseline)

    def cpus(self, also: Sequence[Part]) -> Iterator[Support]:
        levels = {name: self.variants.level_flags(self.name, name) for name in self.variants.levels(self.name)}
        # A level does not list every flag that its CPUs have, and a packed build may use the others.
        unlisted = self._flags_needed(self.parts).difference(*levels.values())
        for part in (*self.parts, *also):
            if part.kind == CPU and part.module:
                levels.setdefault(part.name, part.requires.cpu_flags)
        for level, flags in levels.items():
            outcome = _outcome(self._selector(flags))
            if isinstance(outcome, UnfitError) and unlisted:
                outcome = _outcome(self._selector([*flags, *unlisted]))
            yield self._cpu_support(level, flags, outcome)

    def _cpu_support(self, level: str, flags: Sequence[str], outcome: Selection | UnfitError) -> Support:
        if isinstance(outcome, UnfitError):
            return Support(self.name, CPU, level, None, note=_why_not(outcome))
        chosen = outcome.cpus[0]
        further = sorted(self._flags_needed([outcome.core, chosen]).difference(flags))
        notes = [f"if the CPU also has {', '.join(further)}"] if further else []
        notes += [each.reason for each in outcome.rejected if each.part == level and each.cause != Cause.OUTRANKED]
        # Two levels may need the same flags, and then either one's part is made for both.
        is_own = chosen.name == level or set(chosen.requires.cpu_flags) == set(flags)
        return Support(self.name, CPU, level, chosen.name, not is_own, "; ".join(notes))

    def gpus(self, also: Sequence[Part]) -> Iterator[Support]:
        known = all_rules(self.variants)
        for rules in known:
            present = [
                part.requires for part in (*self.parts, *also) if (part.kind, part.runtime) == ("gpu", rules.name)
            ]
            if present or rules.is_built_for(self.name):
                yield from (self._gpu_support(rules, device) for device in rules.typical_devices(self.name, present))
        unknown = {part.runtime or "" for part in self.parts if part.kind == "gpu"} - {rules.name for rules in known}
        for runtime in sorted(unknown):
            yield Support(self.name, runtime, "any device", None, note="this variantkit does not know it; upgrade")

    def _gpu_support(self, rules: RuntimeRules, device: Device) -> Support:
        subject = self.name, rules.name, device.name
        selector = self._selector(KNOWN_FLAGS, rules.name, device)
        outcome = _outcome(selector)
        if isinstance(outcome, UnfitError):
            return Support(*subject, None, note=_why_not(outcome))
        part = outcome.gpus[0].part
        verdicts = selector.device_verdicts(rules.name, part.requires)
        fit = Fit(device) if isinstance(verdicts, Refusal) else next(it for _, it in verdicts if isinstance(it, Fit))
        code = rules.served_by(fit, part.requires)
        flags = sorted(self._flags_needed([outcome.core, outcome.baseline, part]))
        notes = [
            f"runs {code}" if code else None,
            f"only with --gpu {rules.name}" if fit.warning else None,
            f"needs a CPU with {', '.join(flags)}" if flags else None,
        ]
        return Support(*subject, part.name, code is not None, "; ".join(filter(None, notes)))


def _outcome(selector: Selector) -> Selection | UnfitError:
    try:
        return selector.select()
    except UnfitError as error:
        return error


def _why_not(error: UnfitError) -> str:
    """The selector's reason. Two are reworded: one lists every part's targets, and one blames a --gpu not given."""
    plainer = {
        Cause.NO_CODE: "no part has code for it",
        Cause.NOT_REQUESTED: "its programs link a GPU part, and cannot start without that GPU",
    }
    return plainer.get(error.refusal.cause, error.refusal.reason)


def coverage(engine: str, parts: Sequence[Part], variants: Variants, also: Sequence[Part] = ()) -> list[Support]:
    """Rows for each platform that has a core. The levels, targets and platforms of `also` get rows too."""
    rows: list[Support] = []
    with_core = {part.platform for part in (*parts, *also) if part.kind == "core"}
    for name in (name for name in variants.platforms if name in with_core):
        platform = _Platform(name, engine, [part for part in parts if part.platform == name], variants)
        others = [part for part in also if part.platform == name]
        rows += [*platform.cpus(others), *platform.gpus(others)]
    return rows
