"""`export --format image`: the exported directory on a base image, written with no daemon."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from variantkit.audit.tree import read_binaries
from variantkit.config.project import Project
from variantkit.errors import CorruptError, InputError
from variantkit.export.image.base import BaseSystem, gpu_warnings, read_base_system, require_fit, require_linked
from variantkit.export.image.plan import Content, plan_layers, plan_settings, require_room
from variantkit.export.models import add_model
from variantkit.export.options import Exported, ExportRequest, Needs
from variantkit.export.staging import staged
from variantkit.host.detect import detect
from variantkit.install.resolve import Resolved
from variantkit.model.base import is_older
from variantkit.model.policy.toolchain import HOST_TOOLCHAIN
from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Part, Requirements
from variantkit.model.target import LINUX, target_system
from variantkit.oci.image.filesystem import FileTree, ImageFiles
from variantkit.oci.image.name import ImageName
from variantkit.oci.image.reading import open_image_repository, read_image
from variantkit.oci.image.writing import Base, files_under
from variantkit.oci.repository import Repository
from variantkit.repo.access import SOURCE
from variantkit.repo.images import ImageDestination, ImagePlan
from variantkit.reporter import Reporter
from variantkit.system.files import disk_bytes
from variantkit.system.machine import SYSTEM

_NEW_START = "2.34"
"""A program that is linked against this glibc or a later one cannot start on an earlier one."""


def _require_linux(platform: str) -> None:
    if target_system(platform) is not LINUX:
        hint = "Use --format dir, or name a Linux machine with --platform or --host."
        raise InputError(f"A container runs Linux, not {platform}.", hint)
    if SYSTEM.target.launcher != LINUX.launcher:
        message = f"An image cannot be made on {SYSTEM.target.title}, whose files do not say which are programs."
        raise InputError(message, "Run this command on Linux, such as in WSL.")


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


def _names(request: ExportRequest, tag: str) -> tuple[ImageName, ImageName]:
    """Of the base, and of the new image."""
    if not request.base:
        raise InputError("--format image needs a base.", "Name one with glibc and sh, such as --base ubuntu:24.04.")
    names = ImageName.parse(request.base), ImageName.to_write(request.out, tag)
    if request.install.is_offline and (remote := next((name for name in names if name.host), None)):
        raise InputError(f"--offline reaches no registry, and {remote} is in one.", "Use oci:DIR.")
    return names


@dataclass(frozen=True)
class _Foundation:
    """The base image of one platform."""

    name: str
    base: Base
    tree: FileTree
    system: BaseSystem

    @classmethod
    def read(cls, repository: Repository, name: ImageName, platform: str, reporter: Reporter) -> "_Foundation":
        image = read_image(repository, name, platform)
        files = ImageFiles(repository, image, reporter)
        require_room(image, files.tree, str(name))
        system = read_base_system(files, platform, image.settings.variables)
        return cls(str(name), Base(repository, image), files.tree, system)

    def require_fit(self, content: Content, variants: Variants, reporter: Reporter) -> None:
        plan = content.plan
        needs = Requirements.of_system([stored.part.requires for stored in plan.parts])
        require_fit(self.system, self.name, needs, plan.engine.name)
        if lacking := require_linked(self.system, self.name, _linked_from_outside(content.files), variants):
            reporter.warn(f"The base lacks {', '.join(lacking)}, so the files that link them will not load.")
        for warning in gpu_warnings(self.system, plan.gpus, variants):
            reporter.warn(warning)

    def image_of(self, contents: Sequence[Content], platform: str, variants: Variants) -> ImagePlan:
        layers = plan_layers(contents, self.base.image, self.tree)
        return ImagePlan(platform, layers, plan_settings(contents, self.base.image, variants), self.base)


def _result(request: ExportRequest, content: Content, name: ImageName, digest: str) -> Exported:
    exported = Exported.of(content.plan, request, str(name))
    of_machine = Needs(request.platform, Needs.of(content.plan).cpu_flags)  # the base has the libraries
    size = exported.size + disk_bytes(content.model_files.values())
    return replace(exported, digest=digest, needs=of_machine, size=size)


def export_image(requests: Sequence[ExportRequest], reporter: Reporter) -> list[Exported]:
    """Nothing is written until every engine has been found to fit the base of every platform."""
    first, install = requests[0], requests[0].install
    platforms = list(dict.fromkeys(request.platform for request in requests))
    for platform in platforms:
        _require_linux(platform)
    names = list(dict.fromkeys(request.install.engine for request in requests))
    base_name, out_name = _names(first, "-".join(names))
    project = Project.load(Path(install.origin.project) if install.origin.project else None)
    destination = ImageDestination.open(
        first.out,
        "-".join(names),
        [*names, *project.engines()],
        login=install.login,
        force=first.force,
        reporter=reporter,
    )
    bases = open_image_repository(base_name, install.login, (out_name.repository, install.origin.reference), reporter)
    foundations = {platform: _Foundation.read(bases, base_name, platform, reporter) for platform in platforms}
    contents: dict[str, list[Content]] = {platform: [] for platform in platforms}
    with ExitStack() as stages:
        for request in requests:
            foundation = foundations[request.platform]
            check = partial(_check_early, foundation.system, foundation.name)
            stage = stages.enter_context(staged(request.writing_to(out_name.repository), reporter, check))
            model_files = add_model(stage, request.models, request.install, reporter)
            contents[request.platform].append(Content(stage.plan, files_under(stage.root), model_files))
            foundation.require_fit(contents[request.platform][-1], project.variants, reporter)
        images = [foundations[each].image_of(contents[each], each, project.variants) for each in platforms]
        digest = destination.write(*images).digest
    in_order = zip(requests, (content for each in contents.values() for content in each), strict=True)
    return [_result(request, content, destination.name, digest) for request, content in in_order]
