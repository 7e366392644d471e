"""Binaries that were built elsewhere, with ggml's own loader, get variantkit's loader and self-test when installed."""

import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support import engines
from support.hosts import host_file
from support.tools import compile_c, emulated, need, run, vk, vk_json

from variantkit import api
from variantkit.audit.tree import read_binaries
from variantkit.errors import NothingFitsError
from variantkit.home.home import Home
from variantkit.install.activate import activate
from variantkit.install.driver import staging
from variantkit.install.options import InstallOptions
from variantkit.install.resolve import resolve
from variantkit.manage.cleanup import collect_garbage, remove
from variantkit.model.install.record import Launch
from variantkit.pack.loader import PrebuiltLoader
from variantkit.reporter import SILENT

pytestmark = pytest.mark.long

SHARED = ("-shared", "-fPIC", "-Wl,--no-as-needed")
GGML = "libggml-0123abcd.so.0"
ENGINE = """#include <stdio.h>
void ggml_backend_load_all(void);
int main(int count, char **words) {
    ggml_backend_load_all();
    puts("ready"), fflush(stdout);
    return count > 1 && getchar() == 0;
}"""
HELPER = '#include <stdio.h>\nint main(void) { puts("ready"), fflush(stdout); return getchar() == 0; }'
STRAY = '#include <stdio.h>\n__attribute__((constructor)) static void say(void) { puts("a stray file ran"); }'


@pytest.fixture(scope="module")
def package(whisper_parts, tmp_path_factory):
    """As a build tree is: the real ggml, whose search paths name that tree and the working directory."""
    root = tmp_path_factory.mktemp("package")
    tree, lib = root / "tree", root / "home/engines/whisper/current/lib"
    vk("install", "whisper", "--from", f"oci:{whisper_parts}", "--cpu", "sse42", env={"VARIANTKIT_HOME": root / "home"})
    tree.mkdir()
    for name in ("libggml-base.so.0", "libggml-cpu-x64.so", "libggml-cpu-sse42.so"):
        shutil.copy(lib / name, tree)
    ggml = engines.source_tree("whisper") / "ggml"
    sources = [ggml / "src/ggml-backend-reg.cpp", ggml / "src/ggml-backend-dl.cpp", f"-I{ggml / 'include'}"]
    links = [tree / "libggml-base.so.0", f"-Wl,-soname,{GGML},-rpath,{tree}:"]
    run("c++", "-std=c++17", "-DGGML_BACKEND_DL", *SHARED, *sources, *links, "-o", tree / GGML)
    compile_c(tree / "engine", ENGINE, tree / GGML, f"-Wl,--disable-new-dtags,-rpath,{tree}")
    compile_c(tree / "helper", HELPER)
    for name in ("rpc", "opencl"):
        compile_c(tree / f"libggml-{name}.so", STRAY.replace("a stray file", name), *SHARED)
    packed = vk_json("pack", "other", tree, "--quick", "--out", root / "out", env={"PATH": "/nowhere"})
    return SimpleNamespace(tree=tree, ref=f"oci:{root / 'out'}", left_out=packed["left_out"])


@pytest.fixture
def strays(tmp_path):
    """Arguments for `run`: a working directory with a module and a library, and a variable that names a module."""
    module = compile_c(tmp_path / "downloads/libggml-cuda.so", STRAY, *SHARED)
    compile_c(tmp_path / "downloads/libgcc_s.so.1", STRAY, *SHARED)
    return {"cwd": module.parent, "env": {"GGML_BACKEND_PATH": shutil.copy(module, tmp_path / "named.so")}}


def levels_loaded(done):
    assert "stray" not in done.text
    return re.findall(r"loaded CPU backend from .*libggml-cpu-(.+)\.so", done.stderr)


def install_without_loader(package):
    """As some stored installs of packed binaries are: with ggml's own loader, and no self-test."""
    resolved = resolve(InstallOptions("other", reference=package.ref).request(), Home.default(), SILENT)
    resolved.source.needs_loader = False
    with staging(resolved) as stage:
        stage.directory.update(stage.plan(Launch(cpus=(stage.selections[0].cpus[0].key,))))
        assert not activate(stage).record.has_loader


