"""Configures and compiles one part in an engine's own CMake project."""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from variantkit.archives.extraction import EPOCH
from variantkit.builder.build_graph import keeping_dependencies, ninja_program
from variantkit.builder.resources import job_count
from variantkit.errors import BuildError
from variantkit.model.base import Options, as_cmake, nearest, suggest
from variantkit.model.recipe.localai import WORKER
from variantkit.model.recipe.recipe import Recipe
from variantkit.model.release.part import LAUNCHER, OWN_PROGRAMS
from variantkit.model.target import TargetSystem, architecture_of, is_cross_build, target_system
from variantkit.plan import PlannedPart
from variantkit.reporter import Progress
from variantkit.sources.native import NATIVE_SOURCES, RUNTIME_SOURCES, additions_for
from variantkit.system.machine import own_platform
from variantkit.system.processes import Command, error_excerpt, run, started
from variantkit.toolchains.compilers import Compilers
from variantkit.toolchains.openssl import TlsSource

_FILE_API = Path(".cmake/api/v1")


def ask_for_targets(build_root: Path) -> None:
    """CMake answers when it next configures."""
    query = build_root / _FILE_API / "query/codemodel-v2"
    query.parent.mkdir(parents=True, exist_ok=True)
    query.touch()


def _executables(build_root: Path) -> list[str]:
    replies = (build_root / _FILE_API / "reply").glob("target-*.json")
    targets = (json.loads(reply.read_text(errors="replace")) for reply in replies)
    names = {target["name"] for target in targets if target["type"] == "EXECUTABLE" and not target.get("imported")}
    return sorted(names - {*OWN_PROGRAMS, LAUNCHER, WORKER})


def check_programs(recipe: Recipe, build_root: Path) -> None:
    executables = _executables(build_root)
    faults = []
    for program in map(recipe.target_of, recipe.programs):
        if program not in executables:
            near = nearest(program, executables)
            faults.append(f"{recipe.name} has no program '{program}'." + (f" Did you mean '{near}'?" if near else ""))
    if faults:
        choices = f"Its executable targets are: {', '.join(executables)}." if executables else "It has no executables."
        raise BuildError("\n".join(faults), f"{choices} Correct `programs`, or turn on the option that adds one.")


# Only these variables reach a build. Others, such as CFLAGS, could change what a part needs.
_INHERITED = re.compile(r"PATH|HOME|TMPDIR|SDKROOT|DEVELOPER_DIR|XDG_CACHE_HOME|S?CCACHE_\w+|ACTIONS_\w+")
# Real options that stay untyped in the cache, because nothing declares them.
_NEVER_DECLARED = re.compile(r"CMAKE_\w+|BUILD_SHARED_LIBS|(AMD)?GPU_TARGETS")
_STEP = re.compile(r"\[([0-9]+)/([0-9]+)\]")
# A compiler's own error says more than CMake's account of it.
_ERRORS = (re.compile(r"\berror ?[:#]|undefined reference"), re.compile("CMake Error"))
_MISSING_HEADER = re.compile(r"fatal error: '?([^\s':]+)(?:: No such file|' file not found)")


def _cmake() -> Path:
    import cmake  # noqa: PLC0415 - it is not installed where nothing is compiled

    return Path(cmake.CMAKE_BIN_DIR, "cmake")


def outputs_of(planned: PlannedPart, recipe: Recipe) -> list[str]:
    if planned.module_target:
        return [planned.module_target]
    optional = {LAUNCHER: planned.has_launcher, WORKER: planned.has_worker}
    return [*recipe.programs, *OWN_PROGRAMS, *(name for name, is_built in optional.items() if is_built)]


def targets_of(planned: PlannedPart, recipe: Recipe) -> list[str]:
    return list(map(recipe.target_of, outputs_of(planned, recipe)))


def undeclared_options(cache: str, planned: Options, recipe: Recipe) -> dict[str, str]:
    """Options that would do nothing, each with a suggestion. Switching off what does not exist is harmless."""
    types = dict(re.findall(r"(?m)^(\w+):(\w+)=", cache))
    declared = [name for name, kind in types.items() if kind not in ("UNINITIALIZED", "INTERNAL", "STATIC")]
    from_recipe = set(recipe.options).union(*recipe.part_options.values())
    return {
        name: suggest(name, declared) if nearest(name, declared) else ""
        for name, value in planned.items()
        if name != recipe.commit_option  # engines only test whether it is defined
        if types.get(name) == "UNINITIALIZED" and not _NEVER_DECLARED.fullmatch(name) and (value or name in from_recipe)
    }


