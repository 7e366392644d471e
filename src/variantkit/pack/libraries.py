"""The libraries that packed binaries need from outside: those that nothing supplies, and those that a host should."""

import shlex

from variantkit.audit.tree import Tree
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import unhashed
from variantkit.binaries.symbol_versions import newest_needs
from variantkit.errors import BuildError
from variantkit.model.base import is_older, newest
from variantkit.model.policy.variants import Variants, matches_any
from variantkit.pack.needed_files import NeededFiles
from variantkit.system.machine import SYSTEM, find_library, own_platform

_USUAL_GLIBC = "2.28"  # what variantkit's own published parts need


def _next_step(missing: list[str], platform: str) -> str:
    is_native = platform == own_platform()
    here = [find_library(name, SYSTEM.library_directories()) if is_native else None for name in missing]
    flags = shlex.join(word for name in missing for word in ("--host-library", name))
    carry = f"this machine's: {shlex.join(map(str, here))}" if all(here) else "their files, packages or directories"
    return (
        f"To carry them, add as more paths {carry}. If every host has them, add {flags}. Or --exclude what needs them."
    )


def require_libraries(kept: NeededFiles, variants: Variants) -> None:
    for name, user in kept.missing.items():
        if matches_any(unhashed(name), variants.pack.never_carried):
            raise BuildError(
                f"{user.path} links {name}, the package's own copy of a GPU driver or of libc, which no part carries.",
                "Leave that file out with --exclude, or pack a build that links the host's.",
            )
    if kept.missing:
        lines = [f"{name}, for {user.path}" for name, user in kept.missing.items()]
        message = "\n  ".join(
            ["Nothing was packed, as these binaries need libraries that they do not come with:", *lines]
        )
        raise BuildError(message, _next_step(list(kept.missing), kept.binaries[0].platform))
    for binary in kept.binaries:
        for name in (name for name in binary.needed if "/" in name and binary.platform.startswith("linux/")):
            if name.rpartition("/")[2] in kept.by_name:
                hint = "Leave that file out with --exclude, or link it against the library's name alone."
                raise BuildError(f"{binary.path} links {name} by that path, where no install has it.", hint)


def _glibc(binaries: list[Binary], variants: Variants) -> str | None:
    need = newest_needs(binaries, (), variants.audit).get("glibc")
    return need.version if need else None


def _serves(name: str, library: Binary, users: list[Binary], variants: Variants) -> bool:
    asked = {version for user in users for version in user.versions.get(name, ())}
    # One that asks more of a host than the engine does would only turn hosts away.
    is_modest = not is_older(newest([_USUAL_GLIBC, _glibc(users, variants)]), _glibc([library], variants))
    return is_modest and asked <= library.defined_versions and all(map(variants.audit.comes_from_host, library.needed))


def fallbacks(kept: NeededFiles, tree: Tree, variants: Variants) -> dict[str, Binary]:
    """The package's copies of libraries that hosts usually have, by name. Only glibc's loader can say who needs one."""
    users = [binary for binary in kept.binaries if binary.libc == "glibc"]
    loaded = {name: library for user in users for name, library in tree.loads(user).items() if library}
    offered = {name: loaded[name] for name in variants.pack.fallback_libraries if name in loaded}
    return {name: library for name, library in offered.items() if _serves(name, library, users, variants)}
