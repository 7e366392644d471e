"""`variantkit export`."""

from collections.abc import Callable
from dataclasses import replace

from variantkit.errors import InputError
from variantkit.export.directory import earlier_export, write_directory
from variantkit.export.image.image import export_image
from variantkit.export.localai.backend import export_localai
from variantkit.export.localai.files import METADATA, image_reference
from variantkit.export.options import Exported, ExportRequest
from variantkit.export.staging import staged
from variantkit.home.home import Home
from variantkit.install.options import InstallRequest
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.install.record import InstallRecord, Origin
from variantkit.reporter import Reporter
from variantkit.system.files import TREE_ROOM, user_path
from variantkit.system.machine import SYSTEM, own_platform, pasteable


def export_directory(request: ExportRequest, reporter: Reporter) -> Exported:
    if image_reference(request.out):
        hint = "Use --format image, or start a directory's name with ./"
        raise InputError(f"--format dir writes a directory, and {request.out} names a place for images.", hint)
    out = user_path(request.out, TREE_ROOM).absolute()
    earlier = earlier_export(out, request.install.engine)
    if earlier and METADATA in earlier.files:
        raise InputError(
            f"{out} is a LocalAI backend, which this would break.", "Use --format localai, or another --out."
        )
    with staged(request, reporter) as stage:
        write_directory(stage.root, out, stage.plan.engine, reporter)
    launcher = SYSTEM.plain_path(out / stage.plan.system.launcher)
    return replace(Exported.of(stage.plan, request, str(SYSTEM.plain_path(out))), launcher=launcher)


_WRITERS: dict[str, Callable[[ExportRequest, Reporter], Exported]] = {
    "dir": export_directory,
    "localai": export_localai,
    "image": export_image,
}


def _like_install(request: ExportRequest, live: InstallRecord, reporter: Reporter) -> ExportRequest:
    """Asks for the GPUs of the live install by name, so that the export has them or says why it cannot."""
    if not live.gpus or live.cpu.platform != own_platform():
        return request
    asked, hosts, gpu = request.install.preferences, InstallRequest.like(live).hosts, live.request.gpu
    if not hosts and not gpu.is_named:
        gpu = GpuChoice(runtime=(live.gpu or live.gpus[0]).runtime or "auto")
    names = ", ".join(part.name for part in live.gpus)
    reporter.note(f"The installed {live.engine.name} has {names}, so the export is for that too. --gpu chooses others.")
    allow_software = asked.allow_software or live.request.allow_software
    preferences = asked.model_copy(update={"gpu": gpu, "allow_software": allow_software})
    return replace(request, install=replace(request.install, preferences=preferences, hosts=hosts))


def _mention_other_origin(origin: Origin, live: InstallRecord, reporter: Reporter) -> None:
    if origin.is_default and origin.reference != live.origin.reference:
        option = pasteable("--from", live.origin.reference)
        reporter.note(f"Exporting from {origin.reference}, the default. {live.engine.name} was installed {option}")


def export(request: ExportRequest, reporter: Reporter) -> Exported:
    if live := Home.default().find_live(request.install.engine):
        _mention_other_origin(request.install.origin, live, reporter)
        request = _like_install(request, live, reporter) if request.follows_install else request
    return _WRITERS[request.format](request, reporter)