def _copy_if_changed(file: Path, copy: Path) -> None:
    if not copy.exists() or copy.read_bytes() != file.read_bytes():
        shutil.copyfile(file, copy)


@dataclass(frozen=True)
class BuildTree:
    """All parts of an engine are built in one tree, one at a time, so what they share is compiled once."""

    root: Path
    source: Path
    compilers: Compilers
    platform: str
    cflags: tuple[str, ...]
    worker: Path | None = None
    """The source of the recipe's worker."""

    @property
    def system(self) -> TargetSystem:
        return target_system(self.platform)

    @property
    def output(self) -> Path:
        return self.root / "variantkit-out"

    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
        folders = (ninja_program().parent, self.compilers.cc.parent, os.environ.get("PATH", os.defpath))
        fixed = {
            "PATH": os.pathsep.join(map(str, folders)),
            "LC_ALL": "C",
            "SOURCE_DATE_EPOCH": str(EPOCH),
            "ZERO_AR_DATE": "1",
            "CCACHE_BASEDIR": str(self.root),  # a changed option moves the tree, and with it the generated sources
            "GIT_CEILING_DIRECTORIES": os.pathsep.join((str(self.source.parent), str(self.root.parent))),
            "CC": str(self.compilers.cc),  # for helper programs, such as the shader generator
            "CXX": str(self.compilers.cxx),
        }
        toolkit = self.compilers.toolkit
        return inherited | fixed | self.compilers.env | toolkit.env | toolkit.host_code_env(self.compilers.cxx)

    def _without_compiler_rpath(self) -> list[str]:
        """conda-forge's GCC writes its own directory into every RPATH, by way of its specs file."""
        specs = self.compilers.file_named("specs")
        if not specs.is_absolute() or "-rpath" not in (text := specs.read_text()):
            return []
        (self.root / "specs").write_text(re.sub(r"%\{!static:-rpath [^}]*\}", "", text))
        return [f"-specs={self.root / 'specs'}"]

    def _machine_options(self, planned: PlannedPart) -> Options:
        toolkit = self.compilers.toolkit
        places = {self.source: "engine", self.root: "build", NATIVE_SOURCES: "variantkit", RUNTIME_SOURCES: "runtimes"}
        cflags = [*self.cflags, *toolkit.cflags, *(f"-ffile-prefix-map={path}={name}" for path, name in places.items())]
        ldflags = [*self.compilers.ldflags, *self.system.linker_flags]
        if self.system.binary_format == "ELF":
            ldflags += self._without_compiler_rpath()
        if "-static-libstdc++" in ldflags:
            # Each library then has its own C++ runtime. If one ran another's copy of a
            # template, std::regex would free the wrong runtime's locale.
            ldflags.append("-Wl,-Bsymbolic")
        options: Options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_MAKE_PROGRAM": str(ninja_program()),
            "CMAKE_PROJECT_INCLUDE": str(NATIVE_SOURCES / "engine.cmake"),
            "CMAKE_C_COMPILER": str(self.compilers.cc),
            "CMAKE_CXX_COMPILER": str(self.compilers.cxx),
            "FETCHCONTENT_FULLY_DISCONNECTED": True,
            "VARIANTKIT_ADDITIONS": str(additions_for(planned.part.runtime or planned.part.kind)),
            "VARIANTKIT_MODULE": planned.module_target or "",
            "VARIANTKIT_MODULE_FLAGS": ";".join(planned.module_cflags),
        }
        options |= {f"CMAKE_{language}_FLAGS": shlex.join(cflags) for language in ("C", "CXX")}
        options |= {f"CMAKE_{kind}_LINKER_FLAGS": shlex.join(ldflags) for kind in ("EXE", "SHARED", "MODULE")}
        if launcher := shutil.which("ccache") or shutil.which("sccache"):
            options |= {
                f"CMAKE_{language}_COMPILER_LAUNCHER": launcher
                for language in ("C", "CXX", toolkit.language)
                if language
            }
        if is_cross_build(self.platform, own_platform()):
            options |= {
                "CMAKE_SYSTEM_NAME": self.system.cmake_name,
                "CMAKE_SYSTEM_PROCESSOR": architecture_of(self.platform),
            }
        return options | toolkit.host_code_options(self.compilers.cxx, cflags) | toolkit.options

    def configure(self, planned: PlannedPart, recipe: Recipe, log: Path) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        log.parent.mkdir(parents=True, exist_ok=True)
        log.unlink(missing_ok=True)
        if planned.has_worker and self.worker:
            _copy_if_changed(self.worker, self.root / f"{WORKER}.cpp")  # so that its own path is in no binary
        options = self._machine_options(planned) | (TlsSource(planned.tls).options if planned.tls else {})
        # No module holds the commit, but without it the engine would rewrite a header that the core has read.
        options |= recipe.commit_options
        for name, value in planned.options.items():
            # A recipe's flags come first, so that the baseline flags after them take precedence.
            options[name] = f"{value} {options[name]}" if name.endswith("_FLAGS") and name in options else value
        definitions = [f"-D{name}={as_cmake(value)}" for name, value in options.items()]
        configure: Command = [_cmake(), "-G", "Ninja", "-S", self.source, "-B", self.root, *definitions]
        ask_for_targets(self.root)
        # Clear the previous part's options. `cmake --fresh` would also delete the top directory's objects.
        (self.root / "CMakeCache.txt").unlink(missing_ok=True)
        with keeping_dependencies(self.root):
            self.run_logged(configure, f"{planned.part.name} did not configure", log)
        if planned.part.kind == "core":
            check_programs(recipe, self.root)
        cache = (self.root / "CMakeCache.txt").read_text(errors="replace")
        if undeclared := undeclared_options(cache, planned.options, recipe):
            lines = "\n".join(f"  {name}. {suggestion}".rstrip() for name, suggestion in undeclared.items())
            raise BuildError(
                f"{recipe.name} declares no such option, so setting it would do nothing:\n{lines}",
                "Correct or remove it in the recipe.",
            )

    def build(self, planned: PlannedPart, targets: list[str], log: Path, progress: Progress | None = None) -> None:
        jobs = str(job_count(planned.memory))
        build: Command = [_cmake(), "--build", self.root, "--parallel", jobs, "--target", *targets]
        self.run_logged(build, f"{planned.part.name} did not compile", log, progress)

    def run_logged(self, command: Command, failure: str, log: Path, progress: Progress | None = None) -> None:
        with log.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(f"$ {shlex.join(map(str, command))}\n")
            lines = []
            with started(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=self.environment(),
                cwd=self.root,
                errors="replace",
            ) as child:
                for line in child.stdout or ():
                    file.write(line)
                    file.flush()
                    lines.append(line)
                    if progress and (step := _STEP.match(line)):
                        progress(int(step[1]), int(step[2]))
        if child.returncode:
            excerpt = error_excerpt(lines, _ERRORS)
            hint = f"The whole log is in {log}"
            if header := _MISSING_HEADER.search(excerpt):
                hint = f"The toolchain lacks {header[1]}: install it, or try --toolchain portable. {hint}"
            raise BuildError(f"{failure}:\n{excerpt}", hint)

    def strip(self, file: Path) -> None:
        cache = (self.root / "CMakeCache.txt").read_text(errors="replace")
        found = re.search(r"(?m)^CMAKE_STRIP:\w+=(/.+)$", cache)
        # Without SOURCE_DATE_EPOCH in its environment, it would write the time into a PE file.
        if found and not (outcome := run([found[1], *self.system.strip_flags, file], env=self.environment())).ok:
            raise BuildError(f"strip {outcome}.", "Check the toolchain's binutils.")


def built_libraries(recipe: Recipe, tree: BuildTree) -> list[Path]:
    targets = recipe.library.targets if recipe.library else ()
    libraries = [tree.output / tree.system.library_file(target) for target in targets]
    if missing := [file.name for file in libraries if not file.is_file()]:
        raise BuildError(f"The build made no {', '.join(missing)}.", "A library must be named as its target is.")
    return libraries


def package_files(tree: BuildTree) -> dict[str, Path]:
    """The headers, and the files for CMake and pkg-config, by their paths in a core."""
    package = tree.root / "variantkit-package"
    files = sorted(path for path in package.rglob("*") if path.is_file())
    return {f"lib/{file.relative_to(package).as_posix()}": file for file in files}
