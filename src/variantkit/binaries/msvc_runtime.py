"""The version of the Visual C++ runtime that binaries need. Pure."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import unhashed
from variantkit.model.base import is_older, major_version, newest
from variantkit.model.policy.variants import AuditPolicy

_VISUAL_CPP = 14  # the major version of its linker and its runtime since 2015
# Since 14.40 the compiler fills in a std::mutex itself, and an older runtime crashes when it is locked.
_LOCK, _CONSTRUCTORS, _CONSTANT_MUTEX = "_Mtx_lock", ("_Mtx_init", "_Mtx_init_in_situ"), "14.40"


def _asked(binary: Binary, policy: AuditPolicy) -> list[str]:
    """The runtime's DLLs that it imports, under the names that a wheel may have given them."""
    return [name for name in binary.needed if unhashed(name) in policy.msvc_libraries]


def _by_imports(binary: Binary, library: str, policy: AuditPolicy) -> str | None:
    """An older version of the library is sure to fail."""
    symbols = binary.imports_by_library.get(library, set())
    has_constant_mutex = _LOCK in symbols and symbols.isdisjoint(_CONSTRUCTORS)
    return newest([policy.msvc_libraries[unhashed(library)], _CONSTANT_MUTEX if has_constant_mutex else None])


def _supported(binary: Binary, library: str, policy: AuditPolicy) -> str | None:
    """Microsoft asks for a runtime as new as the toolset. LLVM's linker always says 14.0, so the imports count too."""
    linker = binary.linker_version
    is_toolset = linker and major_version(linker) == _VISUAL_CPP
    is_runtime = unhashed(binary.name) in policy.msvc_libraries
    return newest([_by_imports(binary, library, policy), linker if is_toolset and not is_runtime else None])


def needed_from_host(binaries: Iterable[Binary], bundled: Collection[str], policy: AuditPolicy) -> str | None:
    """`bundled` names the libraries that do not come from the host."""
    asked = ((binary, name) for binary in binaries for name in _asked(binary, policy))
    return newest(_supported(binary, name, policy) for binary, name in asked if name not in bundled)


@dataclass(frozen=True)
class OldCopy:
    """One of the runtime's DLLs that comes with a binary, and is older than that binary needs."""

    library: Binary
    user: Binary
    needed: str | None
    is_fatal: bool


def old_copies(
    binaries: Iterable[Binary], find: Callable[[str, Sequence[Binary]], Binary | None], policy: AuditPolicy
) -> Iterator[OldCopy]:
    for user in binaries:
        for name in _asked(user, policy):
            library, needed = find(name, [user]), _supported(user, name, policy)
            if library and is_older(library.file_version, needed):
                yield OldCopy(library, user, needed, is_older(library.file_version, _by_imports(user, name, policy)))
