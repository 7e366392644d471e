"""The interpreter and libraries that travel with a LocalAI backend."""

import ast
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from support.tools import BUILD_CACHE, REPOSITORY, compile_c, emulated, need, run

from variantkit.binaries.elf_editing import without_debug_info
from variantkit.config.project import Project
from variantkit.errors import BuildError
from variantkit.export.localai.bridge_part import BridgeBuilder, bridge_definition
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.oci.layout import Layout
from variantkit.parts.layers import QUICKEST
from variantkit.parts.packer import Packer
from variantkit.repo.artifacts import read_part
from variantkit.reporter import SILENT
from variantkit.system.processes import Outcome

pytestmark = pytest.mark.long


def builder(layout, platform="linux/x86_64"):
    return BridgeBuilder(
        bridge_definition(), platform, Project.load().variants, Packer(Layout(layout), QUICKEST, SILENT)
    )


@pytest.fixture
def kept_parts(monkeypatch):
    monkeypatch.setenv("VARIANTKIT_CACHE", BUILD_CACHE["VARIANTKIT_CACHE"])
    return Path(BUILD_CACHE["VARIANTKIT_CACHE"], "parts")


def unpacked(making, home):
    layout = making.packer.out
    (held,) = store.fetch(Home(home), layout, [read_part(layout, making.build())], SILENT)
    (layer,) = held.layers
    return held, store.layer_directory(Home(home), layer)


def modules_imported_by_the_bridge():
    trees = [ast.parse(path.read_text()) for path in (REPOSITORY / "src/variantkit/bridge").rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    plain = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return plain | {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}


def test_it_is_compiled_licensed_and_has_all_that_the_bridge_imports(kept_parts, home):
    held, root = unpacked(builder(kept_parts), home)
    paths = [file.path for file in held.files]
    assert (held.part.requires.cpu_flags, held.part.requires.glibc) == (("pni",), "2.17")
    owners = {path.split("/")[2] for path in paths if path.startswith("licenses/")}
    assert owners == {"python", "libffi", "libzlib", "grpcio", "protobuf", "typing_extensions"}
    assert not [path for path in paths if Project.load().variants.audit.comes_from_host(Path(path).name)]
    assert all(path.startswith(("bridge/", "licenses/bridge/")) for path in paths)

    program = f"import bridge.server, {', '.join(modules_imported_by_the_bridge())}"
    # The oldest model that virtual machines still offer.
    python = [*emulated("qemu64")["VARIANTKIT_RUNNER"].split(), root / "bridge" / bridge_definition().interpreter]
    log = run(*python, "-I", "-B", "-v", "-c", program).stderr
    sources = [line for line in log.splitlines() if line.startswith("# code object from") and line.endswith(".py")]
    assert ("/grpc/__pycache__/" in log, sources) == (True, [])


@pytest.mark.builds
def test_it_has_the_same_bytes_wherever_it_is_made(kept_parts, tmp_path, monkeypatch):
    first = builder(tmp_path / "first").build()
    (tmp_path / "other cache/blobs").mkdir(parents=True)
    pins = bridge_definition().platforms["linux/x86_64"]
    for digest in (pins.packages | pins.wheels).values():
        shutil.copy(kept_parts.with_name("blobs") / digest, tmp_path / "other cache/blobs")
    monkeypatch.setenv("VARIANTKIT_CACHE", str(tmp_path / "other cache"))

    assert replace(builder(tmp_path / "again"), is_offline=True).build().manifest == first.manifest


@pytest.mark.parametrize("platform", ["linux/aarch64", "darwin/aarch64"])
@pytest.mark.builds
def test_another_platforms_is_made_here_and_passes_the_audit(kept_parts, platform):
    part = builder(kept_parts, platform).build().part
    assert (part.platform, part.requires.cpu_flags) == (platform, ())


@pytest.mark.usefixtures("kept_parts")
def test_code_beyond_its_stated_cpu_is_not_packed(tmp_path):
    making = builder(tmp_path / "layout")
    pins = making.definition.platforms["linux/x86_64"].model_copy(update={"cpu_flags": ()})
    definition = making.definition.model_copy(update={"platforms": {"linux/x86_64": pins}})
    with pytest.raises(BuildError, match="uses pni"):
        replace(making, definition=definition).build()


@pytest.mark.usefixtures("kept_parts")
def test_where_its_python_cannot_run_it_is_made_of_sources(tmp_path, home, monkeypatch):
    """As on musl, where an export for another machine must still work."""
    monkeypatch.setattr("variantkit.export.localai.bridge_part.run", lambda *_, **__: Outcome(127, "", "no loader"))
    making = builder(tmp_path / "layout")
    held, root = unpacked(making, home)

    assert held.part.key != making.part().key
    assert not [file for file in held.files if file.path.endswith(".pyc")]
    run(root / "bridge" / making.definition.interpreter, "-I", "-B", "-c", "import bridge.server")


def test_offline_it_says_what_is_missing(tmp_path):
    with pytest.raises(BuildError, match="--offline fetches nothing"):
        replace(builder(tmp_path / "layout"), is_offline=True).build()


def test_a_program_without_its_debugging_sections_still_runs(tmp_path):
    need("readelf")
    source = '#include <stdio.h>\nint main(void) { puts("whole"); }'
    whole = compile_c(tmp_path / "whole", source, "-g3")
    (stripped := tmp_path / "stripped").write_bytes(without_debug_info(whole.read_bytes()))
    stripped.chmod(0o755)
    assert (run(stripped).stdout, stripped.stat().st_size < whole.stat().st_size / 2) == ("whole\n", True)
    assert " main" in run("readelf", "--syms", stripped).stdout
