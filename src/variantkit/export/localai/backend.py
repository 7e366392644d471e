"""`export --format localai`: the exported directory with the bridge, as a backend folder or an image of one."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from variantkit.config.project import Project
from variantkit.config.settings import cache_directory
from variantkit.errors import InputError, NothingFitsError, recordable
from variantkit.export.localai.bridge_files import FOLDER
from variantkit.export.localai.bridge_part import BridgeBuilder, bridge_definition
from variantkit.export.localai.files import RUN, backend_files, gallery_entry, gallery_uri, image_reference
from variantkit.export.localai.folder import must_move_aside, read_metadata, surroundings, write_backend
from variantkit.export.options import Exported, ExportRequest, Needs
from variantkit.export.staging import staged
from variantkit.home import store
from variantkit.install.resolve import Resolved
from variantkit.model.base import is_older, newest
from variantkit.model.install.record import InstallPlan, StoredPart
from variantkit.model.policy.toolchain import Floor
from variantkit.model.recipe.localai import LocalAI
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.model.target import target_system
from variantkit.oci.image.name import ImageName
from variantkit.oci.image.writing import Layer, files_under
from variantkit.oci.layout import Layout
from variantkit.parts.layers import QUICKEST
from variantkit.parts.packer import Packer
from variantkit.repo.artifacts import read_part
from variantkit.repo.images import ImageDestination, ImagePlan, standard_labels
from variantkit.reporter import Reporter
from variantkit.select.host_fit import host_refusal
from variantkit.system.files import user_path
from variantkit.system.machine import SYSTEM


@dataclass(frozen=True)
class Backend:
    root: Path
    plan: InstallPlan
    bridge: StoredPart
    table: LocalAI

    def exported(self, request: ExportRequest, out: str) -> Exported:
        engine = Exported.of(self.plan, request, out)
        needs = Needs.of(self.plan, [self.bridge.part])
        return replace(engine, size=engine.size + self.bridge.part.installed_bytes, needs=needs)

    def layers(self) -> list[Layer]:
        """The bridge and vendors' libraries lie apart, so that a registry stores them once for all engines."""
        files = files_under(self.root)
        shared = [
            self.bridge,
            *(stored for stored in self.plan.parts if stored.part.kind == "runtime" and stored.files),
        ]
        layers = [
            Layer(stored.part.name, {file.path: files.pop(file.path) for file in stored.files}) for stored in shared
        ]
        return [*layers, Layer(self.plan.engine.name, files)]


def _table_for(engine: Engine, project: Project) -> LocalAI:
    """The release's own [localai] table, or else the recipe's. A release made by `pack` has none."""
    projects = (each for each in (project, Project(project.variants)) if engine.name in each.engines())
    table = engine.localai or next(filter(None, (each.recipe(engine.name).localai for each in projects)), None)
    if table is None:
        message = f"{engine.tag} does not say how LocalAI is to drive it."
        raise InputError(message, "Give its recipe a [localai] table, as docs/recipes.md describes.")
    return table


def _lacks_program(engine: Engine, table: LocalAI) -> InputError:
    message = f"This build of {engine.tag} has no {table.program}, which its LocalAI backend runs."
    return InputError(message, "Export a newer release, or use --from source.")


def _bridge_for(resolved: Resolved, reporter: Reporter) -> StoredPart:
    layout = Layout(cache_directory() / "parts", reporter)
    packer, platform = Packer(layout, QUICKEST, reporter), resolved.hosts[0].platform
    builder = BridgeBuilder(bridge_definition(), platform, resolved.variants, packer, resolved.request.is_offline)
    artifact = builder.build()
    for host in resolved.hosts:
        if refusal := host_refusal(artifact.part.requires, host, "its bridge"):
            hint = "For LocalAI on another machine or in a container, run `variantkit detect --json` there, for --host."
            raise NothingFitsError(f"The backend would not start: {refusal.reason}.", hint)
    return store.fetch(resolved.source.home, layout, [read_part(layout, artifact)], reporter)[0]


def _warn_if_too_new(plan: InstallPlan, container: Floor, reporter: Reporter) -> None:
    for name, found in container.model_dump(exclude_none=True).items():
        needed = newest(getattr(stored.part.requires, name) for stored in plan.parts)
        if is_older(found, needed):
            reporter.warn(
                f"It needs {name} {needed}, and LocalAI's container images have {found}. "
                "For those, build it with --toolchain portable."
            )


