"""Lays out the bridge's part: a trimmed Python that runs from any path, its wheels, and the bridge's code."""

import shutil
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit.tree import files_under
from variantkit.binaries import elf
from variantkit.binaries.elf_editing import without_debug_info
from variantkit.errors import BuildError
from variantkit.model.policy.bridge import BridgeDefinition
from variantkit.model.policy.variants import matches_any
from variantkit.system.processes import run

FOLDER = "bridge"
"""Apart from the engine's lib/, so that neither finds the other's libraries."""
LICENSES = "licenses/bridge"
_PACKAGES = "lib/packages"
_STANDARD_ZIP = "lib/standard.zip"
_EXTENSIONS = "lib-dynload"
_WHEEL_LITTER = (".h", ".cc", ".pyi", ".pem")  # the certificates serve only a client that uses TLS


def own_sources() -> dict[str, Path]:
    """By their paths among the interpreter's packages."""
    package = Path(__file__).parents[2] / "bridge"
    files = {f"bridge/{path}": file for file, path in files_under(package) if "__pycache__" not in path}
    return files | {"sitecustomize.py": Path(__file__).with_name("bridge_startup.py")}


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    content = source.read_bytes()
    target.write_bytes(without_debug_info(content) if content.startswith(elf.MAGIC) else content)


def _compile(python: Path, directory: Path, *options: str) -> None:
    """By hash and under relative names, so that neither a time nor a path of this machine gets in."""
    outcome = run([python, "-I", "-B", "-m", "compileall", "-q", "-s", directory, *options, directory], env={})
    if not outcome.ok:
        raise BuildError(f"The bridge's Python {outcome} while compiling. {outcome.stdout[-400:]}".strip())


@dataclass(frozen=True)
class BridgeTree:
    definition: BridgeDefinition
    root: Path
    compiler: Path | None
    """The same Python for this machine, since bytecode suits every platform. Without one, sources are shipped."""

    def _is_kept(self, module_path: str) -> bool:
        module = module_path.partition("/")[0].partition(".")[0]
        return not matches_any(module, self.definition.dropped)

    def add_package(self, name: str, unpacked: Path, scratch: Path) -> None:
        folder, definition = self.root / FOLDER, self.definition
        for library in definition.libraries:
            if (unpacked / "lib" / library).exists():
                _copy(unpacked / "lib" / library, folder / "lib" / library)
        if (unpacked / definition.interpreter).exists():
            self._add_interpreter(unpacked)
            self._add_standard_library(unpacked / definition.standard_library, scratch)
        self._add_licenses(name.rsplit("-", 2)[0], [file for file, _ in files_under(unpacked / "info/licenses")])

    def _add_interpreter(self, prefix: Path) -> None:
        interpreter = self.root / FOLDER / self.definition.interpreter
        _copy(prefix / self.definition.interpreter, interpreter)
        interpreter.chmod(0o755)
        extensions = f"{self.definition.standard_library}/{_EXTENSIONS}"
        for file, name in files_under(prefix / extensions):
            if self._is_kept(name):
                _copy(file, self.root / FOLDER / extensions / name)
        # With this file beside it, Python searches these places and no others.
        places = [f"../{place}" for place in (_STANDARD_ZIP, extensions, _PACKAGES)]
        interpreter.with_name(f"{interpreter.name}._pth").write_text("\n".join([*places, "import site", ""]))

    def _add_standard_library(self, source: Path, scratch: Path) -> None:
        """As one file, which is quicker to copy and to search than five hundred."""
        modules = scratch / "standard"
        for file, path in files_under(source):
            if path.endswith(".py") and self._is_kept(path):
                _copy(file, modules / path)
        if self.compiler:
            _compile(self.compiler, modules, "-b", "--invalidation-mode", "unchecked-hash")
        with zipfile.ZipFile(self.root / FOLDER / _STANDARD_ZIP, "w") as archive:
            for file, path in files_under(modules):
                if path.endswith(".pyc" if self.compiler else ".py"):
                    archive.writestr(zipfile.ZipInfo(path), file.read_bytes())
        shutil.rmtree(modules)

    def add_wheel(self, name: str, unpacked: Path) -> None:
        for file, path in files_under(unpacked):
            if ".dist-info/" not in path and not path.endswith(_WHEEL_LITTER):
                _copy(file, self.root / FOLDER / _PACKAGES / path)
        self._add_licenses(name.partition("-")[0], sorted(unpacked.glob("*.dist-info/**/LICEN[CS]E*")))

    def _add_licenses(self, owner: str, files: list[Path]) -> None:
        if not files:
            hint = "Pin another build of it in build/bridge.toml."
            raise BuildError(f"No licence was found for {owner}, and it cannot be shipped without one.", hint)
        for file in files:
            _copy(file, self.root / LICENSES / owner / file.name)

    def finish(self, sources: Mapping[str, Path]) -> None:
        packages = self.root / FOLDER / _PACKAGES
        for path, file in sources.items():
            _copy(file, packages / path)
        if self.compiler:
            _compile(self.compiler, packages, "--invalidation-mode", "checked-hash")
