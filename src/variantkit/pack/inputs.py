"""Reads all that `pack` was given into one `Package`, so that planning needs no file."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from elftools.elf.elffile import ELFFile
from pydantic import BaseModel, ValidationError

from variantkit.audit import needs
from variantkit.audit.tree import Tree, files_under, read_binaries, read_files
from variantkit.binaries import elf
from variantkit.binaries.binary import UNNAMED, Binary
from variantkit.binaries.library_names import stem, unhashed
from variantkit.errors import BuildError, CorruptError, InputError, OutOfReachError
from variantkit.model.policy.variants import PackPolicy, Variants
from variantkit.pack.package import Package
from variantkit.reporter import Reporter
from variantkit.system.files import file_digest

_CONDA_SPEC = re.compile(r"(?P<name>[\w.+-]+)( [\w .*,|<>=!~+-]+)?")  # it may name no channel or address
_LICENSE = re.compile(r"(?i)(^|/)(LICEN[CS]E|COPYING|NOTICE|EULA)[^/]*$|info/licenses/")


@dataclass(frozen=True)
class PackInput:
    root: Path
    """A directory or one file."""
    label: str
    is_dependency: bool = False
    """It was fetched for another input, and is only there to supply libraries."""


def label_of(given: str | Path) -> str:
    """Returns a name that is safe for a folder, because the input's licences are filed under it."""
    return re.sub(r"[^\w.+-]", "-", Path(given).name, flags=re.ASCII).strip(".") or "input"


class CondaPackage(BaseModel):
    name: str
    subdir: str = ""
    depends: list[str] = []
    files: list[str] = []
    extracted_package_dir: Path | None = None


def _read_conda_record(record: Path) -> CondaPackage | None:
    try:
        return CondaPackage.model_validate_json(record.read_bytes())
    except (OSError, ValidationError):
        return None


def wanted_specs(packages: Sequence[CondaPackage]) -> list[str]:
    """Their dependencies, without the packages that were given or the virtual ones, which describe the host."""
    given = {package.name for package in packages}
    specs = filter(None, (_CONDA_SPEC.fullmatch(spec) for package in packages for spec in package.depends))
    return [spec[0] for spec in specs if spec["name"] not in given and not spec["name"].startswith("__")]


def fetch_dependencies(inputs: Sequence[PackInput], prefix: Path, reporter: Reporter) -> list[PackInput]:
    """Fetches the libraries that a conda package links. If that fails, a later step names those that are missing."""
    packages = list(filter(None, (_read_conda_record(each.root / "info/index.json") for each in inputs)))
    specs = wanted_specs(packages)
    if not specs:
        return []
    from variantkit.toolchains.conda import install_dependencies  # noqa: PLC0415 - rattler is slow to import

    reporter.note(f"Fetching what {packages[0].name} depends on from conda-forge. --no-deps skips this.")
    try:
        install_dependencies(specs, packages[0].subdir, prefix, reporter)
    except (BuildError, OutOfReachError) as error:
        reporter.warn(f"Going on without its dependencies. {error.message} {error.hint}")
        return []
    return [PackInput(prefix, "dependencies", is_dependency=True)]


def _conda_licenses(package: CondaPackage, environment: Path) -> dict[str, Path]:
    """Conda leaves most licences in its cache, and installs only a few into the environment."""
    cached = files_under(package.extracted_package_dir / "info/licenses") if package.extracted_package_dir else ()
    found = {f"{package.name}/{path}": file for file, path in cached if not file.is_symlink()}
    for path in package.files:
        if path.startswith("share/licenses/") and ".." not in path and (environment / path).is_file():
            found[path.removeprefix("share/licenses/")] = environment / path
    return found


def _licenses_by_binary(environments: Sequence[Path], binaries: Mapping[str, Path]) -> dict[str, dict[str, Path]]:
    paths = {file.resolve(): path for path, file in binaries.items()}
    found: dict[str, dict[str, Path]] = defaultdict(dict)
    for root in map(Path.resolve, environments):
        for package in filter(None, map(_read_conda_record, sorted(root.glob("conda-meta/*.json")))):
            own = [paths[root / name] for name in package.files if root / name in paths]
            licenses = _conda_licenses(package, root) if own else {}
            for path in own:
                found[path] |= licenses
    return dict(found)


def _code_digest(location: Path) -> str:
    """Covers only code and constants, because packagers rewrite the names and search paths in a copy."""
    with location.open("rb") as file:
        if file.read(len(elf.MAGIC)) != elf.MAGIC:
            return file_digest(location)
        sections = [each for each in ELFFile(file).iter_sections() if each.name in (".text", ".rodata")]
        digest = hashlib.sha256(b"".join(hashlib.sha256(section.data()).digest() for section in sections))
    return digest.hexdigest() if sections else file_digest(location)


