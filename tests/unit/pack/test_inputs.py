"""What `pack` reads of its inputs."""

import json
import shutil
import sys

import pytest
from support.tools import needs_symbolic_links

from variantkit.pack.inputs import CondaPackage, PackInput, is_excluded, read_package, wanted_specs
from variantkit.reporter import SILENT


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("test-*", True), ("bin", True), ("./build/bin/", True), ("bin/test-rope", True), ("rope", False), ("in", False)],
)
def test_an_exclusion_is_for_whole_names_at_any_depth(pattern, expected):
    assert is_excluded("build/bin/test-rope", pattern) == expected


def test_only_plain_dependencies_are_fetched():
    depends = ["__glibc >=2.17", "mkl >=2026.0.0,<2027.0a0", "given", "other::x", "https://host/x.conda", "a 1.* *_cpu"]
    packages = [CondaPackage(name="one", depends=depends), CondaPackage(name="given")]
    assert wanted_specs(packages) == ["mkl >=2026.0.0,<2027.0a0", "a 1.* *_cpu"]


def test_an_environment_gives_each_binary_its_own_packages_licences(tmp_path, variants):
    for path in (
        "env/conda-meta/one.json",
        "env/bin/one",
        "env/copy/one",
        "env/LICENSE",
        "cache/info/licenses/COPYING",
    ):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    root = tmp_path / "env"
    for path in ("bin/one", "bin/other", "copy/one"):
        shutil.copyfile(sys.executable, root / path)
    record = {"name": "one", "files": ["bin/one"], "extracted_package_dir": str(tmp_path / "cache")}
    (root / "conda-meta/one.json").write_text(json.dumps(record))

    package = read_package([PackInput(root, "env")], (), variants.pack, SILENT)

    assert package.licenses_by_binary == {"bin/one": {"one/COPYING": tmp_path / "cache/info/licenses/COPYING"}}
    assert not package.licenses
    assert "bin/other" in package.from_systems
    assert package.code_digests.keys() == {"bin/one", "copy/one"}


@needs_symbolic_links
def test_the_links_to_an_excluded_file_are_excluded(tmp_path, variants):
    for name in ("data", "LICENSE"):
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("data")
    package = read_package([PackInput(tmp_path, "input")], ["data"], variants.pack, SILENT)
    assert (list(package.files), list(package.licenses), package.excluded) == (
        ["LICENSE"],
        ["LICENSE"],
        ["data", "link"],
    )
