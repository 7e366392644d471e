"""What `pack` was given, and whether that is a build which can be packed. Pure."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from variantkit.audit.tree import Tree
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import CPU, REGISTRY, is_ggml_library, is_module_of, stem
from variantkit.errors import InputError
from variantkit.model.base import some_of
from variantkit.model.policy.variants import Variants

_REBUILD = (
    "Only a build with libggml, libggml-base and libggml-cpu as shared libraries can be packed. "
    "`variantkit build` makes one from the source."
)


@dataclass(frozen=True)
class Package:
    """All the inputs as one. A file goes by its path inside its input, after the input's label if there are several."""

    files: Mapping[str, Path]
    tree: Tree
    """The binaries among the files, of every platform."""
    named: Collection[str] = ()
    """The files that were given one by one."""
    from_systems: Collection[str] = ()
    """The files of environments and root file systems. Most of those are not the engine's."""
    from_dependencies: Collection[str] = ()
    excluded: Sequence[str] = ()
    code_digests: Mapping[str, str] = field(default_factory=dict)
    """For each binary that shares a name with another."""
    licenses: Mapping[str, Path] = field(default_factory=dict)
    licenses_by_binary: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)
    """The licences that are packed only if that binary is."""

    def same_code(self, one: Binary, other: Binary) -> bool:
        return self.code_digests.get(one.path, one.path) == self.code_digests.get(other.path, other.path)


def _require_intact(package: Package) -> None:
    tree = package.tree
    for path, reason in tree.unreadable.items():
        if path not in package.from_systems or is_ggml_library(path.rpartition("/")[2]):
            raise InputError(f"{path} is damaged: {reason}.", "Download it again, or leave it out with --exclude.")
    if not tree.binaries:
        raise InputError(
            "That holds no ELF, Mach-O or PE binary.",
            "Give a build of the engine, not its source, and a package by its own path.",
        )


def _no_cpu_module(tree: Tree, ggml: list[Binary]) -> InputError:
    built_in = [binary.path for binary in tree.binaries if "ggml_graph_compute" in binary.exports]
    if built_in:
        return InputError(
            f"These binaries have no libggml-cpu: ggml's CPU code is compiled into {some_of(built_in)}.", _REBUILD
        )
    asked = {name for binary in tree.binaries for name in binary.needed if is_ggml_library(name)}
    lacking = sorted(asked - tree.libraries.keys())
    if lacking or ggml:
        also = f", and link {some_of(lacking)}, which they do not come with" if lacking else ""
        hint = "Give the package or directory that holds ggml's libraries and modules as another path."
        return InputError(f"These binaries have no libggml-cpu{also}.", hint)
    return InputError("These binaries have no libggml-cpu: ggml is compiled into them, or not used.", _REBUILD)


def platform_of_build(package: Package, variants: Variants) -> str:
    """Returns the platform of its ggml. Raises InputError unless it is one build, with ggml as shared libraries."""
    _require_intact(package)
    tree = package.tree
    ggml = [binary for binary in tree.binaries if is_ggml_library(binary.name)]
    if not any(is_module_of(binary.name, CPU) for binary in ggml):
        raise _no_cpu_module(tree, ggml)
    examples = {binary.platform: binary.path for binary in ggml}
    platform = min(examples)
    if len(examples) > 1 or platform not in variants.platforms:
        found = "; ".join(f"{path} is for {name}" for name, path in sorted(examples.items()))
        hint = f"Pack one of {', '.join(variants.platforms)} at a time. --exclude leaves the others out."
        raise InputError(f"pack needs binaries of one supported platform: {found}.", hint)
    programs = [each.path for each in tree.binaries if each.is_program and each.path not in package.from_dependencies]
    if programs and not any(stem(binary.name) == REGISTRY for binary in ggml):
        fault = f"{some_of(programs)} would not find the modules in an install, and the self-test could not load them"
        raise InputError(f"These binaries have ggml's modules but no libggml, their loader, so {fault}.", _REBUILD)
    return platform