def _namesakes(tree: Tree) -> set[str]:
    """The paths of the binaries that share a name with another. Only those can be copies or rival builds."""
    by_stem = defaultdict(set)
    for binary in tree.binaries:
        for path in (*tree.paths_of(binary), binary.soname or binary.name):
            by_stem[stem(path.rpartition("/")[2])].add(binary.path)
    return {path for paths in by_stem.values() if len(paths) > 1 for path in paths}


def is_excluded(path: str, pattern: str) -> bool:
    """A pattern matches a file or a folder at any depth, and may include the folders above it."""
    pattern = pattern.removeprefix("./").strip("/")
    return fnmatchcase(f"/{path}/", f"*/{pattern}/*")


def _prefixes(inputs: Sequence[PackInput]) -> Iterator[str]:
    is_alone = sum(not each.is_dependency for each in inputs) == 1
    for number, each in enumerate(inputs):
        if any(other.label == each.label for other in inputs[:number]):
            yield f"{each.label}-{number + 1}/"
        else:
            yield "" if each.root.is_file() or (is_alone and not each.is_dependency) else f"{each.label}/"


def _excluded_paths(files: Mapping[str, Path], patterns: Sequence[str]) -> list[str]:
    matched = {path for path in files if any(is_excluded(path, pattern) for pattern in patterns)}
    # The links to an excluded file are excluded too.
    targets = {files[path].resolve() for path in matched if not files[path].is_symlink()}
    return [path for path, file in files.items() if path in matched or (targets and file.resolve() in targets)]


def require_matches(patterns: Sequence[str], package: Package) -> None:
    for pattern in patterns:
        if not any(is_excluded(path, pattern) for path in package.excluded):
            hint = "Give a glob for a file's name, its path inside the package, or a folder."
            raise InputError(f"--exclude {pattern} matches no file.", hint)


def read_package(
    inputs: Sequence[PackInput], exclude: Sequence[str], policy: PackPolicy, reporter: Reporter
) -> Package:
    files: dict[str, Path] = {}
    named, from_systems, from_dependencies = set[str](), set[str](), set[str]()
    for each, prefix in zip(inputs, _prefixes(inputs), strict=True):
        found = files_under(each.root) if each.root.is_dir() else [(each.root, each.root.name)]
        own = {f"{prefix}{path}": file for file, path in found}
        files |= own
        if each.root.is_file():
            named.update(own)
        if each.is_dependency:
            from_dependencies.update(own)
        if each.is_dependency or any(os.path.lexists(each.root / mark) for mark in policy.system_marks):
            from_systems.update(own)
    excluded = _excluded_paths(files, exclude)
    for path in excluded:
        del files[path]
    tree = read_files(((file, path) for path, file in files.items()), reporter, disassemble=False)
    environments = [each.root for each in inputs if (each.root / "conda-meta").is_dir()]
    licenses = {path: file for path, file in files.items() if _LICENSE.search(path)}
    return Package(
        files,
        tree,
        named=named,
        from_systems=from_systems,
        from_dependencies=from_dependencies,
        excluded=excluded,
        code_digests={path: _code_digest(files[path]) for path in _namesakes(tree)},
        licenses={path: file for path, file in licenses.items() if not any(map(file.is_relative_to, environments))},
        licenses_by_binary=_licenses_by_binary(environments, {each.path: files[each.path] for each in tree.binaries}),
    )


def read_code(binaries: Collection[Binary], package: Package, variants: Variants, reporter: Reporter) -> None:
    """Fills in the CPU features and GPU code of these binaries. It is slow, so it is only for those that are packed."""
    with reporter.task("Reading their code") as progress:
        for done, binary in enumerate(binaries):
            progress(done, len(binaries))
            if binary.is_ggml or not variants.audit.excuses_code(unhashed(binary.name), "", UNNAMED):
                _disassemble(binary, package.files[binary.path], variants)


def _disassemble(binary: Binary, file: Path, variants: Variants) -> None:
    try:
        slices = read_binaries(file, binary.path)
    except CorruptError as error:
        raise InputError(f"{binary.path} is damaged: {error}.", "Download or build it again.") from None
    whole = next(each for each in slices if each.platform == binary.platform)
    binary.cpu, binary.code = whole.cpu, whole.code
    # OpenSSL, OpenMP and Go hold code for every CPU and choose at run time. No host has all of those features.
    if needs.cannot_tell(binary) and not needs.is_vendor(binary, variants):
        binary.cpu.uses.clear()
