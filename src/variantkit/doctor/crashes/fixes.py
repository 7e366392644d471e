"""What to run about a problem. The selector says which build the hardware in the log can take."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from shlex import join

from variantkit.config.project import Project
from variantkit.doctor.crashes.advice import Wording, engine_at
from variantkit.doctor.crashes.hardware import Hardware, LoggedDevice
from variantkit.doctor.crashes.localai import backend_at, backends_directory, container_note
from variantkit.doctor.crashes.patterns import facts
from variantkit.doctor.crashes.problems import Problem
from variantkit.doctor.crashes.timeline import Timeline
from variantkit.doctor.other_tools import BESIDE_OLLAMA, export_command, localai_names, no_replacement
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.target import target_system
from variantkit.plan import Planner
from variantkit.select import Selection, Selector, UnfitError
from variantkit.sources.sources import Sources

_ENGINE_ASSUMED = "The log does not name the engine. If it is not {engine}, change that word."
_UNSUPPORTED = "Build the program for this hardware. variantkit has no built-in builds {unserved}."
_WHAT_STAYS = {
    "ollama": BESIDE_OLLAMA,
    "python_binding": "The fix installs an engine of its own, and the Python package stays as it is.",
}
_OR_RUN = "Or, for a build that is chosen for this machine and tested on it, run:"
_NO_WINDOWS_BUILD = "Take the program's newest Windows build for this hardware."
_USE_THE_CPU = "Take the program's Windows build for the CPU."


@dataclass(frozen=True)
class Fix:
    text: str
    reasons: tuple[str, ...] = ()
    """Why this build, and what it does not do."""
    note: str = ""
    """What to change in the command before running it."""
    subject: str = ""
    """The engine or folder that it repairs, if the log names one."""


@cache
def project() -> Project:
    return Project.load()


@cache
def _planner(engine: str, platform: str) -> Planner:
    return Planner.for_any_machine(Sources(project(), engine).inputs, project().variants, platform)


def _selection(engine: str, host: Host, request: Preferences) -> Selection | None:
    """The selection that `select --host` would make from the recipe."""
    parts = [each.part for each in _planner(engine, host.platform).candidates([host], request.gpu)]
    try:
        return Selector(engine, host, parts, project().variants, request).select()
    except UnfitError:
        return None


def _serves(runtime: str, engine: str, hardware: Hardware, devices: Iterable[LoggedDevice]) -> bool:
    """Whether the selector takes that runtime on a host with these devices. With none, the log rules nothing out."""
    if all(each.runtime != runtime for each in _planner(engine, hardware.host.platform).usable_toolkits()):
        return False
    # Under another runtime, only the name of a device is known.
    fields = [each.device.model_dump(include=None if each.runtime == runtime else {"name"}) for each in devices]
    request = Preferences(gpu=GpuChoice(runtime=runtime))
    return not fields or bool(_selection(engine, hardware.with_devices(runtime, fields), request))


def _gpu(wanted: str, engine: str, hardware: Hardware) -> tuple[str | None, str]:
    """The value of --gpu, with the reason if it is not the runtime at fault."""
    runtime, fallback = hardware.runtime, facts().fallback_runtime
    if wanted == "none" or (wanted == "other" and runtime is None):
        return "none", ""
    if wanted == "auto" or runtime is None:
        return None, ""
    if any(getattr(each.device, "gfx", None) in facts().better_off_with_fallback for each in hardware.suspects):
        wanted = "other"
    if wanted == "same" and _serves(runtime, engine, hardware, hardware.suspects):
        return runtime, ""
    if wanted == "same" and hardware.listed and _serves(runtime, engine, hardware, hardware.listed):
        return runtime, "variantkit has no build for it either, so the fix leaves it out and uses the others."
    titles = {name: policy.title for name, policy in project().variants.runtimes.items()}
    reason = f"variantkit has no {titles[runtime]} build that suits it. " if wanted == "same" else ""
    if runtime != fallback and _serves(fallback, engine, hardware, hardware.suspects):
        return fallback, f"{reason}The fix uses {titles[fallback]}, which needs the GPU's {titles[fallback]} driver."
    return "none", f"{reason}The fix uses the CPU."


def _cpu_options(problem: Problem, engine: str, hardware: Hardware) -> list[str]:
    level = problem.rule.cpu
    is_known = level in project().variants.levels(hardware.host.platform)
    return ["--cpu", level] if level and is_known and _selection(engine, hardware.host, Preferences(cpu=level)) else []


def _export(problem: Problem, hardware: Hardware, timeline: Timeline) -> Fix:
    backend, directory = backend_at(problem.first.line, timeline), backends_directory(timeline)
    engine = backend.engine if backend else engine_at(problem, timeline)
    if backend and not engine:
        return Fix(no_replacement(backend.name), subject=backend.name)
    if engine is None or engine not in localai_names():
        reason = "The log does not say which backend it was; the fix checks each, and gives its command."
        return Fix(join(["variantkit", "doctor", "--backends", directory]), (reason,), container_note(directory))
    folder = backend and backend.folder
    folder = folder or f"{directory}/{backend.name if backend else localai_names()[engine]}"
    gpu, reason = _gpu(problem.rule.gpu, engine, hardware)
    command = " ".join([export_command(engine, folder, gpu), *_cpu_options(problem, engine, hardware)])
    return Fix(command, (reason,), container_note(folder), folder)


def _model(problem: Problem, timeline: Timeline) -> str | None:
    found = timeline.nearest("model", problem.first, problem.attempt) if problem.rule.with_model else None
    # A log that quotes a Windows path doubles each backslash.
    return re.sub(r"(?<=[^\\])\\+", r"\\", found.values["model"]) if found else None


def _is_released(engine: str, host: Host, runtime: str | None = None) -> bool:
    """Whether the engine's makers release a build for the host's platform."""
    releases = project().recipe(engine).releases
    return releases is not None and releases.serves(host.platform, runtime)


def _upstream_gpu(wanted: str, engine: str, hardware: Hardware) -> tuple[str | None, str]:
    """Which GPUs upstream's builds serve is known only once they are fetched, so `auto` stands in for `same`."""
    fallback = facts().fallback_runtime
    if wanted in ("auto", "same"):
        return None, ""
    if wanted == "none" or hardware.runtime is None:
        return "none", ""
    if hardware.runtime != fallback and _is_released(engine, hardware.host, fallback):
        return fallback, f"The fix uses {project().variants.runtimes[fallback].title}."
    return "none", "The fix uses the CPU."


