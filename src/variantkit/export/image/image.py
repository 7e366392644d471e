"""`export --format image`: the exported directory on a base image, written with no daemon."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from variantkit.audit.tree import read_binaries
from variantkit.config.project import Project
from variantkit.errors import CorruptError, InputError
from variantkit.export.image.base import BaseSystem, gpu_warnings, read_base_system, require_fit, require_linked
from variantkit.export.image.plan import plan_layers, plan_settings, require_room
from variantkit.export.options import Exported, ExportRequest, Needs
from variantkit.export.staging import staged
from variantkit.host.detect import detect
from variantkit.install.resolve import Resolved
from variantkit.model.base import is_older
from variantkit.model.policy.toolchain import HOST_TOOLCHAIN
from variantkit.model.release.part import Part, Requirements
from variantkit.model.target import LINUX, target_system
from variantkit.oci.image.filesystem import ImageFiles
from variantkit.oci.image.name import ImageName
from variantkit.oci.image.reading import open_image_repository, read_image
from variantkit.oci.image.writing import Base, files_under
from variantkit.repo.access import SOURCE
from variantkit.repo.images import ImageDestination
from variantkit.reporter import Reporter
from variantkit.system.machine import SYSTEM, own_platform

_NEW_START = "2.34"
"""A program that is linked against this glibc or a later one cannot start on an earlier one."""


def _platform(request: ExportRequest) -> str:
    hosts = request.install.hosts
    platform = hosts[0].platform if hosts else own_platform()
    if target_system(platform) is not LINUX:
        hint = "Use --format dir, or describe a Linux machine with --host FILE."
        raise InputError(f"A container runs Linux, not {platform}.", hint)
    if SYSTEM.target.launcher != LINUX.launcher:
        message = f"An image cannot be made on {SYSTEM.target.title}, whose files do not say which are programs."
        raise InputError(message, "Run this command on Linux, such as in WSL.")
    return platform


def _foreseen_needs(core: Part, resolved: Resolved) -> Requirements:
    """What is certain of a core that is yet to be built."""
    if core.toolchain != HOST_TOOLCHAIN:
        return Requirements(libc="glibc")
    is_other_compiler = os.environ.get("CC") or os.environ.get("CXX")
    libc = None if is_other_compiler else detect(variants=resolved.variants).libc
    if libc is None:
        return Requirements()
    has_new_start = libc.family == "glibc" and libc.version and not is_older(libc.version, _NEW_START)
    return Requirements(libc=libc.family, glibc=_NEW_START if has_new_start else None)


def _check_early(system: BaseSystem, name: str, resolved: Resolved, parts: Sequence[Part]) -> None:
    """A release says what its parts need. From source, the core is built and measured before all the others."""
    engine = resolved.source.engine.name
    if resolved.request.origin.reference == SOURCE:
        core = next(part for part in parts if part.kind == "core")
        if resolved.source.cost([core]):
            require_fit(system, name, _foreseen_needs(core, resolved), engine)
        resolved.source.announce(parts)
        parts = [stored.part for stored in resolved.source.obtain([core])]
    require_fit(system, name, Requirements.of_system([part.requires for part in parts]), engine)


def _linked_from_outside(files: Mapping[str, Path]) -> set[str]:
    needed, brought = set(), {location.name for location in files.values()}
    for path, location in files.items():
        with suppress(CorruptError):
            for binary in read_binaries(location, path, disassemble=False):
                needed.update(binary.needed)
                brought.add(binary.soname or binary.name)
    return needed - brought


def _names(request: ExportRequest) -> tuple[ImageName, ImageName]:
    """Of the base, and of the new image."""
    if not request.base:
        raise InputError("--format image needs a base.", "Name one with glibc and sh, such as --base ubuntu:24.04.")
    names = ImageName.parse(request.base), ImageName.to_write(request.out, request.install.engine)
    if request.install.is_offline and (remote := next((name for name in names if name.host), None)):
        raise InputError(f"--offline reaches no registry, and {remote} is in one.", "Use oci:DIR.")
    return names


def export_image(request: ExportRequest, reporter: Reporter) -> Exported:
    install, platform = request.install, _platform(request)
    base_name, out_name = _names(request)
    project = Project.load(Path(install.origin.project) if install.origin.project else None)
    engines = [install.engine, *project.engines()]
    destination = ImageDestination.open(
        request.out, install.engine, engines, login=install.login, force=request.force, reporter=reporter
    )
    repository = open_image_repository(
        base_name, install.login, (out_name.repository, install.origin.reference), reporter
    )
    image = read_image(repository, base_name, platform)
    base_files, shown = ImageFiles(repository, image, reporter), str(base_name)
    require_room(image, base_files.tree, shown)
    system = read_base_system(base_files, platform, image.settings.variables)

    with staged(request.writing_to(out_name.repository), reporter, partial(_check_early, system, shown)) as stage:
        plan, files = stage.plan, files_under(stage.root)
        needs = Requirements.of_system([stored.part.requires for stored in plan.parts])
        require_fit(system, shown, needs, install.engine)
        if lacking := require_linked(system, shown, _linked_from_outside(files), project.variants):
            reporter.warn(f"The base lacks {', '.join(lacking)}, so the files that link them will not load.")
        for warning in gpu_warnings(system, plan.gpus, project.variants):
            reporter.warn(warning)
        layers = plan_layers(plan, files, image, base_files.tree)
        settings = plan_settings(plan, image, project.variants)
        manifest = destination.write(platform, layers, settings, Base(repository, image))
    of_machine = Needs(platform, Needs.of(plan).cpu_flags)  # the base has the libraries
    return replace(Exported.of(plan, request, str(destination.name)), digest=manifest.digest, needs=of_machine)
