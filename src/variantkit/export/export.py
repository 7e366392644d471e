"""`variantkit export`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from variantkit.errors import InputError
from variantkit.export.directory import LISTING, earlier_export, write_directory
from variantkit.export.image.image import export_image
from variantkit.export.localai.backend import export_localai
from variantkit.export.localai.files import METADATA, image_reference
from variantkit.export.models import add_model
from variantkit.export.options import Exported, ExportOptions, ExportRequest
from variantkit.export.staging import staged
from variantkit.home.home import Home
from variantkit.install.options import InstallRequest
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.install.record import InstallRecord, Origin
from variantkit.reporter import Reporter
from variantkit.system.files import TREE_ROOM, disk_bytes, user_path
from variantkit.system.machine import SYSTEM, own_platform, pasteable


def _write_engine(request: ExportRequest, out: Path, reporter: Reporter) -> Exported:
    with staged(request, reporter) as stage:
        model_files = add_model(stage, request.models, request.install, reporter)
        write_directory(stage.root, out, stage.plan.engine, reporter, model_files)
    launcher, exported = out / stage.plan.system.launcher, Exported.of(stage.plan, request, str(SYSTEM.plain_path(out)))
    size = exported.size + disk_bytes(model_files.values())
    return replace(exported, launcher=SYSTEM.plain_path(launcher), size=size)


def export_directory(requests: Sequence[ExportRequest], reporter: Reporter) -> list[Exported]:
    """Each of several engines is an export of its own, in a folder with its name."""
    named = requests[0].out
    if image_reference(named):
        hint = "Use --format image, or start a directory's name with ./"
        raise InputError(f"--format dir writes a directory, and {named} names a place for images.", hint)
    top = user_path(named, TREE_ROOM).absolute()
    if len(requests) > 1 and (top / LISTING).exists():
        raise InputError(f"{top} holds an export of one engine.", "Give --out another directory.")
    places = [(request, top / request.install.engine if len(requests) > 1 else top) for request in requests]
    for request, out in places:
        earlier = earlier_export(out, request.install.engine)
        if earlier and METADATA in earlier.files:
            message = f"{out} is a LocalAI backend, which this would break."
            raise InputError(message, "Use --format localai, or another --out.")
    return [_write_engine(request, out, reporter) for request, out in places]


_WRITERS: dict[str, Callable[[Sequence[ExportRequest], Reporter], list[Exported]]] = {
    "dir": export_directory,
    "localai": lambda requests, reporter: [export_localai(request, reporter) for request in requests],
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


def _in_view_of_install(request: ExportRequest, reporter: Reporter) -> ExportRequest:
    live = Home.default().find_live(request.install.engine)
    if live is None:
        return request
    _mention_other_origin(request.install.origin, live, reporter)
    return _like_install(request, live, reporter) if request.follows_install else request


def export(options: ExportOptions, reporter: Reporter) -> Exported:
    requests = [_in_view_of_install(request, reporter) for request in options.requests()]
    first, *others = _WRITERS[options.format](requests, reporter)
    return replace(first, others=tuple(others))
