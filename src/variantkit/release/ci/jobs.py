"""Shares parts out among CI jobs, within GitHub's limits. Pure."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from variantkit.errors import InputError
from variantkit.model.install.cost import MEGABYTE
from variantkit.model.policy.toolchain import ToolchainDefinition, ToolkitOffer
from variantkit.plan import PlannedPart
from variantkit.release.ci.matrix import Runner, build_platform, runner_of

MAX_JOBS = 256
"""In one matrix."""
MAX_OUTPUT_BYTES = 1_000_000
"""Of one job's outputs, which GitHub counts as UTF-16."""
HOSTED_MINUTES = 6 * 60
SELF_HOSTED_MINUTES = 5 * 24 * 60
_SPARE_MINUTES = 60
"""Of a job's time, for the toolchain, packing, the upload and a low estimate."""
_USUAL_MINUTES = 30
_ROOMY_MEGABYTES = 5000
"""A hosted runner promises 14 GB, and the estimates of what a job takes are rough."""


@dataclass(frozen=True)
class Job:
    name: str
    engine: str
    platform: str
    runner: Runner
    container: str
    toolchain: str
    gpu: str
    parts: str
    toolkit: str
    """What `variantkit toolchain --gpu` must install for it."""
    minutes: int
    """Roughly how long it compiles on two cores."""
    timeout: int
    """The most minutes that GitHub gives a job on its runner."""
    free_disk: bool


def _minutes(parts: Sequence[PlannedPart]) -> float:
    return sum(each.minutes for each in parts)


def _units(parts: Sequence[PlannedPart]) -> list[list[PlannedPart]]:
    """Each module with the vendor parts before it: they need the same downloads."""
    units: list[list[PlannedPart]] = []
    for planned in parts:
        if not units or units[-1][-1].part.kind != "runtime":
            units.append([])
        units[-1].append(planned)
    return units


@dataclass(frozen=True)
class _Group:
    """Parts that one job could build, given the time."""

    definition: ToolchainDefinition
    toolchain: str
    engine: str
    platform: str
    toolkit: str | None
    parts: Sequence[PlannedPart]

    @property
    def runner(self) -> Runner:
        return runner_of(self.definition, self.platform, self.toolkit)

    @property
    def timeout(self) -> int:
        labels = [self.runner] if isinstance(self.runner, str) else self.runner
        return SELF_HOSTED_MINUTES if "self-hosted" in map(str.lower, labels) else HOSTED_MINUTES

    @property
    def longest(self) -> int:
        return self.timeout - _SPARE_MINUTES

    def overlong(self) -> list[str]:
        return [
            f"{self.engine}: {unit[-1].part.label} takes about {_minutes(unit):.0f} minutes, of {self.longest} at most"
            for unit in _units(self.parts)
            if _minutes(unit) > self.longest
        ]

    def jobs(self, minutes: int) -> list[Job]:
        shares: list[list[PlannedPart]] = []
        for unit in _units(self.parts):
            if not shares or _minutes(shares[-1]) + _minutes(unit) > min(minutes, self.longest):
                shares.append([])
            shares[-1] += unit
        return [self._job(number, share) for number, share in enumerate(shares, 1)]

    def _megabytes(self, share: Sequence[PlannedPart]) -> int:
        sizes = [self.definition.compilers(self.platform, self.toolkit).megabytes]
        if self.toolkit:
            sizes.append(self.definition.runtimes[self.toolkit].megabytes)
        return sum(each.download + each.disk for each in sizes) + sum(each.disk for each in share) // MEGABYTE

    def _job(self, number: int, share: Sequence[PlannedPart]) -> Job:
        return Job(
            name=f"{self.engine} {self.platform} {self.toolkit or 'cpu'} {number}",
            engine=self.engine,
            platform=self.platform,
            runner=self.runner,
            container=(self.definition.runtimes[self.toolkit].container if self.toolkit else None) or "",
            toolchain=self.toolchain,
            gpu=share[0].part.runtime or "none",
            parts=",".join(each.part.name for each in share),
            toolkit=self.toolkit or "none",
            minutes=math.ceil(_minutes(share)),
            timeout=self.timeout,
            free_disk=self._megabytes(share) > _ROOMY_MEGABYTES,
        )


def _fits_one_matrix(jobs: Sequence[Job]) -> bool:
    return len(jobs) <= MAX_JOBS and 2 * len(json.dumps(list(map(asdict, jobs)))) <= MAX_OUTPUT_BYTES


def _one_matrix(groups: Sequence[_Group]) -> list[Job]:
    """Jobs grow longer until there are few enough."""
    minutes = _USUAL_MINUTES
    while True:
        jobs = [job for group in groups for job in group.jobs(minutes)]
        if _fits_one_matrix(jobs):
            return jobs
        if minutes >= max(group.longest for group in groups):
            break
        minutes *= 2
    engines = {group.engine for group in groups}
    if len(engines) > 1:
        subject, hint = f"These {len(engines)} engines need", "Plan one engine at a time, as the workflow does."
    else:
        subject, hint = f"{groups[0].engine} needs", "Narrow [matrix] in variants.toml."
    raise InputError(f"{subject} {len(jobs)} jobs, and a matrix holds {MAX_JOBS} jobs and 1 MB at most.", hint)


def _groups(definition: ToolchainDefinition, toolchain: str, engine: str, parts: Sequence[PlannedPart]) -> list[_Group]:
    alike: dict[tuple[str, ToolkitOffer | None], list[PlannedPart]] = {}
    for planned in parts:
        alike.setdefault((build_platform(definition, planned), planned.toolkit), []).append(planned)
    return [
        _Group(definition, toolchain, engine, platform, toolkit.name if toolkit else None, members)
        for (platform, toolkit), members in alike.items()
    ]


def plan_jobs(
    definition: ToolchainDefinition,
    toolchain: str,
    missing: Mapping[str, Sequence[PlannedPart]],
    *,
    one_matrix: bool = False,
) -> list[Job]:
    """`missing` is by engine. Each builds the vendor parts that it lacks, so that none waits for another.

    Each engine's jobs fit a matrix, or with `one_matrix` all of them together do.
    """
    matrices = [_groups(definition, toolchain, engine, parts) for engine, parts in missing.items()]
    groups = [group for matrix in matrices for group in matrix]
    if overlong := [fault for group in groups for fault in group.overlong()]:
        raise InputError(
            "\n  ".join(["These parts would outlast a job on two cores:", *overlong]),
            "Leave them out with [[matrix.exclude]], or give them self-hosted runners in the toolchain.",
        )
    return [job for matrix in ([groups] if one_matrix else matrices) for job in _one_matrix(matrix)]
