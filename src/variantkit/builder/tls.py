"""Fetches the pinned TLS library, and hands it to an engine's CMake."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from variantkit.builder.downloads import download, find_sdist
from variantkit.builder.native import additions_for
from variantkit.builder.notices import notices_of
from variantkit.builder.sources import unpack_source
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, InputError
from variantkit.events import Reporter
from variantkit.files import locked, scratch_directory
from variantkit.model.base import Options
from variantkit.model.cost import MEGABYTE, Cost
from variantkit.model.tls import TlsLibrary


@dataclass(frozen=True)
class TlsSource:
    library: TlsLibrary

    @property
    def _cached(self) -> Path:
        return cache_directory() / "sources" / self.library.key

    @property
    def tree(self) -> Path:
        return self._cached / "source"

    @property
    def options(self) -> Options:
        return {"CMAKE_MODULE_PATH": str(additions_for("tls")), "VARIANTKIT_TLS_SOURCE": str(self.tree)}

    def licenses(self, compiled: Iterable[Path], scratch: Path) -> dict[str, Path]:
        """By their paths in a part."""
        notices = scratch / "tls-notices"
        notices.write_text(notices_of(compiled, self.tree), encoding="utf-8")
        return {"licenses/boringssl/LICENSE": self._cached / "LICENSE", "licenses/boringssl/NOTICES.txt": notices}

    def cost(self) -> Cost:
        return Cost() if self._cached.exists() else Cost({"a TLS library": self.library.megabytes * MEGABYTE})

    def fetch(self, reporter: Reporter) -> None:
        with locked(self._cached.with_suffix(".lock"), reporter):
            if not self._cached.exists():
                with scratch_directory(self._cached.parent) as scratch:
                    self._download(scratch / "archive", reporter)
                    self._unpack(scratch / "archive", scratch).rename(self._cached)

    def _download(self, archive: Path, reporter: Reporter) -> None:
        library = self.library
        try:
            _, url = find_sdist(library.pypi, library.version)
            download(url, archive, reporter, library.sha256)
        except BuildError as error:
            hint = "Check the network and pip's index-url, or switch the recipe's tls_option off."
            raise type(error)(f"The TLS library could not be fetched. {error.message}", hint) from None

    def _unpack(self, archive: Path, scratch: Path) -> Path:
        """Keeps only the library and its licence."""
        whole, kept = scratch / "whole", scratch / "kept"
        whole.mkdir()
        kept.mkdir()
        top = unpack_source(archive, whole)
        for name, path in (("LICENSE", self.library.license), ("source", self.library.subdirectory)):
            if not (top / path).exists():
                raise InputError(f"{self.library.pypi}'s source has no {path}.", "Correct [tls] in variants.toml.")
            (top / path).rename(kept / name)
        return kept
