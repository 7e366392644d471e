"""Divides parts among CI jobs, within GitHub's limits. Pure."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from variantkit.errors import InputError
from variantkit.model.install.cost import MEGABYTE
from variantkit.model.policy.toolchain import ToolchainDefinition, ToolkitOffer
from variantkit.model.recipe.tables import ANY_PLATFORM
from variantkit.plan import PlannedPart

Runner = str | list[str]
"""As `runs-on` takes it: one label, or several that a runner must all have."""

MAX_JOBS = 256
"""The most that one matrix may have."""
MAX_OUTPUT_BYTES = 1_000_000
"""The limit on one job's outputs, which GitHub counts as UTF-16."""
HOSTED_MINUTES = 6 * 60
SELF_HOSTED_MINUTES = 5 * 24 * 60
_SPARE_MINUTES = 60
"""The time that a job keeps free for its toolchain, packing, uploading and estimates that are too low."""
_USUAL_MINUTES = 30
_FREE_DISK_MEGABYTES = 5000
"""A job that needs more frees disk space first. A hosted runner promises 14 GB, but the estimates are rough."""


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
    """Groups each module with the vendor parts before it, because they need the same downloads."""
    units: list[list[PlannedPart]] = []
    for planned in parts:
        if not units or units[-1][-1].part.kind != "runtime":
            units.append([])
        units[-1].append(planned)
    return units


@dataclass(frozen=True)
class PartGroup:
    """The parts of one engine that share a platform and a toolkit. One job could build them all, given the time."""

    definition: ToolchainDefinition
    toolchain: str
    engine: str
    platform: str
    toolkit: ToolkitOffer | None
    parts: Sequence[PlannedPart]

    @property
    def gpu(self) -> str:
        """The toolkit, as `--gpu` names it."""
        return self.toolkit.name if self.toolkit else "none"

    @property
    def name(self) -> str:
        return f"{self.engine} {self.platform} {self.toolkit.name if self.toolkit else 'cpu'}"

    @property
    def runner(self) -> Runner:
        labels = self.definition.runtimes[self.gpu].runners.get(self.platform, ()) if self.toolkit else ()
        if not labels:
            return self.definition.platforms[self.platform].runner
        return labels[0] if len(labels) == 1 else list(labels)

    @property
    def container(self) -> str | None:
        return self.definition.runtimes[self.gpu].container if self.toolkit else None

    def parts_of(self, kind: str) -> list[PlannedPart]:
        return [each for each in self.parts if each.part.kind == kind]

    def as_matrix_entry(self) -> dict[str, Runner]:
        place = {"engine": self.engine, "platform": self.platform, "toolkit": self.gpu}
        return {"name": self.name, **place, "runner": self.runner}

    @property
    def timeout(self) -> int:
        labels = [self.runner] if isinstance(self.runner, str) else self.runner
        return SELF_HOSTED_MINUTES if "self-hosted" in map(str.lower, labels) else HOSTED_MINUTES

    @property
    def longest(self) -> int:
        return self.timeout - _SPARE_MINUTES

    def too_slow(self) -> list[str]:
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
        sizes = [self.definition.compilers(self.platform, self.toolkit.name if self.toolkit else None).megabytes]
        if self.toolkit:
            sizes.append(self.definition.runtimes[self.gpu].megabytes)
        return sum(each.download + each.disk for each in sizes) + sum(each.disk for each in share) // MEGABYTE

    def _job(self, number: int, share: Sequence[PlannedPart]) -> Job:
        return Job(
            name=f"{self.name} {number}",
            engine=self.engine,
            platform=self.platform,
            runner=self.runner,
            container=self.container or "",
            toolchain=self.toolchain,
            gpu=share[0].part.runtime or "none",
            parts=",".join(each.part.name for each in share),
            toolkit=self.gpu,
            minutes=math.ceil(_minutes(share)),
            timeout=self.timeout,
            free_disk=self._megabytes(share) > _FREE_DISK_MEGABYTES,
        )


def _fits_one_matrix(jobs: Sequence[Job]) -> bool:
    return len(jobs) <= MAX_JOBS and 2 * len(json.dumps(list(map(asdict, jobs)))) <= MAX_OUTPUT_BYTES


def _one_matrix(groups: Sequence[PartGroup]) -> list[Job]:
    """Makes the jobs longer until there are few enough for one matrix."""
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


def group_parts(
    definition: ToolchainDefinition, toolchain: str, engine: str, parts: Sequence[PlannedPart]
) -> list[PartGroup]:
    alike: dict[tuple[str, ToolkitOffer | None], list[PlannedPart]] = {}
    for planned in parts:
        # A part that suits any platform is built on the toolchain's first.
        platform = next(iter(definition.platforms)) if planned.part.platform == ANY_PLATFORM else planned.part.platform
        alike.setdefault((platform, planned.toolkit), []).append(planned)
    return [PartGroup(definition, toolchain, engine, *place, members) for place, members in alike.items()]


def plan_jobs(
    definition: ToolchainDefinition,
    toolchain: str,
    missing: Mapping[str, Sequence[PlannedPart]],
    *,
    one_matrix: bool = False,
) -> list[Job]:
    """`missing` is by engine. Each engine builds the vendor parts that it lacks, so that no job waits for another.

    Each engine's jobs fit in one matrix. With `one_matrix`, all the jobs together do.
    """
    matrices = [group_parts(definition, toolchain, engine, parts) for engine, parts in missing.items()]
    groups = [group for matrix in matrices for group in matrix]
    if too_slow := [fault for group in groups for fault in group.too_slow()]:
        raise InputError(
            "\n  ".join(["On two cores, these parts take longer than a job may run:", *too_slow]),
            "Leave them out with [[matrix.exclude]], or give them self-hosted runners in the toolchain.",
        )
    return [job for matrix in ([groups] if one_matrix else matrices) for job in _one_matrix(matrix)]
