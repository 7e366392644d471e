"""A source in an npm package, from a loopback registry."""

import hashlib
import io
import json
import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support.tools import need, vk

from variantkit.config.project import Project
from variantkit.errors import BuildError, IntegrityError
from variantkit.model.install.cost import Cost
from variantkit.reporter import SILENT
from variantkit.sources.sources import Sources

pytestmark = pytest.mark.long


@pytest.fixture
def sha256(tmp_path, monkeypatch):
    """Of `own` 0.2.0, which the registry has. Its scripts would fail."""
    need("npm")
    served, package = tmp_path / "registry", {"name": "own", "version": "0.2.0", "scripts": {"prepack": "exit 1"}}
    served.mkdir()
    with tarfile.open(served / "own.tgz", "w:gz") as archive:
        for name, text in (("package.json", json.dumps(package)), ("CMakeLists.txt", "project(own VERSION 2.5)")):
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        versions = {"0.2.0": package | {"dist": {"tarball": f"{address}/own.tgz"}}}
        (served / "own").write_text(json.dumps({"name": "own", "dist-tags": {"latest": "0.2.0"}, "versions": versions}))
        monkeypatch.setenv("npm_config_registry", address)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield hashlib.sha256((served / "own.tgz").read_bytes()).hexdigest()
        server.shutdown()


def project_with(directory, version, sha256):
    (directory / "recipes").mkdir(exist_ok=True)
    (directory / "recipes/own.toml").write_text(
        'format = 1\nname = "own"\nversion = "1"\nprograms = ["own"]\nlicenses = ["LICENSE"]\n'
        f'[source]\nnpm = "own"\nversion = "{version}"\nsha256 = "{sha256}"\n'
    )
    return Project.load(directory)


def test_a_package_must_exist_and_match_its_pin(sha256, tmp_path):
    with pytest.raises(IntegrityError, match="not the pinned"):
        Sources(project_with(tmp_path, "0.2.0", "0" * 64), "own").tree(SILENT)
    with pytest.raises(BuildError, match=r"for own@0\.1\.0"):
        Sources(project_with(tmp_path, "0.1.0", sha256), "own").tree(SILENT)


def test_a_machine_without_npm_gets_one_or_is_told(sha256, tmp_path, monkeypatch):
    programs = tmp_path / "node"
    programs.mkdir()
    for name in ("node", "npm"):
        (programs / name).symlink_to(Path(shutil.which(name)).resolve())

    class Node:
        def cost(self):
            return Cost({"Node.js": 1})

        def programs(self, _reporter):
            return programs

    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    project = project_with(tmp_path, "0.2.0", sha256)
    with pytest.raises(BuildError, match="has no npm"):
        Sources(project, "own").tree(SILENT)
    sources = Sources(project, "own", node=Node())
    assert "Node.js" in sources.cost().downloads
    assert (sources.tree(SILENT) / "CMakeLists.txt").is_file()


def test_bump_finds_the_newest_package(sha256, tmp_path):
    project_with(tmp_path, "0.1.0", "0" * 64)
    vk("bump", "--project", tmp_path)
    recipe = Project.load(tmp_path).recipe("own")
    assert (recipe.version, recipe.source.version, recipe.source.sha256) == ("2.5", "0.2.0", sha256)
