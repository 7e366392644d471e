"""GPU modules and vendor parts through the real builder, with a stand-in backend and real device compilers."""

import json
import shutil
import sys

import pytest
from support import engines, releases, toolkits
from support.hosts import amd_machine, cuda, host_file, rocm
from support.tools import compile_c, in_mount, need, run, vk, vk_json

pytestmark = pytest.mark.long

PARTS = "cuda12-sm75,cuda12-ptx,rocm-gfx1030,vulkan"
SLOW_TOOLKIT = (
    '[slow_toolkits.own]\nruntime = "cuda"\nbefore = "99"\nreason = "it dawdles"\nsource = "https://a.example"\n'
)


@pytest.fixture(scope="module")
def building(standin, tmp_path_factory):
    """Arguments and environment for `build`."""
    need("glslc")
    root = tmp_path_factory.mktemp("toolkits")
    project = engines.standin_project(root / "project")
    (project / "variants.toml").write_text('[runtimes.vulkan]\noldest_toolkit = "239"\n' + SLOW_TOOLKIT)
    env = standin[1] | toolkits.cuda(root / "cuda") | toolkits.rocm(root / "rocm")
    return ["qwentts", "--project", project, "--quick"], env


@pytest.fixture(scope="module")
def built(building, tmp_path_factory):
    out = tmp_path_factory.mktemp("gpu") / "out"
    done = vk("build", *building[0], "--cpu", "x64", "--gpu", PARTS, "--out", out, "--json", env=building[1])
    return f"oci:{out}", {part["name"]: part for part in json.loads(done.stdout)["parts"]}, done.stderr


@pytest.fixture
def engine(home):
    return home / "engines/qwentts"


def names_in(directory):
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()}


def test_a_slow_toolkit_is_named_once(built):
    assert built[2].count("makes slower code than 99: it dawdles") == 1


def test_each_part_records_what_it_is_and_what_its_bytes_need(built):
    parts = built[1]
    assert [(parts[name]["generation"], parts[name]["targets"]) for name in PARTS.split(",")[:4]] == [
        (12, ["sm75"]),
        (12, ["ptx"]),
        (6, ["gfx1030"]),
        (None, []),
    ]
    assert [
        (parts[name]["requires"]["cuda"], parts[name]["requires"]["cuda_toolkit"]) for name in PARTS.split(",")[:2]
    ] == [
        (["sm_75"], "12.0"),
        (["compute_90"], "12.9"),
    ]
    assert parts["rocm-gfx1030"]["uses"] == [parts[name]["key"] for name in ("rocm-runtime", "rocblas-gfx1030")]


def test_cuda_comes_with_its_vendors_libraries_and_licence(built, engine, tmp_path):
    card = releases.cuda_driver(tmp_path) | {"STANDIN_CARDS": "75"}
    assert vk_json("install", "qwentts", "--from", built[0], "--gpu", "cuda", env=card)["proven"]

    assert {"lib/libcublasLt.so.12", "licenses/libcublasLt.so.12/EULA.txt"} <= names_in(engine / "current")
    assert "backend: CUDA0" in run(engine / "run.sh", input="A", env=card).stderr


def test_one_install_holds_two_modules_of_a_runtime(built, tmp_path):
    hosts = [host_file(tmp_path / f"{card}.json", cuda=cuda(card)) for card in ("7.5", "9.0")]
    prepared = vk_json("install", "qwentts", "--from", built[0], "--host", hosts[0], "--host", hosts[1])
    assert sorted(prepared["gpu_parts"]) == ["cuda12-ptx", "cuda12-sm75"]
    card = releases.cuda_driver(tmp_path) | {"STANDIN_CARDS": "90"}
    assert vk_json("verify", "qwentts", env=card)["gpu_parts"] == ["cuda12-ptx"]


def test_rocm_gets_one_gpus_data_and_its_launch_comes_from_the_artifact(built, engine, tmp_path):
    (tmp_path / "variants.toml").write_text('[runtimes.rocm]\nbackend = "Other"\nenv = { ROCBLAS_USE_HIPBLASLT = "1" }')
    host = host_file(tmp_path / "host.json", rocm=rocm("gfx1030"))

    result = vk_json("install", "qwentts", "--from", built[0], "--gpu", "rocm6", "--host", host, "--project", tmp_path)

    assert result["env"] == {"ROCBLAS_USE_HIPBLASLT": "0"}
    assert names_in(engine / "current/lib/rocblas/library") == {
        "TensileLibrary_fallback.dat",
        "TensileLibrary_lazy_gfx1030.dat",
    }
    assert "lib/libamd_comgr.so.3" in names_in(engine / "current")
    assert "backend: ROCm0" in run(engine / "run.sh", input="A").stderr
    refused = vk("select", "qwentts", "--from", built[0], "--gpu", "rocm7", "--host", host, status=3)
    assert "there is no rocm7 part" in refused.stderr


@pytest.mark.parametrize("name", ["copy", "current", "a:b;c $LIB"])
def test_an_assembled_directory_runs_under_any_name_and_path(built, engine, home, tmp_path, name):
    vk("install", "qwentts", "--from", built[0], "--host", host_file(tmp_path / "host.json", rocm=rocm("gfx1030")))
    copy = shutil.copytree(engine / "current", tmp_path / "elsewhere" / name)
    shutil.rmtree(home)
    (tmp_path / "link").symlink_to(copy / "bin/qwen-tts")
    # The stand-in device borrows the CPU's module, and its own dlopen would expand that $LIB.
    env = {"PATH": "/nowhere", "STANDIN_MODULE": "$ORIGIN/libggml-cpu-x64.so"}

    for command, directory in ((copy / "run.sh", "/"), (tmp_path / "link", "/"), ("./qwen-tts", copy / "bin")):
        done = run(command, input="AB", cwd=directory, env=env)
        assert (done.stdout, "backend: ROCm0" in done.stderr) == ("sum 131, names of 128\n", True)


