"""`variantkit export`."""

from collections.abc import Callable
from dataclasses import replace

from variantkit.errors import InputError
from variantkit.export.directory import earlier_export, write_directory
from variantkit.export.held_parts import like_install
from variantkit.export.image.image import export_image
from variantkit.export.localai.backend import export_localai
from variantkit.export.localai.files import METADATA, image_reference
from variantkit.export.options import Exported, ExportRequest
from variantkit.export.staging import staged
from variantkit.home.home import Home
from variantkit.reporter import Reporter
from variantkit.system.files import user_path


def export_directory(request: ExportRequest, reporter: Reporter) -> Exported:
    if image_reference(request.out):
        hint = "Use --format image, or start a directory's name with ./"
        raise InputError(f"--format dir writes a directory, and {request.out} names a place for images.", hint)
    out = user_path(request.out).absolute()
    earlier = earlier_export(out, request.install.engine)
    if earlier and METADATA in earlier.files:
        raise InputError(
            f"{out} is a LocalAI backend, which this would break.", "Use --format localai, or another --out."
        )
    with staged(request, reporter) as stage:
        write_directory(stage.root, out, stage.contents.engine, reporter)
    return replace(Exported.of(stage.contents, request, str(out)), launcher=out / "run.sh")


_WRITERS: dict[str, Callable[[ExportRequest, Reporter], Exported]] = {
    "dir": export_directory,
    "localai": export_localai,
    "image": export_image,
}


def export(request: ExportRequest, reporter: Reporter) -> Exported:
    if request.follows_install:
        request = like_install(request, Home.default(), reporter)
    return _WRITERS[request.format](request, reporter)
