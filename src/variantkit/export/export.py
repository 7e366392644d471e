"""`variantkit export`."""

from collections.abc import Callable

from variantkit.events import Reporter
from variantkit.export.directory import export_directory
from variantkit.export.held_parts import like_install
from variantkit.export.image import export_image
from variantkit.export.localai import export_localai
from variantkit.export.request import Exported, ExportRequest
from variantkit.install.home import Home

_WRITERS: dict[str, Callable[[ExportRequest, Reporter], Exported]] = {
    "dir": export_directory,
    "localai": export_localai,
    "image": export_image,
}


def export(request: ExportRequest, reporter: Reporter) -> Exported:
    if request.follows_install:
        request = like_install(request, Home.default(), reporter)
    return _WRITERS[request.format](request, reporter)
