"""The distinct kinds of job in the matrix: engine, platform and toolkit."""

from collections.abc import Sequence
from dataclasses import dataclass

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.model.toolchain import ToolkitOffer
from variantkit.plan import PlannedPart
from variantkit.release.matrix import Runner, build_platform, definition_of, matrix_engines, release_parts, runner_of


@dataclass(frozen=True)
class JobKind:
    engine: str
    platform: str
    toolkit: ToolkitOffer | None
    runner: Runner
    parts: Sequence[PlannedPart]

    @property
    def name(self) -> str:
        return f"{self.engine} {self.platform} {self.toolkit.name if self.toolkit else 'cpu'}"

    @property
    def gpu(self) -> str:
        """As `--gpu` names it."""
        return self.toolkit.name if self.toolkit else "none"

    def parts_of(self, kind: str) -> list[PlannedPart]:
        return [each for each in self.parts if each.part.kind == kind]

    def as_matrix_entry(self) -> dict[str, Runner]:
        place = {"engine": self.engine, "platform": self.platform, "toolkit": self.gpu}
        return {"name": self.name, **place, "runner": self.runner}


def job_kinds(
    project: Project, engines: Sequence[str], toolchain: str, platform: str | None, gpu: str | None
) -> list[JobKind]:
    definition = definition_of(project, toolchain)
    groups: dict[tuple[str, str, ToolkitOffer | None], list[PlannedPart]] = {}
    for engine in matrix_engines(project, engines):
        for planned in release_parts(project, engine, toolchain):
            groups.setdefault((engine, build_platform(definition, planned), planned.toolkit), []).append(planned)
    kinds = [
        JobKind(engine, where, toolkit, runner_of(definition, where, toolkit), parts)
        for (engine, where, toolkit), parts in groups.items()
    ]
    wanted_platform = project.variants.platform_named(platform) if platform else None
    chosen = [kind for kind in kinds if wanted_platform in (None, kind.platform) and gpu in (None, kind.gpu)]
    if not chosen:
        offered = ", ".join(dict.fromkeys(f"{kind.platform} {kind.gpu}" for kind in kinds))
        raise InputError("The matrix has no such job.", f"Its platforms and toolkits are: {offered or 'none'}.")
    return chosen
