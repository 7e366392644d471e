"""The host, its GPUs and its installs, with the fix for each problem."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from variantkit.config.project import Project
from variantkit.config.reader import read_json
from variantkit.config.settings import load_settings
from variantkit.doctor.backends import backend_checks
from variantkit.doctor.checks import Check
from variantkit.errors import VariantkitError
from variantkit.home.home import Home
from variantkit.host.detect import detect
from variantkit.install.built_parts import cache_builders
from variantkit.install.prove import failure_in, prove
from variantkit.install.source_plan import SourcePlan, SourcePlanner
from variantkit.install.upstream_default import can_compile
from variantkit.install.yanks import YankFinder
from variantkit.manage.repair import damaged_paths
from variantkit.model.host import Device, Host
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.policy.toolchain import AUTO_TOOLCHAIN
from variantkit.model.policy.variants import Variants
from variantkit.model.verdict import Cause, Refusal
from variantkit.plan import Planner
from variantkit.repo.access import SOURCE, default_reference
from variantkit.reporter import SILENT, Reporter
from variantkit.select import GpuSelector, closest_reasons
from variantkit.select.host_fit import GET_MSVC_RUNTIME
from variantkit.sources.sources import Sources

_VIRTUAL_CPU = re.compile(r"(?i)qemu|kvm|virtual")
_ENGINE = "llama"
"""The one that the most quirks apply to."""


def cpu_description() -> str:
    import cpuinfo  # noqa: PLC0415 - slow to import and to run

    info = cpuinfo.get_cpu_info()
    return f"{info.get('brand_raw', 'unknown CPU')}, {info.get('count', '?')} threads"


def _system(host: Host) -> Check:
    lacks_runtime = host.msvc_runtime and not host.has_msvc_runtime
    fix = f"Builds --from upstream need that runtime. {GET_MSVC_RUNTIME}." if lacks_runtime else ""
    return Check("System", ok=True, detail=host.description, fix=fix)


def _cpu(host: Host, variants: Variants, description: str) -> Check:
    detail = f"{description}; best level {variants.fitting_levels(host.platform, host.cpu.flags)[-1]}"
    is_virtual = _VIRTUAL_CPU.search(host.cpu.model) and not host.emulated
    if host.arch == "x86_64" and "avx2" not in host.cpu.flags and is_virtual:
        fix = (
            "This VM hides its CPU's features, which makes engines up to ten times slower. Set its CPU type to 'host'."
        )
        return Check("CPU", ok=False, detail=detail, fix=fix)
    return Check("CPU", ok=True, detail=detail)


def _plan(host: Host, runtime: str, project: Project, *, builds_here: bool) -> SourcePlan:
    """The parts that could serve the host. Only a machine that builds for itself has its toolchains looked at."""
    choice = GpuChoice(runtime=runtime)
    if builds_here:
        builders = cache_builders(project, _ENGINE, AUTO_TOOLCHAIN, host.platform, SILENT)
        return SourcePlanner(builders, [host], Preferences(gpu=choice)).gpu_parts()
    planner = Planner.for_any_machine(Sources(project, _ENGINE).inputs, project.variants, host.platform)
    return SourcePlan(planner.candidates([host], choice))


def _device(device: Device, host: Host, runtime: str, project: Project, *, builds_here: bool) -> Check:
    """What the selector says of a host that has this device alone."""
    found = host.runtime(runtime)
    alone = host.model_copy(update={runtime: found and found.model_copy(update={"devices": (device,)})})
    plan = _plan(alone, runtime, project, builds_here=builds_here)
    candidates, variants = [each.part for each in plan.parts], project.variants
    selector = GpuSelector(_ENGINE, alone, candidates, variants, Preferences(), plan.unavailable)
    modules = [part for part in candidates if (part.kind, part.runtime) == ("gpu", runtime)]
    options, rejected = selector.rank_gpus(modules)
    subject = f"{variants.runtimes[runtime].title} {device.index}"
    if options:
        return Check(subject, ok=True, detail=f"{device.name} ({device.kind}) is usable with {options[0].part.name}")
    releases = project.recipe(_ENGINE).releases
    if not modules and releases and releases.serves(host.platform, runtime):
        detail = f"{device.name} ({device.kind}) can be used only by upstream's builds"
        return Check(
            subject, ok=True, detail=detail, fix=f"variantkit select {_ENGINE} --from upstream --gpu {runtime}"
        )
    refusal = closest_reasons(rejected) if rejected else Refusal(Cause.NO_CODE, f"no part serves {device.name}")
    return Check(subject, ok=device.kind == "software" or refusal.cause == Cause.TOO_SLOW, detail=refusal.reason)


def host_checks(host: Host, project: Project, description: str, *, builds_here: bool) -> Iterator[Check]:
    variants = project.variants
    yield _system(host)
    yield _cpu(host, variants, description)
    for name, runtime in variants.runtimes.items():
        found = host.runtime(name)
        if found and found.error:
            yield Check(
                runtime.title, ok=False, detail=f"could not tell: {found.error}", fix=f"{runtime.driver_advice(host)}."
            )
        elif found and found.devices:
            yield from (_device(device, host, name, project, builds_here=builds_here) for device in found.numbered())
        elif runtime.is_known_on(host):
            hiding = ", ".join(found.env) if found else ""
            fix = f"Check {hiding}." if hiding else f"If there is such a GPU: {runtime.driver_advice(host)}."
            yield Check(runtime.title, ok=True, detail="no device", fix=fix)


def install_check(engine: str, home: Home) -> Check:
    try:
        record = home.live(engine)
    except VariantkitError as error:
        return Check(engine, ok=False, detail=error.message, fix=error.hint)
    what = f"{record.engine.release} on {' and '.join(part.name for part in (record.cpu, record.gpu) if part)}"
    if damaged := damaged_paths(record, home):
        return Check(
            engine,
            ok=False,
            detail=f"{what}: {damaged[0]} is missing or changed",
            fix=f"variantkit verify {engine} --repair",
        )
    if record.hosts and not record.proven:
        return Check(
            engine,
            ok=False,
            detail=f"{what}: it has not been tested on this machine yet",
            fix=f"variantkit verify {engine}",
        )
    if failure := failure_in(prove(home.directory(engine, record.id), record, also_cpu=True)):
        return Check(engine, ok=False, detail=f"{what}: {failure}", fix=f"variantkit upgrade {engine}")
    return Check(engine, ok=True, detail=f"{what}: intact" + (", and passes its self-test" if record.proven else ""))


def yank_checks(home: Home, reporter: Reporter) -> Iterator[Check]:
    yanks = YankFinder(home, reporter)
    for record in filter(None, map(home.find_live, home.engines())):
        if reason := yanks.reason(record):
            name, detail = record.engine.name, f"{record.engine.release} is yanked: {reason}"
            yield Check(name, ok=False, detail=detail, fix=f"variantkit upgrade {name}")


def examine(host_file: Path | None, backends: Path | None, home: Home, reporter: Reporter) -> list[Check]:
    """Another tool's backends, or else the host and, if it is this machine, its installs."""
    project = Project.load()
    host = read_json(host_file, Host) if host_file else detect(variants=project.variants)
    if backends:
        checks = backend_checks(backends, host, project.variants, reporter, host_file)
        # A fix is a command to run, so its paths stay whole.
        return [replace(check.anonymous(), fix=check.fix) for check in checks]
    if host_file:
        checks = list(host_checks(host, project, host.cpu.model, builds_here=False))
    else:
        builds_here = default_reference(load_settings(), project.variants) == SOURCE and can_compile(project)
        checks = [
            *host_checks(host, project, cpu_description(), builds_here=builds_here),
            *(install_check(name, home) for name in home.engines()),
            *yank_checks(home, reporter),
        ]
    return [check.anonymous() for check in checks]
