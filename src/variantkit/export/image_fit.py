"""Whether an engine can start on a base image. Pure."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from variantkit.errors import NothingFitsError
from variantkit.export.image_base import SHELL, BaseSystem
from variantkit.model.host import Cpu, Host
from variantkit.model.part import Part, Requirements
from variantkit.model.variants import Variants, matches_any
from variantkit.select.host_fit import host_refusal

_OTHER_BASE = "Use a base that has all of it, such as ubuntu:24.04 or debian:13-slim."
_OLDER_PARTS = "Or export parts that need less: those of a release, or of --toolchain portable."


def _system_refusals(base: BaseSystem, needs: Requirements, subject: str) -> Iterator[str]:
    """The host check stops at the first fault, so each library is asked about by itself."""
    libc = next((each for each in base.libcs if each.family == needs.libc), next(iter(base.libcs), None))
    machine = {"os": "linux", "arch": base.libraries.architecture, "cpu": Cpu(flags=())}
    host = Host.model_validate(machine | {"libc": libc, "libstdcxx": base.libstdcxx})
    for asked in (Requirements(libc=needs.libc, glibc=needs.glibc), Requirements(libstdcxx=needs.libstdcxx)):
        if refusal := host_refusal(asked, host, subject, "the base"):
            yield refusal.reason
    # To the host check, what is not known refuses nothing. Here it is known to be absent.
    if needs.libc and libc is None:
        yield f"{subject} needs {' '.join(filter(None, (needs.libc, needs.glibc)))}, and the base has no C library"
    if needs.libstdcxx and base.libstdcxx is None:
        yield f"{subject} needs libstdc++ {needs.libstdcxx}, and the base has none"
    if libc and needs.libc == libc.family == "glibc" and base.lacking_loader:
        yield f"{subject} needs the dynamic loader {base.lacking_loader}, which the base lacks"


def _refuse(name: str, reasons: Sequence[str], hint: str) -> None:
    if reasons:
        raise NothingFitsError("\n  ".join([f"{name} cannot be the base, so nothing was written:", *reasons]), hint)


def require_fit(base: BaseSystem, name: str, needs: Requirements, engine: str) -> None:
    reasons = list(_system_refusals(base, needs, engine))
    if not base.has_shell:
        reasons.append(f"run.sh needs {SHELL}, which the base lacks")
    has_glibc = any(libc.family == "glibc" for libc in base.libcs)
    may_be_too_old = has_glibc and base.libstdcxx and base.has_shell
    _refuse(name, reasons, f"{_OTHER_BASE} {_OLDER_PARTS}" if may_be_too_old else _OTHER_BASE)


def require_linked(base: BaseSystem, name: str, linked: Collection[str], variants: Variants) -> list[str]:
    """`linked` is what the engine's files need and do not bring. Returns those of the rest that the base lacks.

    Only the C and C++ runtimes are certain to be needed, and drivers are not the base's to have.
    """
    lacking = [each for each in sorted(linked) if each not in variants.audit.drivers and not base.libraries.find(each)]
    essential = [each for each in lacking if matches_any(each, variants.audit.system_libraries)]
    _refuse(name, [f"it lacks {', '.join(essential)}"] if essential else [], _OTHER_BASE)
    return lacking


def gpu_warnings(base: BaseSystem, gpus: Iterable[Part], variants: Variants) -> Iterator[str]:
    for runtime in dict.fromkeys(gpu.runtime for gpu in gpus):
        if policy := variants.runtimes.get(runtime or ""):
            for library, remedy in policy.container.base_libraries.items():
                if not base.libraries.find(library):
                    yield f"The base lacks {library}, so {policy.title} will find no GPU. Use a base with {remedy}."
