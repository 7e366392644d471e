"""The variables that a launcher sets, and what else every kind of launcher must know of a plan. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from variantkit.launcher.run_rules import RunRules, flagged
from variantkit.model.install.record import GpuLaunch, InstallPlan
from variantkit.model.recipe.localai import WORKER
from variantkit.model.recipe.run import Run
from variantkit.model.recipe.tables import OWN_ORIGIN_SETTINGS
from variantkit.model.release.part import SELFTEST

_VARIABLE = re.compile(r"\$[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Setting:
    unless: Sequence[str] = ()
    """If the user has set one of these variables, the launcher sets nothing."""
    values: Mapping[str, str] = field(default_factory=dict)
    paths: Mapping[str, str] = field(default_factory=dict)
    """Relative to the install."""
    no_devices: Sequence[str] = ()
    """Variables that list devices, and are to list none."""


@dataclass(frozen=True)
class ModelArguments:
    """What a launcher puts before the user's arguments, unless those or the variables give another model."""

    words: Sequence[str]
    paths: Sequence[str]
    """Those of the words that are relative to the install."""
    unless_variables: Sequence[str]
    unless_arguments: Sequence[str]
    """Patterns, in which only `*` is a wildcard."""


def _for_gpu(gpu: GpuLaunch) -> Iterator[Setting]:
    for name, value in sorted(gpu.env.items()):
        if name in gpu.visible:  # only one of the variables that hide devices may be set
            names = {"VARIANTKIT_DEVICES": ",".join(gpu.lasting_names)} if gpu.lasting_names else {}
            yield Setting(gpu.visible, {name: value} | names)
        else:
            yield Setting([name], {name: value})
    yield from (Setting(paths={name: path}) for name, path in sorted(gpu.path_env.items()))


def _for_idle_gpu(plan: InstallPlan) -> Iterator[Setting]:
    """A core that links a GPU module would use the device, though this install is for the CPU."""
    for launch in filter(None, (core.launch for core in plan.parts_of_kind("core"))):
        yield from (Setting([name], no_devices=[name]) for name in launch.visible[:1])


def _for_packed_servers(plan: InstallPlan) -> Iterator[Setting]:
    """Other people's builds lack the check of origins. A server with a setting of its own gets that."""
    for program, (name, value) in OWN_ORIGIN_SETTINGS.items():
        if plan.engine.foreign and plan.holds_program(program):
            yield Setting([name], {name: value})


def environment(plan: InstallPlan) -> Iterator[Setting]:
    if plan.launch.gpu and not plan.launch.table:
        yield from _for_gpu(plan.launch.gpu)
    if not plan.gpus:
        yield from _for_idle_gpu(plan)
    yield from _for_packed_servers(plan)
    for stored in plan.parts:
        yield from (Setting([name], paths={name: path}) for name, path in sorted((stored.part.path_env or {}).items()))


def model_arguments(plan: InstallPlan, program: str) -> ModelArguments | None:
    """An export's model goes to each program that `run` would give one."""
    run, paths = plan.engine.run or Run(), plan.launch.model
    if not paths or program not in (run.programs or plan.engine.programs[:1]):
        return None
    rules, flags = RunRules(run.model_dump(), program, [], is_exact=True), plan.engine.flags_for(program)
    words = [*flagged([*flags, *filter(None, [rules.projector_flag])], paths), *rules.defaults(None, paths[0])]
    signs = run.no_model_with or list(filter(None, flags))
    variables = [sign[1:] for sign in signs if _VARIABLE.fullmatch(sign)]
    return ModelArguments(words, paths, variables, [sign for sign in signs if sign[0] != "$"])


def needs_check_first(plan: InstallPlan) -> bool:
    """A module that is linked in starts before the loader does, so the loader's checks must also run beforehand."""
    return plan.has_self_test and any(part.module is None for part in (*plan.levels, *plan.gpus))


def launched_programs(plan: InstallPlan) -> list[str]:
    """Those that get a launcher in bin/."""
    return list(filter(plan.holds_program, (*plan.engine.programs, SELFTEST, WORKER)))
