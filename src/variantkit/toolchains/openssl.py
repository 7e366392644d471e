"""Fetches the pinned OpenSSL, hands it to an engine's CMake, and says what of it a core carries."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from variantkit.audit.tree import read_binaries
from variantkit.binaries import pe
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError
from variantkit.model.base import Options, key_of
from variantkit.model.install.cost import MEGABYTE, Cost
from variantkit.model.policy.tls import TlsPackage
from variantkit.model.target import CONDA_SUBDIRS, target_system
from variantkit.reporter import Reporter
from variantkit.sources.native import additions_for
from variantkit.system.files import locked, scratch_directory

FOLDER = "variantkit-tls"
"""It is on no search path, so that no other program loads these libraries in place of the host's."""
_DOWNLOAD = 4 * MEGABYTE
_FUNCTION = re.compile(r"[A-Z]\w+|[a-z]2[a-z]_\w+")  # the names of its API, such as SSL_new and d2i_X509


@dataclass(frozen=True)
class TlsSource:
    package: TlsPackage

    @property
    def tree(self) -> Path:
        return cache_directory() / "sources" / key_of(self.package.sha256)

    @property
    def options(self) -> Options:
        return {
            "CMAKE_MODULE_PATH": str(additions_for("tls")),
            "VARIANTKIT_TLS_PACKAGE": str(self.tree),
            "VARIANTKIT_TLS_VERSION": self.package.version,
        }

    def libraries(self, output: Path) -> dict[str, Path]:
        """Those that a build has put in its `output`, by their paths in a part. One for musl takes none."""
        return {f"lib/{FOLDER}/{file.name}": file for file in sorted((output / FOLDER).glob("*"))}

    def licenses(self) -> dict[str, Path]:
        return {f"licenses/openssl/{file.name}": file for file in (self.tree / "info/licenses").iterdir()}

    def provenance(self) -> dict[str, str]:
        package = self.package
        names = {"name": "openssl", "version": package.version, "license": "Apache-2.0"}
        return names | {"build": package.build, "subdir": CONDA_SUBDIRS[package.platform], "sha256": package.sha256}

    def cost(self) -> Cost:
        return Cost() if self.tree.exists() else Cost({"a TLS library": _DOWNLOAD})

    def fetch(self, reporter: Reporter) -> None:
        with locked(self.tree.with_suffix(".lock"), reporter):
            if not self.tree.exists():
                with scratch_directory(self.tree.parent) as scratch:
                    self._unpack(scratch / "package", reporter)
                    if target_system(self.package.platform).binary_format == "PE":
                        _adapt_windows_package(scratch / "package")
                    _list_functions(scratch / "package")
                    (scratch / "package").rename(self.tree)

    def _unpack(self, tree: Path, reporter: Reporter) -> None:
        from variantkit.toolchains.conda import unpack_package  # noqa: PLC0415 - rattler is slow to import

        try:
            unpack_package(self.package.file, self.package.platform, self.package.sha256, tree, reporter)
        except BuildError as error:
            hint = f"{error.hint} Or switch the recipe's tls_option off."
            raise type(error)(f"The TLS library could not be fetched. {error.message}", hint) from None


def _adapt_windows_package(package: Path) -> None:
    """Gives it the layout of the others, and frees it from the Visual C++ runtime.

    It takes only functions such as memcpy from that runtime, and Windows' own C runtime has them all.
    """
    (package / "Library/include").rename(package / "include")
    (package / "lib").mkdir()
    for library in (package / "Library/bin").glob("lib*.dll"):
        pe.rename_imported(library.rename(package / "lib" / library.name), {"vcruntime140.dll": "ucrtbase.dll"})
    shutil.rmtree(package / "Library")
    notice = "variantkit changed these libraries to import from ucrtbase.dll in place of vcruntime140.dll.\n"
    (package / "info/licenses/NOTICE.txt").write_text(notice, encoding="utf-8")


def _list_functions(package: Path) -> None:
    """Writes the list of OpenSSL's functions that stubs.S includes."""
    files = (file for file in (package / "lib").glob("lib*") if not file.is_symlink())
    binaries = (binary for file in files for binary in read_binaries(file, file.name, disassemble=False))
    names = {name for binary in binaries for name in binary.exports}
    lines = (f"STUB({name})\n" for name in sorted(names) if _FUNCTION.fullmatch(name))
    (package / "functions.inc").write_text("".join(lines), encoding="utf-8")
