"""What PyInstaller cannot see that variantkit needs: modules that are imported by name, its data and its programs."""

from importlib.metadata import files
from importlib.util import find_spec
from typing import Any

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata


def hook(api: Any) -> None:  # noqa: ANN401 - PyInstaller has no types
    api.add_imports(*collect_submodules("variantkit", lambda name: not name.startswith("variantkit.bridge.")))
    api.add_datas([*collect_data_files("variantkit", include_py_files=True), *copy_metadata("variantkit")])
    api.add_imports(*collect_submodules("huggingface_hub", on_error="ignore"))
    # tomli's compiled modules import one whose name changes with each release.
    api.add_imports(*(file.name.partition(".")[0] for file in files("tomli") or () if "__mypyc" in file.name))
    # Only compiling needs these, so `--exclude-module` may leave them out.
    if find_spec("cmake") and "cmake" not in api.analysis.excludes:
        import ninja  # noqa: PLC0415

        api.add_datas([*collect_data_files("cmake", excludes=["data/doc", "**/Help"]), *copy_metadata("cmake")])
        api.add_binaries([(f"{ninja.BIN_DIR}/ninja", "ninja")])
