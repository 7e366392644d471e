"""Downloads a release's archives, and measures and packs what is in them, as `pack` does."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from variantkit.archives.packages import unpack
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError, InputError, NothingFitsError
from variantkit.model.base import Stored, key_of
from variantkit.model.policy.variants import Variants
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.net.downloads import cached_download
from variantkit.net.github import Asset
from variantkit.pack.inputs import PackInput, label_of, read_package
from variantkit.pack.packing import Packing, vendor_libraries
from variantkit.pack.plan import PackPlan
from variantkit.parts.packer import Packer
from variantkit.repo.artifacts import Artifact
from variantkit.reporter import Reporter
from variantkit.system.files import locked, scratch_directory, write_atomically
from variantkit.upstream.assets import Download, vendor_part
from variantkit.upstream.finding import OTHER_SOURCES, UpstreamRelease
from variantkit.upstream.libraries import fetch_libraries, libraries_of, missing_packages

_PACKING_REVISION = 1
"""Raise it when the same archive comes to give other parts."""
LevelChoice = Callable[[Sequence[Part]], Sequence[Part]]
"""Which of an archive's CPU levels to pack at once. Reading all of them would take seconds."""


class UnusableArchiveError(NothingFitsError):
    """An archive has the right digest, but not what its name promises."""

    def __init__(self, asset: Asset, fault: str) -> None:
        self.reason = f"{asset.name} cannot be used: {fault.rstrip('.')}"
        super().__init__(f"{self.reason}.", f"Name another release with ENGINE@TAG. {OTHER_SOURCES}")


class Contents(Stored):
    """What an archive was found to hold. It is kept in the cache, so that an archive is read only once."""

    engine: Engine
    """With the programs that the archive has."""
    parts: tuple[Part, ...]
    """A CPU level that has not been packed yet has only the requirements of its name."""
    packages: tuple[str, ...] = ()
    """The libraries that were added to it."""


