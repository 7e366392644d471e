"""The per-GPU files that ROCm's libraries open at run time, by their paths in an install."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from variantkit.errors import BuildError
from variantkit.runtimes.rocm.rules import KERNEL_PACKS, ROCBLAS_INDEX

_GFX = re.compile(r"gfx[0-9a-f]+")
_PACK_SECTION = ".rocm_kpack_ref"
_PACK_NAME = re.compile(rb"\.kpack/([\w@.+:-]+?\.kpack)")


def _target_in(name: str) -> str | None:
    found = _GFX.search(name)
    return found[0] if found else None


def rocblas_targets(folder: Path) -> frozenset[str]:
    indexes = (ROCBLAS_INDEX.fullmatch(path.name) for path in folder.rglob("TensileLibrary_*"))
    return frozenset(index[1] for index in indexes if index)


def rocblas_files(folder: Path, target: str | None) -> dict[str, Path]:
    """With no target, returns the files that all targets share."""
    files = {}
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        # Flattened: rocBLAS does not look into a target's subfolder once ROCBLAS_TENSILE_LIBPATH is set.
        if _target_in(file.relative_to(folder).as_posix()) == target:
            files[f"lib/rocblas/library/{file.name}"] = file
    return files


def _pack_patterns(library: Path) -> Iterator[str]:
    """A library whose device code was split off names its packs as `../.kpack/blas_lib_@GFXARCH@.kpack`."""
    from elftools.elf.elffile import ELFFile  # noqa: PLC0415 - slow to import, and only a build gets here

    with library.open("rb") as file:
        section = ELFFile(file).get_section_by_name(_PACK_SECTION)
        names = _PACK_NAME.findall(section.data()) if section else []
    return (name.decode().replace("@GFXARCH@", "*") for name in names)


def kernel_packs(libraries: Iterable[Path], target: str) -> dict[str, Path]:
    """Returns only the packs that `libraries` name. The rest of ROCm's take gigabytes."""
    files: dict[str, Path] = {}
    for library in libraries:
        folder = library.resolve().parent.parent / KERNEL_PACKS
        patterns = list(_pack_patterns(library))
        packs = [pack for pattern in patterns for pack in folder.glob(pattern) if _target_in(pack.name) == target]
        # Some libraries are not built for every GPU, but ggml cannot do without this one.
        if patterns and not packs and library.name.startswith("librocblas"):
            raise BuildError(
                f"rocBLAS keeps its device code in {folder}, which has none for {target}.",
                f"Install ROCm's device package for {target}.",
            )
        files |= {f"{KERNEL_PACKS}/{pack.name}": pack for pack in packs}
    return files
