"""Which assets of a release to download, and the parts that their names promise. Pure."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from variantkit.model.base import key_of, major_version
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.releases import Archive, Releases, name_pattern
from variantkit.model.release.part import Kind, Part, Requirements, gpu_part_name
from variantkit.net.github import Asset, GitHubRelease
from variantkit.parts.checks import PREBUILT
from variantkit.runtimes import rules_for


@dataclass(frozen=True)
class Download:
    """The asset that one of the recipe's archives is in one release."""

    archive: Archive
    asset: Asset
    toolkit: str | None = None
    vendor: Asset | None = None
    has_core: bool = False
    """Whether an install takes its programs and CPU levels from here. From any other it takes only the GPU module."""

    @property
    def platform(self) -> str:
        return self.archive.platform

    @property
    def generation(self) -> int | None:
        return major_version(self.toolkit) if self.toolkit else None

    @property
    def assets(self) -> list[Asset]:
        return [self.asset, *filter(None, [self.vendor])]


def _matches(archive: Archive, tag: str, assets: Sequence[Asset]) -> Iterator[Download]:
    for asset in assets:
        if found := name_pattern(archive.name, tag).fullmatch(asset.name):
            toolkit = found.groupdict().get("toolkit")
            wanted = name_pattern(archive.vendor, tag, toolkit) if archive.vendor else None
            vendor = next((each for each in assets if wanted and wanted.fullmatch(each.name)), None)
            if vendor or not wanted:
                yield Download(archive, asset, toolkit, vendor)


def downloads_in(release: GitHubRelease, table: Releases, platform: str, gpu: GpuChoice) -> list[Download]:
    """The one with the core comes first. Empty if the release has none for the platform.

    An archive that links its GPU module is used only if that runtime is named, or if the platform has no other.
    """
    checkable = [asset for asset in release.uploaded if asset.sha256]
    archives = [archive for archive in table.archives if archive.platform == platform]
    by_purpose: dict[tuple[str | None, str | None], Download] = {}
    for download in (each for archive in archives for each in _matches(archive, release.tag, checkable)):
        by_purpose.setdefault((download.archive.gpu, download.toolkit), download)
    found = by_purpose.values()
    is_always_whole = all(archive.gpu for archive in archives)
    if whole := [each for each in found if each.archive.whole and (is_always_whole or each.archive.gpu == gpu.runtime)]:
        return [replace(whole[0], has_core=True)]
    if plain := [each for each in found if not each.archive.gpu]:
        return [
            replace(plain[0], has_core=True),
            *(each for each in found if each.archive.gpu and not each.archive.whole),
        ]
    return []


@dataclass(frozen=True)
class Wanted:
    """What a command needs of a release."""

    platforms: Sequence[str]
    gpu: GpuChoice
    runtimes: Collection[str]
    """Those that it could use."""

    @classmethod
    def by(cls, hosts: Sequence[Host], gpu: GpuChoice, variants: Variants) -> "Wanted":
        present = {name for name in variants.runtimes if any(host.devices(name) for host in hosts)}
        runtimes = present if gpu.runtime == "auto" else {gpu.runtime} & variants.runtimes.keys()
        return cls(list(dict.fromkeys(host.platform for host in hosts)), gpu, runtimes)

    def among(self, release: GitHubRelease, table: Releases) -> list[Download]:
        return [each for platform in self.platforms for each in downloads_in(release, table, platform, self.gpu)]

    def coverage(self, downloads: Sequence[Download]) -> int:
        """How many of the archives are of use. It is 0 if one is missing that the command cannot do without."""
        if self.gpu.is_named and not any(each.archive.gpu == self.gpu.runtime for each in downloads):
            return 0
        return sum(each.has_core or each.archive.gpu in self.runtimes for each in downloads)


def vendor_part(download: Download) -> Part | None:
    """Its key comes from the vendor's archive alone, so releases that have the same one share the part."""
    if download.vendor is None:
        return None
    name = gpu_part_name(download.archive.gpu or "", download.generation, ["runtime"])
    key = key_of(download.vendor.sha256, name)
    return Part(name=name, kind="runtime", platform=download.platform, key=key, toolchain=PREBUILT)


def _promised(download: Download, family: str, name: str, kind: Kind, **fields: object) -> Part:
    key = key_of("unread", download.asset.sha256, name)
    known = {"name": name, "kind": kind, "platform": download.platform, "key": key, "family": family}
    return Part.model_validate(known | {"toolchain": PREBUILT} | fields)


def promised_parts(download: Download, family: str, hosts: Sequence[Host], variants: Variants) -> list[Part]:
    """The most that an archive of this name can hold. They stand in for its parts until it has been read."""
    platform, parts = download.platform, []
    if download.has_core:
        parts.append(_promised(download, family, "core", "core"))
        for level in variants.levels(platform):
            needs = Requirements(cpu_flags=variants.level_flags(platform, level))
            parts.append(_promised(download, family, level, "cpu", requires=needs))
    if runtime := download.archive.gpu:
        rules, vendor = rules_for(runtime, variants), vendor_part(download)
        devices = [device for host in hosts for device in host.devices(runtime)]
        name = gpu_part_name(runtime, download.generation if rules.policy.numbered else None, ())
        fields = {
            "runtime": runtime,
            "generation": download.generation,
            "requires": rules.at_best(devices, download.toolkit),
            "uses": (vendor.key,) if vendor else (),
        }
        parts.append(_promised(download, family, name, "gpu", **fields))
    return parts
