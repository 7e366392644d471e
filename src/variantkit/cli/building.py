"""Commands that make parts: build, pack, toolchain."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from variantkit.cli import options
from variantkit.cli.output import Terminal, show, show_json, show_table, size
from variantkit.errors import InputError

if TYPE_CHECKING:
    from variantkit.model.part import Part


def _show_parts(parts: "list[tuple[Part, float | None]]", engine: str, version: str, out: Path, as_json: bool) -> None:
    import shlex

    from variantkit.model.versions import is_prerelease

    if as_json:
        show_json(
            {
                "engine": engine,
                "parts": [part.model_dump(mode="json") | {"seconds": seconds} for part, seconds in parts],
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
    source: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="Another revision: DIR, COMMIT, GIT_URL@COMMIT or URL#sha256=HEX."),
    ] = None,
    project: options.ProjectDirectory = None,
    quick: options.Quick = False,
    as_json: options.Json = False,
) -> None:
    """Compile, audit and pack parts into an OCI layout."""
    from variantkit.builder import build as building
    from variantkit.config.project import Project
    from variantkit.host.detect import detect
    from variantkit.host.machine import own_platform
    from variantkit.model.request import GpuChoice
    from variantkit.oci.layout import Layout

    loaded = Project.load(project)
    variants, name = loaded.variants, loaded.engine_named(engine)
    target = variants.platform_named(platform) if platform else own_platform()
    if parts and (cpu or gpu):
        raise InputError("--parts names every part to build.", "Leave out --cpu and --gpu.")
    choices = [GpuChoice.parse(word, variants) for word in options.words(gpu)]
    if any(choice.runtime == "auto" for choice in choices):
        raise InputError(
            "`build` does not choose a GPU.", "Name a runtime or part; `variantkit select` says which fits."
        )
    levels = options.words(cpu)
    if not levels and not parts and target == own_platform():
        levels = variants.fitting_levels(target, detect().cpu.flags)[-1:]
    order = building.Order(
        name,
        target,
        levels,
        [each for each in choices if each.is_named],
        options.words(parts),
        toolchain,
        source,
        quick,
    )
    built = building.build(order, loaded, Layout(out), Terminal())
    _show_parts([(each.artifact.part, each.seconds) for each in built], name, loaded.recipe(name).version, out, as_json)


def pack(
    engine: options.VersionedEngine,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Directories, wheels or files of one build.")],
    out: options.Out,
    host_library: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="A library that hosts provide. Repeatable.")
    ] = None,
    project: options.ProjectDirectory = None,
    quick: options.Quick = False,
    as_json: options.Json = False,
) -> None:
    """Turn binaries built elsewhere into installable parts, with measured requirements."""
    from variantkit.builder import foreign
    from variantkit.config.project import Project
    from variantkit.install.wishes import engine_and_version
    from variantkit.model.part import Engine
    from variantkit.oci.layout import Layout

    loaded = Project.load(project)
    name, release = engine_and_version(engine, loaded)
    known = (
        Engine.of(loaded.recipe(name))
        if name in loaded.engines()
        else Engine(name=name, version="0", revision=1, programs=())
    )
    # The recipe's version describes its own source, not these binaries.
    version, _, revision = (release or "0").partition("-")
    known = known.model_copy(update={"version": version, "revision": max(1, int(revision or 1))})
    packed = foreign.pack(
        known, paths, options.words(host_library), loaded.variants, Layout(out), Terminal(), quick=quick
    )
    _show_parts([(part, None) for part in packed.parts], name, version, out, as_json)


def toolchain(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A defined toolchain, such as portable.")],
    gpu: options.Gpu = None,
    platform: options.Platform = None,
    project: options.ProjectDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Install a defined toolchain into the cache, for the CPU or for one GPU runtime."""
    from variantkit.builder.toolchain import Toolchain
    from variantkit.config.project import Project
    from variantkit.host.machine import own_platform
    from variantkit.model.request import GpuChoice

    loaded = Project.load(project)
    choice = GpuChoice.parse(gpu or "none", loaded.variants)
    runtime = choice.runtime if choice.is_named else None
    chosen = Toolchain(loaded, name, loaded.variants.platform_named(platform) if platform else own_platform())
    prefix = chosen.provision(runtime, Terminal())
    versions = chosen.kit(runtime).versions
    if as_json:
        show_json({"prefix": str(prefix) if prefix else None, "versions": versions})
    else:
        show("\n".join(versions))