@contextmanager
def _staged_backend(request: ExportRequest, project: Project, reporter: Reporter) -> Iterator[Backend]:
    bridges: list[StoredPart] = []

    def prepare(resolved: Resolved, _parts: Sequence[Part]) -> None:
        """What can fail quickly comes before the engine's build or download."""
        _table_for(resolved.source.engine, project)
        bridges.append(_bridge_for(resolved, reporter))

    with staged(request, reporter, prepare) as stage:
        engine, bridge, definition = stage.plan.engine, bridges[-1], bridge_definition()
        table = _table_for(engine, project)
        if not (stage.root / "bin" / table.program).exists():
            raise _lacks_program(engine, table)
        _warn_if_too_new(stage.plan, definition.container, reporter)
        for layer in bridge.layers:
            shutil.copytree(store.layer_directory(stage.source.home, layer), stage.root, dirs_exist_ok=True)
        for name, text in backend_files(engine, table, f"{FOLDER}/{definition.interpreter}").items():
            (stage.root / name).unlink(missing_ok=True)
            (stage.root / name).write_bytes(text.encode())
            (stage.root / name).chmod(0o755 if name == RUN else 0o644)
        yield Backend(stage.root, stage.plan, bridge, table)


def _to_folder(request: ExportRequest, project: Project, reporter: Reporter) -> Exported:
    out = user_path(request.out).absolute()
    # Its name and its parent matter, and `..` has neither.
    out = Path(os.path.realpath(out)) if out.name == ".." else out
    recordable(str(out))  # Python loads no extension from a path that is not text
    must_move_aside(out, request.install.engine, force=request.force)
    with _staged_backend(request, project, reporter) as backend:
        kept = write_backend(backend.root, out, backend.plan.engine, reporter, force=request.force)
    for warning in surroundings(out, backend.table.backend):
        reporter.warn(warning)
    if kept and backend.table.backend not in f"{out.name} {(read_metadata(kept) or {}).get('alias')}":
        reporter.warn(f"{out.name} was no {backend.table.backend} backend, and LocalAI now lacks it.")
    notes = [f"The backend that was there is kept in {kept}."] if kept else []
    notes.append(f"Restart LocalAI, and it serves the models that say `backend: {backend.table.backend}`.")
    return replace(backend.exported(request, str(out)), launcher=out / RUN, kept=kept, notes=tuple(notes))


def _to_image(request: ExportRequest, reference: str, project: Project, reporter: Reporter) -> Exported:
    install = request.install
    # Not the engine's bare name, which is the tag of its releases and of its runnable image.
    tag = f"localai-{install.engine}"
    name = ImageName.to_write(reference, tag)
    recordable(str(name))
    if install.is_offline and name.host:
        raise InputError(f"--offline reaches no registry, and {name} is in one.", "Use oci:DIR or a directory.")
    engines = [install.engine, *project.engines()]
    destination = ImageDestination.open(
        reference, tag, engines, login=install.login, force=request.force, reporter=reporter
    )
    with _staged_backend(request.writing_to(name.repository), project, reporter) as backend:
        engine = backend.plan.engine
        settings = {"Labels": standard_labels(engine)}
        manifest = destination.write(ImagePlan(backend.bridge.part.platform, backend.layers(), settings))
    uri, advice = gallery_uri(name)
    entry = gallery_entry(engine, backend.table, uri)
    exported = replace(backend.exported(request, str(name)), digest=manifest.digest)
    return replace(exported, gallery_entry=entry, notes=(advice,) if advice else ())


def _require_scripts(request: ExportRequest) -> None:
    hosts = request.install.hosts
    for system in (SYSTEM.target, *(target_system(host.platform) for host in hosts)):
        if system.launcher != RUN:
            message = f"A LocalAI backend starts from a {RUN}, so none can be made on or for {system.title}."
            raise InputError(message, "Use --format dir, or export a backend on the Linux machine that runs LocalAI.")


def export_localai(request: ExportRequest, reporter: Reporter) -> Exported:
    _require_scripts(request)
    directory = request.install.origin.project
    project = Project.load(Path(directory) if directory else None)
    if reference := image_reference(request.out):
        return _to_image(request, reference, project, reporter)
    return _to_folder(request, project, reporter)
