"""The directory that every format of `export` is made from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from variantkit.config.settings import cache_directory
from variantkit.errors import NothingFitsError
from variantkit.export.held_parts import keep_only_levels, named_gpus
from variantkit.export.options import ExportRequest
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.install.assemble import assembled
from variantkit.install.gather import gpu_launch, module_launch
from variantkit.install.install import choose, prepared, with_fitting_toolchain
from variantkit.install.launch_table import for_any_machine
from variantkit.install.part_source import PartSource
from variantkit.install.prove import failure_in, prove
from variantkit.install.resolve import Resolved
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.install.record import InstallPlan, Launch
from variantkit.model.release.part import Part, with_runtimes
from variantkit.reporter import Reporter
from variantkit.runtimes import rules_for
from variantkit.system.files import scratch_directory

Check = Callable[[Resolved, Sequence[Part]], None]
"""May refuse the parts that are about to be fetched or built."""


@dataclass(frozen=True)
class Stage:
    root: Path
    """Its files may be hard links, so none may be written into."""
    contents: InstallPlan
    source: PartSource


def _for_older_core(contents: InstallPlan, resolved: Resolved) -> InstallPlan:
    """Its loader has no table, and takes the one GPU part that it is given."""
    gpus = [held.part for held in contents.parts if held.part.kind == "gpu"]
    if len(gpus) > 1:
        raise NothingFitsError(
            f"This build of {contents.engine.tag} cannot choose among {', '.join(gpu.name for gpu in gpus)} at launch.",
            "Export one GPU part, or use a release that a newer variantkit built, or --from source.",
        )
    needs = rules_for(gpus[0].runtime or "", resolved.variants).launch_of(gpus[0])
    gpu = contents.launch.gpu or module_launch(gpus[0], needs, resolved.request.preferences)
    return contents.launching(contents.launch.model_copy(update={"gpu": gpu.model_copy(update={"proven": ()})}))


def _gather(
    request: ExportRequest, check: Check | None, resolved: Resolved, reporter: Reporter
) -> tuple[InstallPlan, Resolved]:
    keep_only_levels(resolved, request.levels)
    selections, gpus = resolved.select(), named_gpus(resolved)
    wanted = with_runtimes([*resolved.first_choice(selections), *gpus], resolved.source.candidates)
    if check:
        check(resolved, wanted)
    resolved.source.announce(wanted)
    chosen = choose(resolved, prepared(resolved, selections, reporter), reporter)
    for failure in chosen.failures:
        reporter.warn(f"{failure.part} is left out: {failure.reason}.")
    launch = chosen.contents.launch.model_copy(update={"gpu_required": request.is_gpu_required})
    failed = [failure.part for failure in chosen.failures]
    contents = for_any_machine(chosen.contents.launching(launch), resolved, more_gpus=gpus, failed=failed)
    if contents.launch.table is None:
        return _for_older_core(contents, resolved), resolved
    table = contents.launch.table.model_copy(update={"is_exported": True})
    return contents.launching(contents.launch.model_copy(update={"table": table})), resolved


def _prove_named_gpus(contents: InstallPlan, resolved: Resolved, reporter: Reporter) -> None:
    """Each that a launch on this machine could take. The others are meant for other machines."""
    untested = [gpu.name for gpu in contents.gpus]
    for runtime in dict.fromkeys(gpu.runtime or "auto" for gpu in contents.gpus):
        # By name, since a launch also uses a device that `auto` would pass over when it has no other.
        preferences = resolved.request.preferences.model_copy(update={"gpu": GpuChoice(runtime=runtime)})
        for option in resolved.preferring(preferences).selectors()[0].rank_gpus(contents.gpus)[0]:
            name = option.part.name
            alone = Launch(cpus=contents.launch.cpus, gpu=gpu_launch(option, preferences), gpu_required=True)
            here = contents.launching(alone)
            with reporter.task(f"Testing {name}"), assembled(here, resolved.source) as directory:
                failure = failure_in(prove(directory, here))
            if failure:
                raise NothingFitsError(
                    f"{name} does not pass on this machine, so nothing was exported: {failure}.",
                    "Run `variantkit doctor`, or leave it out of --gpu. To export for others, use --host FILE.",
                )
            untested.remove(name)
    if untested:
        reporter.note(f"Not tested, as this machine has no device for it: {', '.join(untested)}.")


@contextmanager
def staged(request: ExportRequest, reporter: Reporter, check: Check | None = None) -> Iterator[Stage]:
    """In a home of its own, so that the user's is neither needed nor changed."""
    store.require_executable(cache_directory(), "VARIANTKIT_CACHE")
    with scratch_directory(cache_directory() / "tmp") as scratch:
        gathering = partial(_gather, request, check)
        contents, resolved = with_fitting_toolchain(request.install, Home(scratch), reporter, gathering)
        if request.install.whole_gpus:
            _prove_named_gpus(contents, resolved, reporter)
        with assembled(contents, resolved.source, "export") as root:
            yield Stage(root, contents, resolved.source)