def test_with_no_compiler_it_is_proven_and_loads_only_what_was_chosen(package, strays, tmp_path):
    home = tmp_path / "a home: $odd"
    env = {"VARIANTKIT_HOME": home, "PATH": "/nowhere"}
    launcher = home / "engines/other/run.sh"

    assert vk_json("install", "other", "--from", package.ref, env=env)["proven"]

    done = run(launcher, **strays)
    assert levels_loaded(done) == ["sse42"]
    assert done.stdout == "rpc ran\nready\n"
    assert "cannot choose or test" in package.left_out["libggml-opencl.so"]
    older = run(launcher, env=emulated("qemu64"))
    assert levels_loaded(older) == ["x64"]
    assert older.stderr.count("variantkit: cannot use sse42") == 1
    assert not vk_json("install", "other", "--from", package.ref, env=env)["changed"]


def test_ggmls_own_loader_does_run_stray_files(package, strays):
    assert "stray" in run(package.tree / "engine", cwd=strays["cwd"], status=None).text
    assert "stray" in run(package.tree / "engine", env=strays["env"]).text


def test_an_export_and_a_program_that_embeds_it_load_only_what_was_chosen(package, strays, tmp_path):
    exported = api.export("other", "dir", tmp_path / "an export", source=package.ref)
    lib = exported.launcher.with_name("lib")
    source = "void ggml_backend_load_all_from_path(void *); void start(void) { ggml_backend_load_all_from_path(0); }"
    engine = compile_c(tmp_path / "libengine.so", source, *SHARED, package.tree / GGML)
    # As bindings do: ggml by its path, and then the library that links it by name.
    embed = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); ctypes.CDLL(sys.argv[2]).start()"

    assert levels_loaded(run(exported.launcher, **strays)) == ["sse42"]
    strays["env"]["LD_LIBRARY_PATH"] = lib
    assert levels_loaded(run(sys.executable, "-c", embed, lib / GGML, engine, **strays)) == ["sse42"]


def test_the_loader_is_verified_repaired_and_removed_with_the_rest(package, home):
    api.install("other", source=package.ref)
    (home / "engines/other/current/lib" / GGML).write_text("damaged")

    assert GGML in vk("verify", "other", status=4).stderr
    vk("verify", "other", "--repair")

    assert levels_loaded(run(home / "engines/other/run.sh")) == ["sse42"]
    remove("other", Home.default(), SILENT)
    assert collect_garbage(Home.default(), SILENT, whole_cache=False).left == []
    assert list((home / "store").iterdir()) == []


@pytest.mark.parametrize("command", ["verify", "upgrade"])
def test_an_earlier_install_gains_the_loader_and_can_be_rolled_back_to(command, package, strays, home):
    install_without_loader(package)
    launcher = home / "engines/other/run.sh"

    vk(command, "other")

    assert Home.default().live("other").has_loader
    assert levels_loaded(run(launcher, **strays)) == ["sse42"]
    api.rollback("other")
    assert "ready" in run(launcher).stdout


