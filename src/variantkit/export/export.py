"""`variantkit export`."""

from collections.abc import Callable

from variantkit.events import Reporter
from variantkit.export.directory import export_directory
from variantkit.export.image import export_image
from variantkit.export.localai import export_localai
from variantkit.export.request import Exported, ExportRequest

_WRITERS: dict[str, Callable[[ExportRequest, Reporter], Exported]] = {
    "dir": export_directory,
    "localai": export_localai,
    "image": export_image,
}


def export(request: ExportRequest, reporter: Reporter) -> Exported:
    return _WRITERS[request.format](request, reporter)
