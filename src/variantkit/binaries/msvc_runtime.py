"""The version of the Visual C++ runtime that binaries need. Pure."""

from collections.abc import Collection, Iterable

from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import unhashed
from variantkit.model.base import major_version, newest
from variantkit.model.policy.variants import AuditPolicy

_VISUAL_CPP = 14  # the major version of its linker and its runtime since 2015
# Since 14.40 the compiler fills in a std::mutex itself, and an older runtime crashes when it is locked.
_LOCK, _CONSTRUCTORS, _CONSTANT_MUTEX = "_Mtx_lock", ("_Mtx_init", "_Mtx_init_in_situ"), "14.40"


def version_needed(binary: Binary, library: str, policy: AuditPolicy) -> str | None:
    """Of one DLL that it imports. None unless that is part of the runtime.

    The runtime must be as new as the toolset. LLVM's linker always calls itself 14.0, so the imports count too.
    """
    first = policy.msvc_libraries.get(unhashed(library))
    if not first or unhashed(binary.soname or "") in policy.msvc_libraries:
        return None
    symbols, linker = binary.imports_by_library.get(library, set()), binary.linker_version
    has_constant_mutex = _LOCK in symbols and symbols.isdisjoint(_CONSTRUCTORS)
    toolset = linker if linker and major_version(linker) == _VISUAL_CPP else None
    return newest([first, toolset, _CONSTANT_MUTEX if has_constant_mutex else None])


def needed_from_host(binaries: Iterable[Binary], bundled: Collection[str], policy: AuditPolicy) -> str | None:
    """`bundled` names the libraries that do not come from the host."""
    asked = ((each, name) for each in binaries for name in each.needed if name in policy.msvc_libraries)
    return newest(
        version_needed(binary, name, policy) or policy.msvc_libraries[name]
        for binary, name in asked
        if name not in bundled
    )
