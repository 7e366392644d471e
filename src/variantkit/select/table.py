"""Asks the selector about every kind of device, and writes its answers as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.install.record import DeviceRow, GpuUse, RuntimeTable
from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Part
from variantkit.model.verdict import Cause, Refusal
from variantkit.runtimes import all_rules
from variantkit.runtimes.rules import RUNTIME_DRIVER, Question, RuntimeRules
from variantkit.select.gpus import GpuSelector
from variantkit.select.selection import GpuOption

_RANKS_PER_DEVICE_KIND = 1000
_NOTES = {
    Cause.UNUSABLE_DEVICE: "cannot be opened, or lacks what ggml needs",
    Cause.NO_CODE: "has no code in the GPU parts that are here",
    Cause.DRIVER: "has a driver that is too old for them, or known to fail",
}

Facts = Mapping[str, object]


@dataclass(frozen=True)
class _Answer:
    uses: tuple[GpuUse, ...]
    note: str | None
    driver_rank: int
    """Only keeps rows apart: of two ways to one card, the loader takes that of the earlier row."""


_Rows = list[tuple[tuple[str, ...], _Answer]]


@dataclass(frozen=True)
class _TableBuilder:
    engine: str
    parts: Sequence[Part]
    rules: RuntimeRules
    allow_software: bool
    is_required: bool

    @property
    def _modules(self) -> list[Part]:
        return [part for part in self.parts if (part.kind, part.runtime) == ("gpu", self.rules.name)]

    def _host_with(self, facts: Facts) -> Host:
        """A host with one such device. Its CPU and libraries fit every part, because the loader checks those itself."""
        system, architecture = self._modules[0].platform.split("/")
        flags = sorted({flag for part in self.parts for flag in part.requires.cpu_flags})
        device = {name: value for name, value in facts.items() if name != RUNTIME_DRIVER}
        found = {"driver": facts.get(RUNTIME_DRIVER), "devices": [device]}
        return Host.model_validate(
            {"os": system, "arch": architecture, "cpu": {"flags": flags}, self.rules.name: found}
        )

    def _verdicts(self, host: Host, choice: GpuChoice) -> list[GpuOption | Refusal]:
        request = Preferences(gpu=choice, allow_software=self.allow_software)
        selector = GpuSelector(self.engine, host, self.parts, self.rules.variants, request)
        return list(map(selector.gpu_verdict, self._modules))

    def _answer(self, host: Host) -> _Answer:
        found, (device,) = host.runtime(self.rules.name), host.devices(self.rules.name)
        verdicts = by_default = self._verdicts(host, GpuChoice())
        if self.is_required:
            verdicts = self._verdicts(host, GpuChoice(runtime=self.rules.name))
        options = sorted((each for each in verdicts if isinstance(each, GpuOption)), key=lambda option: option.order)
        causes = [each.cause for each in by_default if isinstance(each, Refusal)]
        has_no_part = len(causes) == len(by_default) and device.kind != "software"
        return _Answer(
            uses=tuple(map(_use_of, options)),
            note=_NOTES.get(max(causes)) if has_no_part else None,
            driver_rank=self.rules.driver_rank(device, found) if found and options else 0,
        )

    def _known_bad(self, host: Host) -> _Rows:
        """Rows for the faults of this host's driver that depend on a device's name or its place in the list."""
        found, (device,) = host.runtime(self.rules.name), host.devices(self.rules.name)
        faults = self.rules.driver_faults(self.engine, device, found) if found and not self.is_required else []
        refused = _Answer(uses=(), note=_NOTES[Cause.DRIVER], driver_rank=0)
        return [
            ((f"name~{pattern}", *(["index>=1"] if bad.spares_first_device else [])), refused)
            for bad in faults
            for pattern in bad.devices or ["*"]
        ]

    def _rows(self, questions: Sequence[Question], facts: Facts) -> _Rows:
        """A value gets its own rows only if the selector's verdict for it differs from the fallback's."""
        if not questions:
            host = self._host_with(facts)
            answer = self._answer(host)
            return [*(self._known_bad(host) if answer.uses else []), ((), answer)]
        question, *rest = questions
        rows = fallback = self._rows(rest, {**facts, **question.otherwise})
        for value, fields in reversed(question.answers.items()):
            own = self._rows(rest, {**facts, **fields})
            if own != fallback:
                test = f"{question.fact}{'>=' if question.is_version else '='}{value}"
                rows = [*(((test, *tests), answer) for tests, answer in own), *rows]
            if question.is_version:
                fallback = own
        return rows

    def table(self) -> RuntimeTable:
        rules, policy = self.rules, self.rules.policy
        questions = rules.questions(self._modules[0].platform, [part.requires for part in self._modules])
        too_small = () if self.is_required else rules.variants.integrated_gpus.too_small.values()
        by_name = [DeviceRow(tests=(f"name~{pattern}",)) for small in too_small for pattern in small.devices]
        rows = [DeviceRow(tests=tests, uses=each.uses, note=each.note) for tests, each in self._rows(questions, {})]
        return RuntimeTable(
            runtime=rules.name,
            rows=(*by_name, *rows),
            device_files=() if self.allow_software else policy.device_files,
            filters=tuple(rules.filters()),
            visible_by=policy.visible_by,
            visible_prefix=rules.visible_list([]),
            no_device=f"no {policy.title} device was found. {policy.get_driver}",
        )


def _use_of(option: GpuOption) -> GpuUse:
    rank = option.order.device_kind * _RANKS_PER_DEVICE_KIND + option.order.runtime_rank
    # Which devices to hide depends on the whole machine, so that is left to the loader.
    env = {name: value for name, value in option.env.items() if name not in option.launch.visible}
    return GpuUse(part=option.part.key, rank=rank, env=env)


def runtime_tables(
    engine: str, parts: Sequence[Part], variants: Variants, *, allow_software: bool, is_required: bool
) -> tuple[RuntimeTable, ...]:
    """For the GPU parts among `parts`, the better runtime first."""
    platforms = {part.runtime: part.platform for part in parts if part.kind == "gpu"}
    runtimes = [rules.on(platforms[rules.name]) for rules in all_rules(variants) if rules.name in platforms]
    runtimes.sort(key=lambda rules: rules.policy.rank)
    return tuple(_TableBuilder(engine, parts, rules, allow_software, is_required).table() for rules in runtimes)
