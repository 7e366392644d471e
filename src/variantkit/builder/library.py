"""What a core holds for other programs to build against. build/native/core/library.cmake makes it."""

from pathlib import Path

from variantkit.builder.cmake import BuildTree
from variantkit.errors import BuildError
from variantkit.model.recipe import Recipe


def built_libraries(recipe: Recipe, tree: BuildTree) -> list[Path]:
    suffix = ".dylib" if tree.platform.startswith("darwin/") else ".so"
    libraries = [tree.output / f"lib{target}{suffix}" for target in (recipe.library.targets if recipe.library else ())]
    if missing := [file.name for file in libraries if not file.is_file()]:
        raise BuildError(f"The build made no {', '.join(missing)}.", "A library must be named as its target is.")
    return libraries


def package_files(tree: BuildTree) -> dict[str, Path]:
    """Even the headers go under lib/, since release 0.1 refuses a part with another folder."""
    package = tree.root / "variantkit-package"
    files = sorted(path for path in package.rglob("*") if path.is_file())
    return {f"lib/{file.relative_to(package).as_posix()}": file for file in files}
