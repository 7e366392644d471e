"""Another tool's backends, each against the host."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit.report import AuditReport, audit
from variantkit.audit.tree import NoBinariesError
from variantkit.binaries import x86
from variantkit.doctor.checks import Check
from variantkit.doctor.other_tools import BESIDE_OLLAMA, engine_for, export_command, no_replacement
from variantkit.errors import InputError
from variantkit.export.localai.files import RUN as LOCALAI_RUN
from variantkit.export.localai.folder import KEPT, is_backend, read_metadata
from variantkit.home.ownership import is_launcher
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.policy.variants import Variants
from variantkit.model.target import target_system
from variantkit.reporter import Reporter
from variantkit.system.machine import pasteable

_UNCERTAIN_SHOWN = 3
# In a folder's name these more often mean the CPU, as in amd64.
_CPU_MAKERS = ("amd", "intel")


def _claimed_runtime(name: str, variants: Variants) -> GpuChoice | None:
    words = [word for word in re.findall(r"[a-z]+", name.lower()) if word not in _CPU_MAKERS]
    runtime = next(filter(None, map(variants.runtime_named, words)), None)
    return GpuChoice(runtime=runtime) if runtime else None


@dataclass(frozen=True)
class _Auditor:
    host: Host
    host_file: Path | None
    variants: Variants
    reporter: Reporter

    def _helpful_gpu(self, name: str, report: AuditReport | None) -> str | None:
        """The runtime in the folder's name, unless the host has no such device or its CPU may not run the libraries."""
        claimed = _claimed_runtime(name, self.variants)
        found = self.host.runtime(claimed.runtime) if claimed else None
        suits_cpu = report is None or set(report.cpu_flags) <= set(self.host.cpu.flags)
        return claimed.runtime if claimed and found and found.devices and suits_cpu else None

    def _fix(self, path: Path, report: AuditReport | None, otherwise: str) -> str:
        alias = (read_metadata(path) or {}).get("alias")
        if engine := engine_for(alias if isinstance(alias, str) and alias else path.name):
            return export_command(engine, str(path), self._helpful_gpu(path.name, report), self.host_file)
        if is_backend(path):
            return no_replacement(path.name)
        if "ollama" in (part.lower() for part in path.parts[-2:]):
            return f"variantkit install llama. {BESIDE_OLLAMA}"
        return otherwise

    def check(self, name: str, path: Path, files: Sequence[Path] | None) -> Check | None:
        """None if it has no binaries."""
        # An export may have taken the folder of a build for another GPU.
        claimed = (
            None
            if is_launcher(path / target_system(self.host.platform).launcher)
            else _claimed_runtime(name, self.variants)
        )
        try:
            report = audit(path, self.variants, self.host, claimed, self.reporter, only=files)
        except NoBinariesError:
            return None
        except InputError as error:
            return Check(name, ok=False, detail=error.message, fix=self._fix(path, None, error.hint))
        if report.fits is None:
            detail = f"cannot tell whether this CPU runs {report.unjudged[0]['file']}, as {x86.NO_FULL_DECODER}"
            return Check(name, ok=True, detail=detail, fix=x86.FULL_DECODER_HINT)
        if not report.fits:
            fix = self._fix(path, report, f"For the rest: variantkit audit {pasteable(path)} --host HOST.json")
            return Check(name, ok=False, detail=report.problems[0], fix=fix)
        uncertain = ", ".join(each["file"] for each in report.uncertain[:_UNCERTAIN_SHOWN])
        remarks = [f"cannot tell for {uncertain}"] if uncertain else []
        remarks += [f"it does not come with {', '.join(report.host_libraries)}"] if report.host_libraries else []
        return Check(name, ok=True, detail="; ".join(["runs on this host", *remarks, *report.warnings]))


def _backends_in(directory: Path) -> list[tuple[str, Path, Sequence[Path] | None]]:
    """Each folder is a backend, and so are the loose files, as in Ollama's lib/."""
    if (directory / LOCALAI_RUN).is_file():
        return [(directory.name, directory, None)]
    entries = sorted(directory.iterdir())
    loose = [path for path in entries if path.is_file()]
    folders = [path for path in entries if path.is_dir() and path.name != KEPT]
    return [(".", directory, loose), *((path.name, path, None) for path in folders)]


def backend_checks(
    directory: Path, host: Host, variants: Variants, reporter: Reporter, host_file: Path | None = None
) -> list[Check]:
    """`directory` holds the backends, or is one of LocalAI's."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory.", "Give the folder that holds the backends.")
    auditor = _Auditor(host, host_file, variants, reporter)
    found = (auditor.check(*backend) for backend in _backends_in(Path(os.path.abspath(directory))))  # noqa: PTH100 - it keeps links
    if not (checks := list(filter(None, found))):
        raise InputError(f"{directory} holds no backends with ELF, Mach-O or PE binaries.", "Check the path.")
    return checks