@pytest.mark.parametrize("program", ["engine", "helper"])
def test_an_install_that_runs_under_a_runner_is_not_removed(program, package, home):
    need("qemu-x86_64")
    api.install("other", source=package.ref)
    command = ["env", "VARIANTKIT_RUNNER=qemu-x86_64", home / "engines/other/bin" / program, "wait"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        assert b"ready\n" in running.stdout
        freed = remove("other", Home.default(), SILENT)

    assert (freed.installs, len(freed.running)) == ([], 1)
    assert collect_garbage(Home.default(), SILENT, whole_cache=False).installs == freed.running


def test_what_the_loader_needs_counts_for_other_hosts(package, tmp_path, monkeypatch):
    loader = PrebuiltLoader.of_wheel()
    loader.binaries[0].versions["libc.so.6"].append("GLIBC_2.99")
    monkeypatch.setattr("variantkit.pack.loader.read_binaries", lambda *_, **__: loader.binaries)
    old, new = (host_file(tmp_path / name, libc={"family": "glibc", "version": name}) for name in ("2.98", "2.99"))

    with pytest.raises(NothingFitsError, match=r"loader and self-test.*needs glibc 2\.99"):
        api.install("other", source=package.ref, hosts=[old])
    assert api.export("other", "dir", tmp_path / "export", source=package.ref, hosts=[new]).needs.glibc == "2.99"


def test_a_platform_that_the_wheel_has_no_loader_for_is_refused_before_any_download(package, home, monkeypatch):
    loader = PrebuiltLoader.of_wheel()
    for binary in loader.binaries:
        binary.platform = "darwin/aarch64"
    monkeypatch.setattr("variantkit.pack.loader.read_binaries", lambda *_, **__: loader.binaries)

    with pytest.raises(NothingFitsError, match="only for darwin/aarch64") as raised:
        api.install("other", source=package.ref)

    assert "Run this command on linux/x86_64" in raised.value.hint
    assert not (home / "store").exists()


def test_binaries_that_cannot_be_tested_do_not_go_live(tmp_path, home):
    for name in ("libggml.so", "libggml-cpu.so"):
        compile_c(tmp_path / "tree" / name, "int ggml_backend_init;", *SHARED)

    assert "will refuse" in vk("pack", "other", tmp_path / "tree", "--quick", "--out", tmp_path / "out").stderr

    with pytest.raises(NothingFitsError, match="their ggml has no ggml_"):
        api.install("other", source=f"oci:{tmp_path / 'out'}")
    assert not (home / "engines/other").exists()


def test_a_library_with_its_own_copy_of_ggmls_loader_is_an_obstacle(package, tmp_path):
    own = compile_c(tmp_path / "libengine.so", "void ggml_backend_load_all(void) {}", *SHARED)
    files = (package.tree / GGML, package.tree / "libggml-base.so.0", own)
    core = [read_binaries(file, file.name, disassemble=False)[0] for file in files]

    assert PrebuiltLoader.of_wheel().obstacle(core[:2]) is None
    assert "compiled into libengine.so" in PrebuiltLoader.of_wheel().obstacle(core).reason
    assert PrebuiltLoader.of_wheel().obstacle(core[1:]).reason == "they have no libggml"


def own_libgcc(folder, version):
    """Says that it is the package's. It has the names that the host's has, and one more function in `version`."""
    need("nm")
    listed = run("nm", "-D", "--defined-only", run("cc", "-print-file-name=libgcc_s.so.1").stdout.strip()).stdout
    names = {"GCC_3.4": [], version: []}
    for name, of_version in re.findall(r" T (\w+)@@(\S+)", listed):
        names.setdefault(of_version, []).extend([name] * (name != "__popcountdi2"))
    source = "".join(f"void {name}(void) {{}}\n" for each in names.values() for name in each)
    source += "int __popcountdi2(long bits) { return bits != 0; }\n" + STRAY.replace("a stray file", "the package's")
    names[version].append("__popcountdi2")
    (folder / "versions").write_text("".join(f"{key} {{ {'; '.join(each)}; }};" for key, each in names.items() if each))
    script = f"-Wl,-soname,libgcc_s.so.1,--version-script,{folder / 'versions'}"
    return compile_c(folder / "libgcc_s.so.1", source, *SHARED, script, "-w")


@pytest.mark.parametrize(("version", "said"), [("GCC_3.4", ""), ("GCC_99.0.0", "the package's ran\n")])
def test_a_packages_runtime_serves_only_where_the_hosts_is_too_old(version, said, package, tmp_path):
    tree = shutil.copytree(package.tree, tmp_path / "tree", ignore=shutil.ignore_patterns("*sse42*", "helper"))
    source = "int __popcountdi2(long); int main(int count, char **_) { return !__popcountdi2(count); }"
    compile_c(tree / "engine", source, own_libgcc(tree, version))
    home = {"VARIANTKIT_HOME": tmp_path / "a home: $odd"}

    vk("pack", "other", tree, "--quick", "--out", tmp_path / "out")
    vk("install", "other", "--from", f"oci:{tmp_path / 'out'}", env=home)

    launcher = home["VARIANTKIT_HOME"] / "engines/other/run.sh"
    assert run(launcher).text == said
    need("shellcheck")
    run("shellcheck", "--shell=sh", launcher)