def _install(problem: Problem, hardware: Hardware, timeline: Timeline) -> Fix:
    rule, named, model = problem.rule, engine_at(problem, timeline), _model(problem, timeline)
    engine = named or facts().usual_engine
    note = "" if named else _ENGINE_ASSUMED.format(engine=engine)
    words, choose_gpu = ["variantkit", "install", engine], _gpu
    if hardware.system == "windows":  # nothing is compiled there
        if hardware.host.emulated or not _is_released(engine, hardware.host):
            return Fix(_NO_WINDOWS_BUILD if rule.gpu in ("auto", "same") else _USE_THE_CPU, subject=named or "")
        words, choose_gpu = [*words, "--from", "upstream"], _upstream_gpu
    gpu, reason = (None, "") if model else choose_gpu(rule.gpu, engine, hardware)
    words += _cpu_options(problem, engine, hardware)
    words += ["--gpu", gpu] if gpu else []
    words += ["--model", model] if model else []
    remarks = (remark for fact, remark in _WHAT_STAYS.items() if timeline.within(fact))
    return Fix(target_system(hardware.host.platform).shell.words(words), (reason, next(remarks, "")), note, named or "")


def fix_for(problem: Problem, wording: Wording, hardware: Hardware, timeline: Timeline) -> Fix:
    unserved = timeline.nearest("unserved", problem.first, timeline.session(problem.first.at))
    if wording.advice and (unserved or not wording.offers_build):
        return Fix(wording.advice)
    if unserved:
        return Fix(_UNSUPPORTED.format_map(unserved.values))
    is_localai = timeline.within("localai") and hardware.system != "windows"  # its backends are for Linux and macOS
    build = (_export if is_localai else _install)(problem, hardware, timeline)
    if not wording.advice:
        return build
    is_command = build.text.startswith("variantkit ")
    return replace(build, text=f"{wording.advice} {_OR_RUN} {build.text}") if is_command else Fix(wording.advice)
