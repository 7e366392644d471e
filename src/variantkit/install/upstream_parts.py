"""Parts from the archives that an engine's makers release.

At first each archive offers the parts that its name promises. When the selector chooses one, the archive is downloaded
and read, its real parts take their place, and the selector chooses again.
"""

from collections.abc import Sequence
from dataclasses import replace

from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.errors import InputError, IntegrityError
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.install.options import InstallRequest
from variantkit.install.part_source import PartSource
from variantkit.model.host import Host
from variantkit.model.install.cost import Cost
from variantkit.model.install.record import StoredPart
from variantkit.model.release.part import Part
from variantkit.model.verdict import Cause, Refusal
from variantkit.net.downloads import is_cached
from variantkit.oci.layout import Layout
from variantkit.parts.layers import QUICKEST
from variantkit.parts.packer import Packer
from variantkit.repo.artifacts import read_part
from variantkit.reporter import Reporter
from variantkit.upstream.assets import Download, Wanted, promised_parts, vendor_part
from variantkit.upstream.finding import ReleaseFinder, pinned_downloads
from variantkit.upstream.libraries import why_vendor_libraries_are_missing
from variantkit.upstream.packing import ArchivePacker, Contents, UnusableArchiveError


class UpstreamParts(PartSource):
    def __init__(self, home: Home, archives: ArchivePacker, request: InstallRequest, hosts: Sequence[Host]) -> None:
        found = archives.found
        super().__init__(home, found.engine, [], found.downloads[0].asset.digest, archives.packer.reporter)
        self.pinned_files = found.digests
        self._archives, self._request, self._hosts = archives, request, hosts
        self._downloads: dict[str, Download] = {}
        """By the key of each part."""
        self._contents: dict[Download, Contents] = {}
        for download in found.downloads:
            self._offer(download, promised_parts(download, found.family, hosts, archives.variants))
            if contents := archives.known(download):
                self._learn(download, contents)
            if not request.hosts and (reason := why_vendor_libraries_are_missing(download.archive)):
                self.unavailable[download.archive.gpu or ""] = Refusal(Cause.LIBRARIES, reason)

    def _offer(self, download: Download, parts: Sequence[Part]) -> None:
        """In place of the parts that the archive has offered so far."""
        parts = [*parts, *filter(None, [vendor_part(download)])]
        self.candidates = [*(part for part in self.candidates if self._downloads[part.key] != download), *parts]
        self._downloads |= dict.fromkeys((part.key for part in parts), download)

    def _learn(self, download: Download, contents: Contents) -> None:
        self._contents[download] = contents
        self._offer(download, contents.parts)
        if download.has_core:
            self.engine = contents.engine

    def _likely_levels(self, levels: Sequence[Part]) -> list[Part]:
        """The baseline and each host's best. Another is packed only if one of these fails."""
        preferences, variants = self._request.preferences, self._archives.variants
        if preferences.all_levels:
            return list(levels)
        by_name, platform = {level.name: level for level in levels}, self._hosts[0].platform
        named = preferences.cpu and variants.level_named(platform, preferences.cpu)
        likely = []
        for host in self._hosts:
            fitting = [by_name[name] for name in variants.fitting_levels(platform, host.cpu.flags) if name in by_name]
            likely += [*fitting[:1], *([by_name[named]] if named in by_name else fitting[-1:])]
        return likely

    def _give_up(self, download: Download, error: UnusableArchiveError) -> None:
        runtime = download.archive.gpu
        has_others = any(each.archive.gpu == runtime and each != download for each in self._downloads.values())
        if download.has_core or (self._request.preferences.gpu.is_named and not has_others):
            raise error
        self.reporter.warn(error.message)
        self.candidates = [part for part in self.candidates if self._downloads[part.key] != download]
        self._downloads = {key: each for key, each in self._downloads.items() if each != download}

    def unmeasured(self, parts: Sequence[Part]) -> list[Part]:
        own = (part for part in parts if part.key in self._downloads)
        return [part for part in own if self._downloads[part.key] not in self._contents]

    def measure(self, parts: Sequence[Part]) -> bool:
        unread = self.unmeasured(parts)
        self.announce(unread)
        for download in dict.fromkeys(self._downloads[part.key] for part in unread):
            try:
                self._learn(download, self._archives.read(download, self._likely_levels))
            except UnusableArchiveError as error:
                self._give_up(download, error)
        return bool(unread)

    def cost(self, parts: Sequence[Part]) -> Cost:
        assets = []
        for part in (part for part in parts if not self._archives.packer.existing(part)):
            download = self._downloads[part.key]
            assets.append(download.vendor if download.vendor and part.kind == "runtime" else download.asset)
        return Cost({asset.name: asset.size for asset in assets if not is_cached(asset.sha256 or "")})

    def _get(self, parts: Sequence[Part]) -> list[StoredPart]:
        artifacts = []
        for download in dict.fromkeys(self._downloads[part.key] for part in parts):
            own = [part for part in parts if self._downloads[part.key] == download]
            artifacts += self._archives.artifacts(download, self._contents[download], own)
        layout = self._archives.packer.out
        return store.fetch(self.home, layout, [read_part(layout, each) for each in artifacts], self.reporter)


def upstream_parts(
    request: InstallRequest, hosts: Sequence[Host], project: Project, home: Home, reporter: Reporter
) -> UpstreamParts:
    """Finds the release. No archive is downloaded yet."""
    if request.is_offline:
        message = "--offline fetches nothing, and upstream's releases are on GitHub."
        raise InputError(message, "Use --from oci:DIR, which `variantkit mirror upstream` fills.")
    if request.origin.trust:
        message = f"A signature is required of {request.engine}, and upstream's archives have none to check."
        raise InputError(message, "Leave --key and --identity out. --reset drops those of an earlier install.")
    wanted = Wanted.by(hosts, request.preferences.gpu, project.variants)
    wanted = replace(wanted, runtimes={*wanted.runtimes, *(choice.runtime for choice in request.whole_gpus)})
    found = ReleaseFinder(project.recipe(request.engine), wanted, reporter).find(request.version)
    core = found.downloads[0].asset
    if request.pinned_files is not None:
        found = replace(found, downloads=pinned_downloads(found, request.pinned_files))
    elif request.digest not in (None, core.digest):
        raise IntegrityError(
            f"{core.name} of {found.release.tag} is now {core.digest}; the install was made from {request.digest}.",
            f"Nothing was downloaded. To take the new file: variantkit install {request.engine}@{found.engine.version}",
        )
    is_here = not request.hosts and not request.is_export
    packer = Packer(Layout(cache_directory() / "parts", reporter), QUICKEST, reporter)
    return UpstreamParts(home, ArchivePacker(found, project.variants, packer, is_here), request, hosts)
