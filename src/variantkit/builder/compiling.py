"""Compiles a part, again without what does not suit the source, and explains the usual failures."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path

from variantkit.builder.build_graph import units_of
from variantkit.builder.cmake import BuildTree, targets_of
from variantkit.builder.fallbacks import fallback_for
from variantkit.errors import BuildError
from variantkit.model.recipe.recipe import Recipe
from variantkit.plan import PlannedPart
from variantkit.reporter import Reporter
from variantkit.system.processes import run

# From ggml's CMake, and from engine.cmake.
_STATIC_GGML = re.compile(r"GGML_BACKEND_DL requires BUILD_SHARED_LIBS|does not build ggml as a shared library")
_CACHED_SWITCH = re.compile(r"(?m)^(?P<help>(?://.*\n)*)(?P<name>\w+):(?:BOOL|UNINITIALIZED)=(?P<value>ON|OFF)$")
# As GNU ld, lld and Apple's linker say it.
_UNDEFINED = re.compile(r"""undefined reference to [`'](\w+)'|undefined symbol: (\w+)|"_(\w+)", referenced from""")
_BACKEND_FUNCTION = re.compile(r"GGML_BACKEND_API[^;(]*?(\w+)\s*\(")
_FEATURES = 'ggml_backend_reg_get_proc_address(reg, "ggml_backend_get_features")'
_INSTEAD = {  # the first that matches
    "ggml_backend_cpu_init": "ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL)",
    "ggml_backend_*_init": "ggml_backend_init_best() or ggml_backend_init_by_name(name, NULL)",
    "ggml_cpu_has_*": _FEATURES,
    "ggml_cpu_get_*": _FEATURES,
    "ggml_backend_is_*": "ggml_backend_dev_type(ggml_backend_get_device(backend))",
    "ggml_backend_*_set_n_threads": 'ggml_backend_reg_get_proc_address(reg, "ggml_backend_set_n_threads")',
    "ggml_backend_*_buffer_type": "ggml_backend_dev_buffer_type(device) or ggml_backend_dev_host_buffer_type(device)",
    "ggml_backend_*_reg": "ggml_backend_reg_by_name(name)",
    "ggml_graph_*": "ggml_backend_graph_compute(backend, graph)",
    "ggml_[gs]et_[fi]32*": "ggml_backend_tensor_get and ggml_backend_tensor_set",
    "*": "ggml_backend_reg_get_proc_address(reg, name), if the backend offers it there",
}


def sharing_options(cache: str) -> list[str]:
    """Recipe lines for the switches that look as if they would make ggml shared, the likeliest first."""
    lines = []
    for switch in _CACHED_SWITCH.finditer(cache):
        name, is_on = switch["name"], switch["value"] == "ON"
        description = switch["help"].replace("//", "").replace("\n", "").strip()
        words = f"{name} {description}".lower()
        if not name.startswith("CMAKE_") and ("static" if is_on else "shared") in name.lower():
            line = f"{name} = {'false' if is_on else 'true'}"
            is_described = description and not description.startswith("No help")
            lines.append(("ggml" not in words, f"{line}  # {description}" if is_described else line))
    return [line for _, line in sorted(lines)]


def _static_ggml(engine: str, cache: str) -> str:
    cause = f"{engine} does not build ggml as a shared library, so its backends cannot be parts."
    options = sharing_options(cache)
    if not options:
        return f"{cause}\nNone of its options looks relevant. Patch its CMake to leave BUILD_SHARED_LIBS on for ggml."
    return "\n  ".join([f"{cause}\nThese of its options look relevant. Try the first in [options]:", *options])


def _backend_functions(source: Path) -> set[str]:
    headers = (header for header in source.rglob("ggml-*.h") if header.is_file())
    return {name for header in headers for name in _BACKEND_FUNCTION.findall(header.read_text(errors="replace"))}


def _callers(symbols: set[str], tree: BuildTree, targets: Sequence[str], cache: str) -> dict[str, set[str]]:
    """Source files by symbol. The linker names only the library, if that is a shared one."""
    callers: dict[str, set[str]] = defaultdict(set)
    nm = re.search(r"(?m)^CMAKE_NM:\w+=(/.+)$", cache)
    for unit in units_of(tree.root, targets):
        listed = run([nm[1] if nm else "nm", "-u", tree.root / unit.output]).stdout.split()
        for symbol in symbols & {name.removeprefix("_") for name in listed}:
            callers[symbol].add(str(unit.source).removeprefix(f"{tree.source}/"))
    return callers


def _direct_calls(engine: str, symbols: set[str], callers: dict[str, set[str]]) -> str:
    by_advice = defaultdict(list)
    for symbol in sorted(symbols):
        by_advice[next(advice for pattern, advice in _INSTEAD.items() if fnmatchcase(symbol, pattern))].append(symbol)
    lines = [f"{engine} calls into a ggml backend directly. A backend is loaded at run time, so it cannot be linked:"]
    for advice, names in by_advice.items():
        files = sorted({file for name in names for file in callers[name]})
        lines += [f"  {', '.join(names)}", *(f"    in {file}" for file in files), f"    use {advice}"]
    lines.append("Patch it to ask ggml's registry, after ggml_backend_load_all(), and add the patch to `patches`.")
    return "\n".join(lines)


def _cause(engine: str, tree: BuildTree, targets: Sequence[str], output: str) -> str | None:
    cache_file = tree.root / "CMakeCache.txt"
    cache = cache_file.read_text(errors="replace") if cache_file.exists() else ""
    if _STATIC_GGML.search(" ".join(output.split())):  # CMake wraps its messages
        return _static_ggml(engine, cache)
    undefined = {"".join(spellings) for spellings in _UNDEFINED.findall(output)}
    symbols = undefined & _backend_functions(tree.source) if undefined else set()
    return _direct_calls(engine, symbols, _callers(symbols, tree, targets, cache)) if symbols else None


@contextmanager
def explaining(engine: str, tree: BuildTree, targets: Sequence[str], log: Path) -> Iterator[None]:
    """If the build fails for a known cause, reports that cause in place of the compiler's output."""
    try:
        yield
    except BuildError as error:
        if log.exists() and (cause := _cause(engine, tree, targets, log.read_text(errors="replace"))):
            raise BuildError(cause, error.hint) from None
        raise


# From variantkit_leave_out, in hooks.cmake.
_LEFT_OUT = re.compile(r"(?m)^-- variantkit left out (.+)$")


def compile_part(planned: PlannedPart, recipe: Recipe, tree: BuildTree, log: Path, reporter: Reporter) -> PlannedPart:
    """Returns the plan as it was compiled, without whatever did not compile and can be spared."""
    name, targets = planned.part.name, targets_of(planned, recipe)
    spared: dict[str, Path] = {}
    with reporter.task(f"Compiling {name}") as progress, explaining(recipe.name, tree, targets, log):
        for attempt in count(1):
            tree.configure(planned, recipe, log)
            try:
                tree.build(planned, targets_of(planned, recipe), log, progress)
                break
            except BuildError:
                fallback = fallback_for(planned, recipe, log.read_text(errors="replace"))
                if fallback is None:
                    raise
            spared.setdefault(fallback.what, log.replace(log.with_name(f"attempt-{attempt}-{log.name}")))
            planned = fallback.applied(planned)
    for what, failed_log in spared.items():
        reporter.warn(f"{name} was built without {what}, which did not suit its source. The reason is in {failed_log}")
    for what in _LEFT_OUT.findall(log.read_text(errors="replace")):
        reporter.warn(f"{name} was built without {what}")
    return planned
