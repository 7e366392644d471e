"""The host, its GPUs and its installs, with the fix for each problem."""

import getpass
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit.report import audit
from variantkit.config.project import Project
from variantkit.devices import Fit, Refusal, Rules
from variantkit.errors import InputError, VariantkitError
from variantkit.events import Reporter
from variantkit.install.home import Home
from variantkit.install.repair import damaged_paths
from variantkit.install.verify import prove_in_place
from variantkit.model.host import Device, Host
from variantkit.model.request import GpuChoice, Request
from variantkit.model.variants import Variants
from variantkit.plan import Inputs, Planner, Tools

_VIRTUAL_CPU = re.compile(r"(?i)qemu|kvm|virtual")


@dataclass(frozen=True)
class Check:
    subject: str
    ok: bool
    detail: str
    fix: str = ""


def anonymous(text: str) -> str:
    """Fit for a bug report: no home directory, user name or device serial."""
    if len(home := str(Path.home())) > 1:
        text = re.sub(rf"{re.escape(home)}\b", "~", text)
    text = re.sub(r"/(home|Users)/[^/\s]+", r"/\1/USER", text)
    with suppress(KeyError, OSError):
        text = re.sub(rf"(?<=/){re.escape(getpass.getuser())}\b", "USER", text)
    return re.sub(r"GPU-[0-9a-f-]{8,}", "GPU-ID", text)


def cpu_description() -> str:
    import cpuinfo  # noqa: PLC0415 - slow to import and to run

    info = cpuinfo.get_cpu_info()
    return f"{info.get('brand_raw', 'unknown CPU')}, {info.get('count', '?')} threads"


def _cpu(host: Host, variants: Variants, description: str) -> Check:
    detail = f"{description}; best level {variants.fitting_levels(host.platform, host.cpu.flags)[-1]}"
    if host.arch == "x86_64" and "avx2" not in host.cpu.flags and _VIRTUAL_CPU.search(host.cpu.model):
        fix = (
            "This VM hides its CPU's features, which makes engines up to ten times slower. Set its CPU type to 'host'."
        )
        return Check("CPU", ok=False, detail=detail, fix=fix)
    return Check("CPU", ok=True, detail=detail)


def _device(device: Device, planner: Planner, runtime: str, driver: str | None) -> Check:
    subject = f"{planner.variants.runtimes[runtime].title} {device.index}"
    parts = [each.part for each in planner.gpus(runtime)] if runtime in planner.runtimes() else []
    rules = Rules(planner.variants, Request(), planner.inputs.recipe.name, driver)
    verdicts = {part.name: rules.judge(device, part.requires) for part in parts}
    if fits := {name: fit for name, fit in verdicts.items() if isinstance(fit, Fit)}:
        best = min(fits, key=lambda name: (fits[name].indirect, fits[name].distance, name.endswith("-all")))
        return Check(subject, ok=True, detail=f"{device.name} ({device.kind}) is usable with {best}")
    refusals = [verdict for verdict in verdicts.values() if isinstance(verdict, Refusal)]
    reason = max(refusals, key=lambda refusal: refusal.cause).reason if refusals else f"no part serves {device.name}"
    return Check(subject, ok=device.kind == "software", detail=reason)


def host_checks(host: Host, project: Project, description: str) -> Iterator[Check]:
    variants = project.variants
    libraries = [f"{host.libc.family} {host.libc.version or ''}".strip()] if host.libc else []
    libraries += [f"libstdc++ {host.libstdcxx}"] if host.libstdcxx else []
    yield Check("System", ok=True, detail=", ".join([f"{host.platform} {host.os_version or ''}".strip(), *libraries]))
    yield _cpu(host, variants, description)
    # llama is the engine that the most quirks apply to.
    recipe = project.recipe("llama").model_copy(update={"runtimes": tuple(variants.runtimes)})
    planner = Planner(
        Inputs(recipe, "", (), "", "", ""), variants, host.platform, Tools(), dict.fromkeys(variants.runtimes, Tools())
    )
    for name, runtime in variants.runtimes.items():
        found = host.runtime(name)
        if found and found.error:
            yield Check(runtime.title, ok=False, detail=f"could not tell: {found.error}", fix=f"{runtime.get_driver}.")
        elif found and found.devices:
            yield from (_device(device, planner, name, found.driver) for device in found.numbered())
        elif name in planner.runtimes():
            hiding = ", ".join(found.env) if found else ""
            fix = f"Check {hiding}." if hiding else f"If there is such a GPU: {runtime.get_driver}."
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
            engine, ok=False, detail=f"{what}: its device test is still owed", fix=f"variantkit verify {engine}"
        )
    if failure := next(filter(None, (proof.failure for proof in prove_in_place(record, home))), None):
        return Check(engine, ok=False, detail=f"{what}: {failure}", fix=f"variantkit upgrade {engine}")
    return Check(engine, ok=True, detail=f"{what}: intact" + (", and passes its self-test" if record.proven else ""))


def _claimed_runtime(name: str, variants: Variants) -> GpuChoice | None:
    words = re.split(r"[^a-z]+", name.lower().replace("hipblas", "rocm").replace("cublas", "cuda"))
    runtime = next(filter(None, map(variants.runtime_named, (word for word in words if word != "amd"))), None)
    return GpuChoice(runtime=runtime) if runtime else None


def backend_checks(directory: Path, host: Host, variants: Variants, reporter: Reporter) -> list[Check]:
    """Each folder is a backend, and so are the loose files, as in Ollama's lib/."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory.", "Give the folder that holds the backends.")
    entries = sorted(directory.iterdir())
    loose = [path for path in entries if path.is_file()]
    checks = []
    for name, path, only in [(".", directory, loose), *((path.name, path, None) for path in entries if path.is_dir())]:
        try:
            report = audit(path, variants, host, _claimed_runtime(name, variants), reporter, only=only)
        except InputError as error:
            if "damaged" in error.message:
                checks.append(Check(name, ok=False, detail=error.message, fix=error.hint))
            continue
        unsure = (
            f"; cannot tell for {', '.join(each['file'] for each in report.uncertain[:3])}" if report.uncertain else ""
        )
        if report.fits:
            checks.append(Check(name, ok=True, detail=f"runs on this host{unsure}"))
        else:
            checks.append(
                Check(
                    name,
                    ok=False,
                    detail=report.problems[0],
                    fix=f"For the rest: variantkit audit {path} --host HOST.json",
                )
            )
    if not checks:
        raise InputError(f"{directory} holds no backends with ELF or Mach-O binaries.", "Check the path.")
    return checks
