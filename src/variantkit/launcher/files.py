"""The files that make an assembled directory start: scripts, or else copies of a program that reads its settings."""

from collections.abc import Iterator
from subprocess import list2cmdline

from variantkit.errors import IntegrityError
from variantkit.launcher.environment import environment, launched_programs, model_arguments, needs_check_first
from variantkit.launcher.loader_settings import conf
from variantkit.launcher.script import CONF, scripts
from variantkit.model.install.record import InstallPlan
from variantkit.model.release.part import SELFTEST, FileRecord

LAUNCHER_SETTINGS = "lib/variantkit.launch"
SETTINGS_FILES = (LAUNCHER_SETTINGS, CONF)


def _model_lines(plan: InstallPlan, program: str) -> Iterator[str]:
    if model := model_arguments(plan, program):
        yield f"program {plan.system.program_file(program)}"
        yield from (f"unless-variable {name}" for name in model.unless_variables)
        yield from (f"unless-argument {pattern}" for pattern in model.unless_arguments)
        yield from (f"file {word}" if word in model.paths else f"word {list2cmdline([word])}" for word in model.words)


def _setting_lines(plan: InstallPlan) -> Iterator[str]:
    """docs/formats.md describes them, and build/native/launcher reads them."""
    yield "format 1"
    yield from (f"default {plan.system.program_file(name)}" for name in plan.engine.programs[:1])
    if needs_check_first(plan):
        yield f"check {plan.system.program_file(SELFTEST)}"
    for setting in environment(plan):
        yield f"unless {' '.join(setting.unless)}" if setting.unless else "always"
        yield from (f"env {name} {value}" for name, value in setting.values.items())
        yield from (f"path {name} {path}" for name, path in setting.paths.items())
        # To Windows' C library an empty variable is not set at all, so the value is a space.
        yield from (f"env {name}  " for name in setting.no_devices)
    for program in launched_programs(plan):
        yield from _model_lines(plan, program)


def generated_files(plan: InstallPlan, name: str) -> dict[str, str]:
    """The text of each. `name` is the install's name in the home."""
    if plan.system.launcher_program is None:
        return {CONF: conf(plan)} | scripts(plan, name)
    return {CONF: conf(plan), LAUNCHER_SETTINGS: "".join(f"{line.splitlines()[0]}\n" for line in _setting_lines(plan))}


def launcher_copies(plan: InstallPlan) -> dict[str, FileRecord]:
    """Where launchers are programs: the path of each, with the core's file that it is a copy of."""
    system = plan.system
    if system.launcher_program is None:
        return {}
    original = next((file for file in plan.files if file.path == system.launcher_program), None)
    if original is None:
        raise IntegrityError(f"{plan.engine.tag} has no {system.launcher_program}.", "Tell whoever published it.")
    in_bin = (f"bin/{system.program_file(name)}" for name in launched_programs(plan))
    return dict.fromkeys((system.launcher, *in_bin), original)
