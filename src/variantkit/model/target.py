"""What a system that parts are built for is like. Code asks this table, and never compares a system's name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from variantkit.model.file_names import FileNames, WindowsFileNames
from variantkit.model.shell import Shell, WindowsShell


@dataclass(frozen=True)
class TargetSystem:
    title: str
    binary_format: Literal["ELF", "Mach-O", "PE"]

    # File names
    library_pattern: str
    module_pattern: str
    """For a ggml module, which CMake may name differently from a library that is linked."""
    program_pattern: str
    launcher: str
    launcher_program: str | None
    """The file of a core that each launcher is a copy of. None if launchers are scripts."""
    file_names: type[FileNames]
    shell: Shell

    # Loading
    search_path_variable: str
    search_path_separator: str
    origin_tokens: tuple[str, ...]
    """In a binary's own search path, these stand for the binary's directory."""
    relocates_linked_paths: bool
    """Whether the search path also finds a library that was linked by its whole path."""
    glibc_loaders: Mapping[str, str]
    """By architecture."""

    # Building
    linker_flags: tuple[str, ...]
    strip_flags: tuple[str, ...]
    cmake_name: str
    cross_compilers: tuple[str, str] | None
    """For C and C++, with `{arch}`. None if only the system itself can build, with one compiler for all its CPUs."""
    conda_subdirs: Mapping[str, str]
    """By architecture. These are the architectures that variantkit supports on the system."""
    conda_virtual_packages: Mapping[str, str]
    """What a CI runner of this system is assumed to have."""
    conda_programs: str = "bin"
    """The folder of a prefix in which conda-forge's packages put their programs."""
    can_build: bool = True
    """Whether engines are compiled on it."""

    def library_file(self, name: str) -> str:
        return self.library_pattern.format(name)

    def module_file(self, name: str) -> str:
        return self.module_pattern.format(name)

    def program_file(self, name: str) -> str:
        return self.program_pattern.format(name)


LINUX = TargetSystem(
    title="Linux",
    binary_format="ELF",
    library_pattern="lib{}.so",
    module_pattern="lib{}.so",
    program_pattern="{}",
    launcher="run.sh",
    launcher_program=None,
    file_names=FileNames,
    shell=Shell(),
    search_path_variable="LD_LIBRARY_PATH",
    search_path_separator=":",
    origin_tokens=("$ORIGIN", "${ORIGIN}"),
    relocates_linked_paths=False,
    glibc_loaders={"x86_64": "/lib64/ld-linux-x86-64.so.2", "aarch64": "/lib/ld-linux-aarch64.so.1"},
    # The second asks for DT_RPATH. Unlike RUNPATH, it wins over another libggml on the user's search path.
    linker_flags=("-pthread", "-Wl,--disable-new-dtags", "-Wl,--as-needed"),
    strip_flags=("--strip-unneeded",),
    cmake_name="Linux",
    cross_compilers=("{arch}-linux-gnu-gcc", "{arch}-linux-gnu-g++"),
    conda_subdirs={"x86_64": "linux-64", "aarch64": "linux-aarch64"},
    conda_virtual_packages={"__unix": "0", "__linux": "5.15", "__glibc": "2.35"},
)
MACOS = TargetSystem(
    title="macOS",
    binary_format="Mach-O",
    library_pattern="lib{}.dylib",
    module_pattern="lib{}.so",
    program_pattern="{}",
    launcher="run.sh",
    launcher_program=None,
    file_names=FileNames,
    shell=Shell(),
    search_path_variable="DYLD_LIBRARY_PATH",
    search_path_separator=":",
    origin_tokens=("@loader_path", "@executable_path"),
    relocates_linked_paths=True,
    glibc_loaders={},
    linker_flags=(),
    strip_flags=("-x",),
    cmake_name="Darwin",
    cross_compilers=None,
    conda_subdirs={"x86_64": "osx-64", "aarch64": "osx-arm64"},
    conda_virtual_packages={"__unix": "0", "__osx": "14"},
)
WINDOWS = TargetSystem(
    title="Windows",
    binary_format="PE",
    library_pattern="{}.dll",
    module_pattern="{}.dll",
    program_pattern="{}.exe",
    launcher="run.exe",
    launcher_program="lib/variantkit-launcher.exe",
    file_names=WindowsFileNames,
    shell=WindowsShell(),
    search_path_variable="PATH",
    search_path_separator=";",
    origin_tokens=(),
    relocates_linked_paths=False,
    glibc_loaders={},
    linker_flags=(),
    strip_flags=("--strip-unneeded",),
    cmake_name="Windows",
    cross_compilers=("{arch}-w64-mingw32-gcc", "{arch}-w64-mingw32-g++"),
    conda_subdirs={"x86_64": "win-64"},
    conda_virtual_packages={"__win": "10"},
    conda_programs="Library/bin",
    can_build=False,
)
TARGET_SYSTEMS = {"linux": LINUX, "darwin": MACOS, "windows": WINDOWS}
CONDA_SUBDIRS = {
    f"{name}/{arch}": subdir for name, system in TARGET_SYSTEMS.items() for arch, subdir in system.conda_subdirs.items()
}
PLATFORMS = tuple(CONDA_SUBDIRS)


def target_system(platform: str) -> TargetSystem:
    """`platform` is such as `linux/x86_64`."""
    return TARGET_SYSTEMS[platform.partition("/")[0]]


def architecture_of(platform: str) -> str:
    return platform.partition("/")[2]


def is_cross_build(platform: str, build_platform: str) -> bool:
    """Whether building for `platform` takes other compilers than the build machine's own."""
    system = target_system(platform)
    has_one_compiler = system.cross_compilers is None and system is target_system(build_platform)
    return platform != build_platform and not has_one_compiler