@dataclass(frozen=True)
class ArchivePacker:
    found: UpstreamRelease
    variants: Variants
    packer: Packer
    is_for_this_machine: bool

    @property
    def _reporter(self) -> Reporter:
        return self.packer.reporter

    def _packages(self, download: Download) -> tuple[str, ...]:
        """Only the core carries them, but a GPU module is measured beside them too."""
        return tuple(
            missing_packages(self.found.table, download.platform, is_for_this_machine=self.is_for_this_machine)
        )

    def _key(self, download: Download, packages: Sequence[str]) -> str:
        digests, table = [asset.sha256 for asset in download.assets], self.found.table
        rules = [download.archive.lacks, table.exclude, download.has_core, _PACKING_REVISION]
        return key_of(self.found.family, digests, rules, packages)

    def _memo(self, download: Download) -> Path:
        recipe = self.found.engine.model_dump(mode="json")
        return cache_directory() / "upstream" / key_of(self._key(download, self._packages(download)), recipe)

    def known(self, download: Download) -> Contents | None:
        with suppress(OSError, ValidationError):
            return Contents.model_validate_json(self._memo(download).read_bytes())
        return None

    @contextmanager
    def _unpacked(self, asset: Asset) -> Iterator[Path]:
        """Yields a scratch directory, with the archive's files under `files`."""
        with scratch_directory(cache_directory() / "tmp") as scratch:
            (scratch / "files").mkdir()
            download = cached_download(asset.sha256 or "", asset.address, self._reporter)
            with download as file, _blaming(asset), self._reporter.task(f"Unpacking {asset.name}"):
                unpack(file, scratch / "files")
            yield scratch

    def _parts(self, download: Download, plan: PackPlan, key: str) -> dict[str, Part]:
        """By their names in the plan. Of an archive that adds a GPU, only its module and the vendor's libraries."""
        parts, vendor = {}, vendor_part(download)
        for planned in (each for each in plan.parts if download.has_core or each.kind in ("gpu", "runtime")):
            part = plan.part(planned, key)
            changes: dict[str, object] = {"family": part.family and self.found.family}
            if vendor and part.runtime:
                launch = self.variants.runtimes[part.runtime].on(part.platform).launch(has_vendor_libraries=True)
                changes |= {"uses": (*part.uses, vendor.key), "launch": launch}
            parts[planned.name] = part.model_copy(update=changes)
        if plan.platform != download.platform:
            raise InputError(f"it is for {plan.platform}")
        if download.archive.gpu and not any(part.runtime == download.archive.gpu for part in parts.values()):
            raise InputError(f"it holds no {download.archive.gpu} module")
        if not download.has_core and any(each.is_linked for each in plan.parts):
            raise InputError("its programs link their modules, so those cannot be used with another core")
        return parts

    def _pack(self, download: Download, levels: LevelChoice, packages: Sequence[str]) -> Contents:
        table = self.found.table
        from_host = (*libraries_of(table, download.platform), *download.archive.lacks)
        with self._unpacked(download.asset) as scratch:
            inputs = [PackInput(scratch / "files", label_of(download.asset.name))]
            packages = fetch_libraries(
                packages,
                download.platform,
                scratch / "libraries",
                self._reporter,
                is_for_this_machine=self.is_for_this_machine,
            )
            inputs += [PackInput(scratch / "libraries", "libraries", is_dependency=True)] if packages else []
            with _blaming(download.asset):
                package = read_package(inputs, table.exclude, self.variants.pack, self._reporter)
                packing = Packing(package, self.variants, from_host, scratch, self._reporter)
                plan = packing.plan(self.found.engine)
                parts = self._parts(download, plan, self._key(download, packages))
                wanted = levels([part for part in parts.values() if part.kind == "cpu"]) if download.has_core else ()
                chosen = {name: part for name, part in parts.items() if part.kind != "cpu" or part in wanted}
                artifacts = self.packer.pack(packing.unpacked(plan, chosen))
        parts |= {name: artifact.part for name, artifact in zip(chosen, artifacts, strict=True)}
        return Contents(engine=plan.engine, parts=tuple(parts.values()), packages=tuple(packages))

    def read(self, download: Download, levels: LevelChoice) -> Contents:
        """Raises UnusableArchiveError."""
        packages = self._packages(download)
        contents, memo = self._pack(download, levels, packages), self._memo(download)
        # If the libraries could not be fetched, the next command tries again.
        if contents.packages == packages:
            with locked(memo.with_suffix(".lock")):
                write_atomically(memo, contents.model_dump_json().encode())
        return contents

    def _pack_vendor(self, asset: Asset, part: Part) -> None:
        with self._unpacked(asset) as scratch, _blaming(asset):
            inputs = [PackInput(scratch / "files", label_of(asset.name))]
            package = read_package(inputs, (), self.variants.pack, self._reporter)
            self.packer.pack([vendor_libraries(part, package, self.variants)])

    def artifacts(self, download: Download, contents: Contents, parts: Sequence[Part]) -> list[Artifact]:
        """Packs those of the parts that are not packed yet. They may include the archive's vendor part."""
        vendor = vendor_part(download)
        absent = {part.key for part in parts if not self.packer.existing(part)}
        if vendor and download.vendor and vendor.key in absent:
            self._pack_vendor(download.vendor, vendor)
            absent.remove(vendor.key)
        if absent:
            self._pack(download, lambda levels: [each for each in levels if each.key in absent], contents.packages)
        artifacts = [self.packer.existing(part) for part in parts]
        if None in artifacts:
            raise BuildError(
                f"The libraries that {download.asset.name} lacks could not be fetched again.", "Try later."
            )
        return list(filter(None, artifacts))


@contextmanager
def _blaming(asset: Asset) -> Iterator[None]:
    """`pack` would advise on options that the user has not given here."""
    try:
        yield
    except (BuildError, InputError) as error:
        raise UnusableArchiveError(asset, error.message) from None