@pytest.fixture
def vulkan(tmp_path):
    compile_c(tmp_path / "libvulkan.so.1", (releases.NATIVE / "libvulkan.c").read_text(), "-shared", "-fPIC")
    loader = {"LD_LIBRARY_PATH": tmp_path, "STANDIN_SHOW": "GGML_VK_VISIBLE_DEVICES"}
    return lambda order, **more: loader | {"STANDIN_VULKAN_ORDER": order} | more


def test_a_vulkan_device_is_found_wherever_it_has_moved(built, engine, vulkan):
    installed = vk_json("install", "qwentts", "--from", built[0], "--gpu", "vulkan", env=vulkan("di"))
    assert installed["env"] == {"GGML_VK_VISIBLE_DEVICES": "0"}

    for order, place in (("di", 0), ("id", 1), ("aid", 2), ("ia", 1)):
        assert f"sees {place}\n" in run(engine / "run.sh", env=vulkan(order)).stderr
    assert "sees 0\n" in run(engine / "run.sh", env=vulkan("id", GGML_VK_VISIBLE_DEVICES="0")).stderr
    assert "dddddddddddd was not found" in run(engine / "run.sh", env=vulkan("i"), status=69).stderr

    script = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).qt_sum(b'A', 1))"
    embedder = [sys.executable, "-c", script, engine / "current/lib/libqwen.so"]
    assert "sees 2\n" in run(*embedder, env=vulkan("aid")).stderr
    assert run(*embedder, env=vulkan("i")).stdout == "-1\n"


def test_an_install_for_a_sibling_machine_goes_by_place_until_it_is_verified(built, engine, vulkan, tmp_path):
    devices = [{"type": "integrated", "id": "1"}, {"id": "2"}]
    vk("install", "qwentts", "--from", built[0], "--host", host_file(tmp_path / "host", vulkan={"devices": devices}))
    assert "sees 1\n" in run(engine / "run.sh", env=vulkan("di")).stderr

    vk("verify", "qwentts", env=vulkan("id"))
    assert "sees 0\n" in run(engine / "run.sh", env=vulkan("di")).stderr


def test_a_vendor_library_is_not_shipped_without_its_licence(building, tmp_path):
    env = building[1] | toolkits.rocm(tmp_path / "rocm")
    shutil.rmtree(tmp_path / "rocm/share/doc/rocblas")
    done = vk("build", *building[0], "--parts", "rocm-runtime", "--out", tmp_path / "out", env=env, status=1)
    assert "No licence was found for" in done.stderr


def test_a_runtime_that_only_data_names_is_not_built_and_stops_nothing_else(standin, tmp_path):
    project = engines.standin_project(tmp_path / "project")
    recipe = project / "recipes/qwentts.toml"
    recipe.write_text(recipe.read_text().replace('runtimes = ["', 'runtimes = ["musa", "'))
    keys = {"title": "MUSA", "backend": "MUSA", "module": "m", "switch": "M", "get_toolkit": "x", "get_driver": "y"}
    table = "".join(f'{key} = "{value}"\n' for key, value in keys.items())
    (project / "variants.toml").write_text(
        f'[runtimes.musa]\nrank = 5\nminutes = 1\ntargets."linux/x86_64" = []\n{table}'
    )

    done = vk("build", "qwentts", "--project", project, "--gpu", "musa", "--out", tmp_path / "out", status=1)

    assert "cannot build or check parts for the runtime 'musa'" in done.stderr
    assert vk_json("select", "qwentts", "--project", project, env=standin[1])["gpu"] == "none"


def test_an_export_from_source_builds_the_named_parts_with_no_device(building, tmp_path):
    (engine, *project, _), env = building
    wanted = ["--toolchain", "host", "--cpu", "x64", "--gpu", "cuda12-sm75,rocm-gfx1030"]

    exported = vk_json("export", engine, *project, *wanted, "--format", "dir", "--out", tmp_path / "out", env=env)

    assert exported["gpu_parts"] == ["cuda12-sm75", "rocm-gfx1030"]
    card = releases.cuda_driver(tmp_path) | {"STANDIN_CARDS": "75"}
    assert "backend: CUDA0" in run(exported["launcher"], input="A", env=card).stderr
    run(exported["launcher"], input="A", status=69)


def test_an_export_sets_rocms_variables_for_the_card_that_it_finds(built, tmp_path):
    vk("export", "qwentts", "--from", built[0], "--gpu", "cuda,rocm", "--format", "dir", "--out", tmp_path / "out")
    mounts = amd_machine(tmp_path, [(100302, 0)], render_nodes=[128])

    def seen(variable):
        env = {"STANDIN_SHOW": variable, "CUDA_VISIBLE_DEVICES": None}
        said = in_mount(mounts, tmp_path / "out/run.sh", input="A", env=env).stderr
        assert "backend: ROCm0" in said
        return said.partition("sees ")[2].splitlines()[0]

    assert seen("HSA_OVERRIDE_GFX_VERSION") == "10.3.0"
    assert seen("ROCBLAS_TENSILE_LIBPATH") == str(tmp_path / "out/lib/rocblas/library")
