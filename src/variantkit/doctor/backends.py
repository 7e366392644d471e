"""Another tool's backends, each against the host."""

import re
from collections.abc import Sequence
from pathlib import Path

from variantkit.audit import x86
from variantkit.audit.report import AuditReport, audit
from variantkit.audit.tree import NoBinariesError
from variantkit.doctor.checks import Check
from variantkit.errors import InputError
from variantkit.events import Reporter
from variantkit.model.host import Host
from variantkit.model.request import GpuChoice
from variantkit.model.variants import Variants

_UNCERTAIN_SHOWN = 3
# In a folder's name these more often mean the CPU, as in amd64.
_CPU_MAKERS = ("amd", "intel")


def _claimed_runtime(name: str, variants: Variants) -> GpuChoice | None:
    words = [word for word in re.findall(r"[a-z]+", name.lower()) if word not in _CPU_MAKERS]
    runtime = next(filter(None, map(variants.runtime_named, words)), None)
    return GpuChoice(runtime=runtime) if runtime else None


def _check(name: str, path: Path, report: AuditReport) -> Check:
    if report.fits is None:
        detail = f"cannot tell whether this CPU runs {report.unjudged[0]['file']}, as {x86.NO_FULL_DECODER}"
        return Check(name, ok=True, detail=detail, fix=x86.FULL_DECODER_HINT)
    if not report.fits:
        fix = f"For the rest: variantkit audit {path} --host HOST.json"
        return Check(name, ok=False, detail=report.problems[0], fix=fix)
    uncertain = ", ".join(each["file"] for each in report.uncertain[:_UNCERTAIN_SHOWN])
    return Check(name, ok=True, detail="runs on this host" + (f"; cannot tell for {uncertain}" if uncertain else ""))


def backend_checks(directory: Path, host: Host, variants: Variants, reporter: Reporter) -> list[Check]:
    """Each folder is a backend, and so are the loose files, as in Ollama's lib/."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory.", "Give the folder that holds the backends.")
    entries = sorted(directory.iterdir())
    backends: dict[str, Sequence[Path] | None] = {".": [path for path in entries if path.is_file()]}
    backends |= {path.name: None for path in entries if path.is_dir()}
    checks = []
    for name, files in backends.items():
        try:
            report = audit(directory / name, variants, host, _claimed_runtime(name, variants), reporter, only=files)
        except NoBinariesError:
            continue
        except InputError as error:
            checks.append(Check(name, ok=False, detail=error.message, fix=error.hint))
        else:
            checks.append(_check(name, directory / name, report))
    if not checks:
        raise InputError(f"{directory} holds no backends with ELF or Mach-O binaries.", "Check the path.")
    return checks
