"""Commands that make parts: build, pack, toolchain, rehearse."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json, show_table
from variantkit.model.install.cost import size

if TYPE_CHECKING:
    from variantkit.model.release.part import Part


def _show_parts(
    parts: "list[tuple[Part, float | None]]", engine: str, version: str, out: Path, as_json: bool, **more_json: object
) -> None:
    import shlex

    from variantkit.model.release.versions import is_prerelease

    if as_json:
        show_json(
            {
                "engine": engine,
                "parts": [part.model_dump(mode="json") | {"seconds": seconds} for part, seconds in parts],
                **more_json,
            }
        )
        return
    rows = [
        (
            part.name,
            size(part.installed_bytes),
            size(part.download_bytes),
            "-" if seconds is None else f"{seconds:.0f} s",
        )
        for part, seconds in parts
    ]
    show_table([("PART", "SIZE", "PACKED", "BUILT IN"), *rows])
    if any(part.kind == "core" for part, _ in parts):
        wanted = f"{engine}@{version}" if is_prerelease(version) else engine
        show(f"Install it: variantkit install {wanted} --from {shlex.quote(f'oci:{out}')}")


def build(
    engine: options.Engine,
    out: options.Out,
    cpu: Annotated[
        list[str] | None, typer.Option(metavar="L,L|all", help="CPU levels. By default, this machine's best.")
    ] = None,
    gpu: Annotated[
        list[str] | None, typer.Option(metavar="G,G", help="Parts, or runtimes for all their targets.")
    ] = None,
    parts: Annotated[
        list[str] | None, typer.Option(metavar="NAME,NAME", help="Exactly these parts, as `matrix` names them.")
    ] = None,
    platform: options.Platform = None,
    toolchain: options.ToolchainName = "host",
    source: options.EngineSource = None,
    defines: options.Defines = None,
    no_page: options.NoPage = False,
    project: options.ProjectDirectory = None,
    quick: options.Quick = False,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="After a part fails, build the others, and then exit 1.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Compile, audit and pack parts into an OCI layout."""
    from variantkit.builder import build as building
    from variantkit.config.project import Project
    from variantkit.oci.layout import Layout

    wanted = building.BuildOptions(
        engine,
        platform=platform,
        cpu=options.words(cpu),
        gpu=options.words(gpu),
        parts=options.words(parts),
        toolchain=toolchain,
        source=source,
        defines=defines or [],
        with_page=not no_page,
        quick=quick,
        keep_going=keep_going,
    )
    made, built = building.build(wanted, Project.load(project), Layout(out), Terminal())
    _show_parts([(each.artifact.part, each.seconds) for each in built], made.name, made.version, out, as_json)


def pack(
    engine: options.VersionedEngine,
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Files, directories, packages or images of one build.")
    ],
    out: options.Out,
    host_library: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="A library that hosts provide. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="A file or folder to leave out. Repeatable.")
    ] = None,
    no_deps: Annotated[bool, typer.Option("--no-deps", help="Do not fetch what a conda package depends on.")] = False,
    project: options.ProjectDirectory = None,
    quick: options.Quick = False,
    as_json: options.Json = False,
) -> None:
    """Turn binaries built elsewhere into installable parts, with measured requirements."""
    from variantkit.config.project import Project
    from variantkit.oci.layout import Layout
    from variantkit.pack import pack

    wanted = pack.PackOptions(
        engine,
        paths,
        host_libraries=tuple(options.words(host_library)),
        quick=quick,
        exclude=tuple(options.words(exclude)),
        with_dependencies=not no_deps,
    )
    packed = pack.pack(wanted, Project.load(project), Layout(out), Terminal())
    made, parts = packed.release.engine, packed.release.parts
    _show_parts([(part, None) for part in parts], made.name, made.version, out, as_json, left_out=packed.left_out)


def toolchain(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A defined toolchain, such as portable.")],
    gpu: options.Gpu = None,
    platform: options.Platform = None,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Install a defined toolchain into the cache, for the CPU or for one GPU runtime."""
    from variantkit.builder.build import install_toolchain
    from variantkit.config.project import Project

    installed = install_toolchain(name, gpu or "none", platform, Project.load(project), Terminal())
    if as_json:
        show_json({"prefix": str(installed.prefix) if installed.prefix else None, "versions": installed.versions})
    else:
        show("\n".join(installed.versions))


def rehearse(
    engines: options.Engines = None,
    platform: Annotated[str | None, typer.Option(metavar="OS/ARCH", help="Only this platform's jobs.")] = None,
    gpu: Annotated[str | None, typer.Option(metavar="TOOLKIT|none", help="Only this toolkit's jobs.")] = None,
    toolchain: options.ToolchainName = "portable",
    only_list: Annotated[bool, typer.Option("--list", help="Name the jobs, and run none.")] = False,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Try each kind of job in the matrix briefly: solve its packages, configure, and audit a sample."""
    from dataclasses import asdict

    from variantkit.config.project import Project
    from variantkit.errors import BuildError
    from variantkit.release.ci import rehearse as rehearsing
    from variantkit.release.ci.rehearse import job_kinds

    loaded = Project.load(project)
    kinds = job_kinds(loaded, engines or (), toolchain, platform, gpu)
    if only_list and as_json:
        show_json({"include": [kind.as_matrix_entry() for kind in kinds]}, indent=None)
        return
    if only_list:
        show("\n".join(kind.name for kind in kinds))
        return
    jobs = rehearsing.rehearse(kinds, loaded, Terminal(), must_run=bool(platform and gpu))
    if as_json:
        show_json({"jobs": [asdict(job) for job in jobs]})
    else:
        rows = [
            (job.name, job.result, f"{job.seconds:.0f} s", job.stopped_at or "-", ", ".join(job.passed_steps) or "-")
            for job in jobs
        ]
        show_table([("JOB", "RESULT", "TIME", "STOPPED AT", "STEPS PASSED"), *rows])
    if failed := [job.name for job in jobs if job.result == "failed"]:
        raise BuildError(f"{len(failed)} of {len(jobs)} jobs failed: {', '.join(failed)}.", "The reasons are above.")


COMMANDS = (build, pack, toolchain, rehearse)
