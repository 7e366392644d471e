"""Whether what `pack` was given is one sound build with ggml as shared libraries, and why not. Pure."""

from variantkit.audit.tree import Tree
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import CPU, REGISTRY, is_ggml_library, is_module_of, stem
from variantkit.errors import InputError
from variantkit.model.policy.variants import Variants
from variantkit.pack.inputs import Listing

_REBUILD = (
    "Only a build with libggml, libggml-base and libggml-cpu as shared libraries can be packed. "
    "`variantkit build` makes one from the source."
)
_NAMES_SHOWN = 6


def some_of(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def _require_sound(tree: Tree, listing: Listing) -> None:
    for path, reason in tree.unreadable.items():
        if path not in listing.of_systems or is_ggml_library(path.rpartition("/")[2]):
            raise InputError(f"{path} is damaged: {reason}.", "Download it again, or leave it out with --exclude.")
    if not tree.binaries:
        raise InputError(
            "That holds no ELF or Mach-O binary.",
            "Give a build of the engine, not its source, and a package by its own path.",
        )


def _no_cpu_module(tree: Tree, ggml: list[Binary]) -> InputError:
    holders = [binary.path for binary in tree.binaries if "ggml_graph_compute" in binary.exports]
    if holders:
        return InputError(
            f"These binaries have no libggml-cpu: ggml's CPU code is compiled into {some_of(holders)}.", _REBUILD
        )
    asked = {name for binary in tree.binaries for name in binary.needed if is_ggml_library(name)}
    lacking = sorted(asked - tree.libraries.keys())
    if lacking or ggml:
        also = f", and link {some_of(lacking)}, which they do not come with" if lacking else ""
        hint = "Give the package or directory that holds ggml's libraries and modules as another path."
        return InputError(f"These binaries have no libggml-cpu{also}.", hint)
    return InputError("These binaries have no libggml-cpu: ggml is compiled into them, or not used.", _REBUILD)


def platform_of_build(tree: Tree, listing: Listing, variants: Variants) -> str:
    """That of its ggml. Raises InputError if it cannot be packed."""
    _require_sound(tree, listing)
    ggml = [binary for binary in tree.binaries if is_ggml_library(binary.name)]
    if not any(is_module_of(binary.name, CPU) for binary in ggml):
        raise _no_cpu_module(tree, ggml)
    examples = {binary.platform: binary.path for binary in ggml}
    platform = min(examples)
    if len(examples) > 1 or platform not in variants.platforms:
        found = "; ".join(f"{path} is for {name}" for name, path in sorted(examples.items()))
        hint = f"Pack one of {', '.join(variants.platforms)} at a time. --exclude leaves the others out."
        raise InputError(f"pack needs binaries of one supported platform: {found}.", hint)
    programs = [each.path for each in tree.binaries if each.is_program and each.path not in listing.of_dependencies]
    if programs and not any(stem(binary.name) == REGISTRY for binary in ggml):
        fault = f"{some_of(programs)} would not find the modules in an install, and the self-test could not load them"
        raise InputError(f"These binaries have ggml's modules but no libggml, their loader, so {fault}.", _REBUILD)
    return platform
