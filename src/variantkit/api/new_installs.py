"""The functions that choose parts: `select`, `install` and `export`."""

from collections.abc import Mapping, Sequence
from os import fspath
from pathlib import Path
from threading import Event

from variantkit.api import arguments as given
from variantkit.api.arguments import HostLike, PathName
from variantkit.export import export as exporting
from variantkit.export.options import Exported, ExportOptions
from variantkit.install import driver
from variantkit.install.activate import Installed
from variantkit.install.options import InstallOptions
from variantkit.reporter import SILENT, Reporter
from variantkit.select import Selection


def select(
    engine: str,
    *,
    gpu: str | None = None,
    cpu: str | None = None,
    host: HostLike | None = None,
    source: str | None = None,
    project: PathName | None = None,
    locked: PathName | None = None,
    key: PathName | None = None,
    identity: str | None = None,
    issuer: str | None = None,
    toolchain: str = "auto",
    engine_source: str | None = None,
    defines: Mapping[str, str | int | bool] | None = None,
    with_page: bool = True,
    reset: bool = False,
    offline: bool = False,
    home: PathName | None = None,
    cancel: Event | None = None,
) -> Selection:
    """Says which parts `install` would try first, and why it would not use the others. It installs nothing.

    Args:
        engine: The engine, with a version or a channel if you want one: `whisper`, `whisper@1.8.5`, `whisper@nightly`.
        gpu: As in `install`.
        cpu: As in `install`.
        host: Answer for another machine: a `Host`, its JSON as a dictionary, or a file from `variantkit detect --json`.
        source: Where the parts come from, as in `install`. This is `--from`, not `--source`.
        project: A directory whose `recipes/` and `variants.toml` are used as well as the built-in ones.
        locked: As in `install`.
        key: As in `install`.
        identity: As in `install`.
        issuer: As in `install`.
        toolchain: As in `install`.
        engine_source: As in `install`.
        defines: As in `install`.
        with_page: As in `install`.
        reset: As in `install`.
        offline: Download nothing, and use only what this machine has.
        home: The directory that holds the installs. By default, `VARIANTKIT_HOME` or the user's data directory.
        cancel: Set this event from any thread to end the call with `CancelledError`.

    """
    with given.call(SILENT, cancel):
        given.check_text(engine=engine, gpu=gpu, cpu=cpu, source=source)
        given.check_text(toolchain=toolchain, engine_source=engine_source)
        options = InstallOptions(
            engine,
            gpu=gpu,
            cpu=cpu,
            reference=source,
            project=given.optional_path("project", project),
            hosts=[] if host is None else [given.host(host)],
            locked=given.optional_path("locked", locked),
            trust=given.trust(key, identity, issuer),
            toolchain=toolchain,
            engine_source=engine_source,
            defines=given.defines(defines),
            with_page=with_page,
            is_offline=offline,
            reset=reset,
        )
        place = given.home(home)
        return driver.select(options.request(place), place, SILENT)


def install(
    engine: str,
    *,
    gpu: str | None = None,
    cpu: str | None = None,
    source: str | None = None,
    project: PathName | None = None,
    hosts: Sequence[HostLike] = (),
    models: Sequence[PathName] = (),
    locked: PathName | None = None,
    write_lock: PathName | None = None,
    key: PathName | None = None,
    identity: str | None = None,
    issuer: str | None = None,
    toolchain: str = "auto",
    engine_source: str | None = None,
    defines: Mapping[str, str | int | bool] | None = None,
    with_page: bool = True,
    reset: bool = False,
    offline: bool = False,
    home: PathName | None = None,
    reporter: Reporter = SILENT,
    cancel: Event | None = None,
) -> Installed:
    """Installs the build of an engine that suits this machine. Start it with the result's `launcher`.

    It chooses the parts, downloads or compiles them, and tests them on the CPU and the GPU. The previous install stays
    in use until the new one has passed. Raises `NothingFitsError` if none passes.

    Args:
        engine: The engine, with a version or a channel if you want one: `whisper`, `whisper@1.8.5`, `whisper@nightly`.
        gpu: `auto`, `none`, a runtime such as `cuda`, or one part such as `rocm-gfx1030`. If you name one and it does
            not work, the call fails. By default, the configured one or `auto`.
        cpu: A CPU level such as `haswell`, to use instead of the best. With `all`, each launch picks its own.
        source: Where the parts come from: a repository such as `quay.io/org/engines`, `oci:DIR`, the word `source`
            to compile them here, or `upstream` for the binaries that the engine's makers release. This is the command
            line's `--from`, not its `--source`.
        project: A directory whose `recipes/` and `variants.toml` are used as well as the built-in ones.
        hosts: Install for these machines instead, without a test. Each is a `Host`, its JSON as a dictionary, or a file
            from `variantkit detect --json`.
        models: Also test each candidate with a short run of this model, given as its files. A string is a file, a name
            that the recipe lists, or `hf:OWNER/REPO/FILE`. A `Path` is always a file.
        locked: Install exactly the release that this lock file names.
        write_lock: Record the installed release in this lock file.
        key: Accept only a release that is signed by the cosign public key in this file.
        identity: Accept only a release with a keyless signature by an identity that matches this pattern.
        issuer: The OIDC issuer that goes with `identity`.
        toolchain: The compilers to use: `host`, `portable`, a toolchain of your own, or `auto` for `host` where it can
            do the job.
        engine_source: Source code to compile instead of the recipe's: a directory, a git tag, branch or commit,
            `GIT_URL@` one of those, or `URL#sha256=HEX`. This is the command line's `--source`.
        defines: CMake options to set when compiling, as `-D` does.
        with_page: Whether to include the engine's web page.
        reset: Forget the repository, the key and the lock file that the engine was last installed with.
        offline: Download nothing, and use only what this machine has.
        home: The directory that holds the installs. By default, `VARIANTKIT_HOME` or the user's data directory.
        reporter: Receives messages and progress. By default they are dropped.
        cancel: Set this event from any thread to end the call with `CancelledError`.

    """
    with given.call(reporter, cancel) as reporting:
        given.check_text(engine=engine, gpu=gpu, cpu=cpu, source=source)
        given.check_text(toolchain=toolchain, engine_source=engine_source)
        options = InstallOptions(
            engine,
            gpu=gpu,
            cpu=cpu,
            reference=source,
            project=given.optional_path("project", project),
            hosts=[given.host(host) for host in given.items("hosts", hosts)],
            models=given.models(models),
            locked=given.optional_path("locked", locked),
            write_lock=given.optional_path("write_lock", write_lock),
            trust=given.trust(key, identity, issuer),
            toolchain=toolchain,
            engine_source=engine_source,
            defines=given.defines(defines),
            with_page=with_page,
            is_offline=offline,
            reset=reset,
        )
        place = given.home(home)
        return driver.install(options.request(place), place, reporting)


