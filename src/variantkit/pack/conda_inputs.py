"""What conda's records say of an input to `pack`: what a package depends on, and where licences are."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from variantkit.audit.tree import files_under
from variantkit.errors import BuildError, OutOfReachError
from variantkit.pack.inputs import PackInput
from variantkit.reporter import Reporter

_SPEC = re.compile(r"(?P<name>[\w.+-]+)( [\w .*,|<>=!~+-]+)?")  # no channel and no address


class CondaPackage(BaseModel):
    name: str
    subdir: str = ""
    depends: list[str] = []
    files: list[str] = []
    extracted_package_dir: Path | None = None


def _read(record: Path) -> CondaPackage | None:
    try:
        return CondaPackage.model_validate_json(record.read_bytes())
    except (OSError, ValidationError):
        return None


def wanted_specs(packages: Sequence[CondaPackage]) -> list[str]:
    """Less the packages at hand, and the virtual ones, which describe the host."""
    given = {package.name for package in packages}
    specs = filter(None, (_SPEC.fullmatch(spec) for package in packages for spec in package.depends))
    return [spec[0] for spec in specs if spec["name"] not in given and not spec["name"].startswith("__")]


def fetch_dependencies(inputs: Sequence[PackInput], prefix: Path, reporter: Reporter) -> list[PackInput]:
    """A conda package holds none of the libraries that it links. If they cannot be had, a later step names them."""
    packages = list(filter(None, (_read(each.root / "info/index.json") for each in inputs)))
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


def package_licenses(environment: Path, kept: Collection[Path]) -> Iterator[tuple[str, Path]]:
    """Of the packages that the `kept` files came from. Conda leaves licences in its cache, not in an environment."""
    root = environment.resolve()
    inside = {file.relative_to(root).as_posix() for file in map(Path.resolve, kept) if file.is_relative_to(root)}
    for package in filter(None, map(_read, sorted(environment.glob("conda-meta/*.json")))):
        if inside.isdisjoint(package.files):
            continue
        if package.extracted_package_dir:
            cached = files_under(package.extracted_package_dir / "info/licenses")
            yield from ((f"{package.name}/{path}", file) for file, path in cached if not file.is_symlink())
        installed = (path for path in package.files if path.startswith("share/licenses/") and ".." not in path)
        yield from (
            (path.removeprefix("share/licenses/"), root / path) for path in installed if (root / path).is_file()
        )
