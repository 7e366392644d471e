"""Whether a host meets the requirements of a part, and of the parts that it uses, GPUs aside. Pure."""

from collections import defaultdict, deque
from collections.abc import Sequence

from variantkit.model.base import is_older
from variantkit.model.host import Host
from variantkit.model.release.part import Part, Requirements
from variantkit.model.spelling import KNOWN_FLAGS
from variantkit.model.verdict import Cause, Refusal

GET_MSVC_RUNTIME = "Install Microsoft's Visual C++ Redistributable from https://aka.ms/vc14/vc_redist.x64.exe"
_SUBJECTS_SHOWN = 3


def _upgrade(cause: Cause, subject: str, unjudged: Sequence[str]) -> Refusal:
    shown = ", ".join(unjudged[:_SUBJECTS_SHOWN])
    return Refusal(cause, f"{subject} depends on {shown}, which this variantkit cannot judge; upgrade variantkit")


def host_refusal(needs: Requirements, host: Host, subject: str = "it", place: str = "this host") -> Refusal | None:
    """Why code with these needs cannot load on this host."""
    if needs.unjudged:
        return _upgrade(Cause.LIBRARIES, subject, needs.unjudged)
    unlisted = [flag for flag in needs.cpu_flags if flag not in host.cpu.flags]
    if undetectable := [f"the CPU flag {flag}" for flag in unlisted if flag not in KNOWN_FLAGS]:
        return _upgrade(Cause.CPU_FLAGS, subject, undetectable)
    if unlisted:
        return Refusal(Cause.CPU_FLAGS, f"{subject} needs {', '.join(unlisted)}, which this CPU lacks")
    return _library_refusal(needs, host, subject, place)


def _library_refusal(needs: Requirements, host: Host, subject: str, place: str) -> Refusal | None:
    if needs.libc and host.libc and needs.libc != host.libc.family:
        return Refusal(Cause.LIBRARIES, f"{subject} is built for {needs.libc}, and {place} has {host.libc.family}")
    for name, needed, found in (
        ("glibc", needs.glibc, host.libc.version if host.libc else None),
        ("libstdc++", needs.libstdcxx, host.libstdcxx),
        ("macOS", needs.macos, host.os_version),
    ):
        if is_older(found, needed):
            return Refusal(Cause.LIBRARIES, f"{subject} needs {name} {needed}, and {place} has {found}")
    if is_older(host.msvc_runtime, needs.msvc_runtime):
        found = host.msvc_runtime if host.has_msvc_runtime else "none"
        fault = f"{subject} needs the Visual C++ runtime {needs.msvc_runtime}, and {place} has {found}"
        return Refusal(Cause.LIBRARIES, f"{fault}. {GET_MSVC_RUNTIME}")
    return None


class HostCheck:
    """Judges each candidate once, however many others use it."""

    def __init__(self, host: Host, candidates: Sequence[Part]) -> None:
        self._host = host
        self._keys = {part.key for part in candidates}
        self._inherited = self._refusals_of_users(candidates)

    def refusal(self, part: Part, subject: str = "it") -> Refusal | None:
        return self._own_refusal(part, subject) or self._inherited.get(part.key)

    def _own_refusal(self, part: Part, subject: str) -> Refusal | None:
        if not part.requires.unjudged and not self._keys.issuperset(part.uses):
            return Refusal(Cause.LIBRARIES, "this copy of the release lacks the runtime part that it needs")
        return host_refusal(part.requires, self._host, subject)

    def _refusals_of_users(self, candidates: Sequence[Part]) -> dict[str, Refusal]:
        """By key, the refusal of the nearest part that each candidate uses, directly or not."""
        users = defaultdict(list)
        for part in candidates:
            for key in part.uses:
                users[key].append(part.key)
        verdicts = ((part.key, self._own_refusal(part, part.name)) for part in candidates if part.key in users)
        refused = deque((key, refusal) for key, refusal in verdicts if refusal)
        inherited: dict[str, Refusal] = {}
        while refused:
            key, refusal = refused.popleft()
            for user in users[key]:
                if user not in inherited:
                    inherited[user] = refusal
                    refused.append((user, refusal))
        return inherited