def export(
    engine: str | Sequence[str],
    format: str,  # noqa: A002 - as on the command line
    out: PathName,
    *,
    source: str | None = None,
    gpus: Sequence[str] = (),
    cpus: Sequence[str] = (),
    hosts: Sequence[HostLike] = (),
    platforms: Sequence[str] = (),
    models: Sequence[PathName] = (),
    base: str | None = None,
    force: bool = False,
    project: PathName | None = None,
    locked: PathName | None = None,
    key: PathName | None = None,
    identity: str | None = None,
    issuer: str | None = None,
    toolchain: str = "auto",
    with_page: bool = True,
    offline: bool = False,
    reporter: Reporter = SILENT,
    cancel: Event | None = None,
) -> Exported:
    """Writes a copy of an engine that runs without variantkit, and picks its CPU level and GPU at each launch.

    Args:
        engine: The engine, with a version or a channel if you want one: `whisper`, `whisper@1.8.5`, `whisper@nightly`.
            A list puts several in one export.
        format: `dir` for a directory, `image` for a container image, or `localai` for a LocalAI backend.
        out: A directory or, for an image, `oci:DIR` or a repository. A `Path` is never a repository.
        source: Where the parts come from, as in `install`. This is `--from`, not `--source`.
        gpus: The GPU runtimes or parts to include. The copy then needs one of them to start, unless `none` is in the
            list. By default it gets those of the installed engine, or else the best for each host.
        cpus: Include only these CPU levels and the baseline. By default, all levels.
        hosts: The machines that it is for. Each is a `Host`, its JSON as a dictionary, or a file from `variantkit
            detect --json`.
        platforms: Such as `linux/amd64`. Only an image can serve several. By default, the hosts' or this machine's.
        models: The models to include, which the copy then uses by default. Each is as in `pull`, or `ENGINE=MODEL`.
        base: The base image for `image`, such as `ubuntu:24.04`.
        force: Replace an image or a LocalAI backend that variantkit did not make.
        project: A directory whose `recipes/` and `variants.toml` are used as well as the built-in ones.
        locked: As in `install`.
        key: As in `install`.
        identity: As in `install`.
        issuer: As in `install`.
        toolchain: As in `install`.
        with_page: As in `install`.
        offline: Download nothing, and use only what this machine has.
        reporter: Receives messages and progress. By default they are dropped.
        cancel: Set this event from any thread to end the call with `CancelledError`.

    """
    with given.call(reporter, cancel) as reporting:
        first, *more = given.words("engine", engine) if engine and isinstance(engine, list | tuple) else [engine]
        given.check_text(engine=first, format=format, source=source, base=base, toolchain=toolchain)
        given.path("out", out)
        parts = InstallOptions(
            str(first),
            reference=source,
            project=given.optional_path("project", project),
            hosts=[given.host(host) for host in given.items("hosts", hosts)],
            locked=given.optional_path("locked", locked),
            trust=given.trust(key, identity, issuer),
            toolchain=toolchain,
            with_page=with_page,
            is_offline=offline,
        )
        levels, choices = given.words("cpus", cpus), given.words("gpus", gpus)
        place = out if isinstance(out, str) else fspath(Path(out).absolute())  # a Path is never a registry
        contents = list(map(str, more)), given.models(models), given.words("platforms", platforms)
        return exporting.export(ExportOptions(parts, format, place, levels, choices, base, force, *contents), reporting)
