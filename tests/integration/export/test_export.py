"""`export --format dir`, `install --cpu all` and installs for several hosts, on real whisper parts."""

import json
import re
import sys

import pytest
from support import engines, releases
from support.hosts import SSE42, cuda, host_file
from support.tools import compile_c, emulated, in_mount, run, snapshot, vk, vk_json

from variantkit import api

pytestmark = pytest.mark.long

BARE = {"PATH": "/nowhere", "HOME": None, "VARIANTKIT_HOME": None, "VARIANTKIT_CACHE": None}


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    directory = tmp_path_factory.mktemp("modules")
    for name, codes in {"sm61": ["sm_61"], "sm75": ["sm_75"], "all": ["sm_61", "sm_75"]}.items():
        code = releases.embedding(".nv_fatbin", releases.cuda_fatbin(directory, *codes))
        releases.device_module(directory / f"libggml-cuda12-{name}.so", "CUDA", code)
    shader = releases.vulkan_shader(directory)
    releases.device_module(directory / "libggml-vulkan.so", "Vulkan", releases.embedding(".rodata", shader))
    releases.cuda_driver(directory / "driver")
    compile_c(directory / "driver/libvulkan.so.1", (releases.NATIVE / "libvulkan.c").read_text(), "-shared", "-fPIC")
    return directory


@pytest.fixture
def add(release, modules):
    def add_parts(*names):
        for name in names:
            runtime, _, target = name.replace("12", "").partition("-")
            fields = {"generation": 12, "targets": [target]} if target else {}
            release.put(
                name, "gpu", {f"lib/libggml-{name}.so": modules / f"libggml-{name}.so"}, runtime=runtime, **fields
            )

    return add_parts


@pytest.fixture
def cards(modules):
    def machine(capabilities, vulkan=""):
        drivers = {"LD_LIBRARY_PATH": modules / "driver", "CUDA_VISIBLE_DEVICES": None}
        return drivers | {"STANDIN_CARDS": capabilities, "STANDIN_VULKAN_ORDER": vulkan}

    return machine


@pytest.fixture
def out(tmp_path):
    return tmp_path / "it's an export"


@pytest.fixture
def export(release, out):
    def exporting(*extra, **options):
        return vk("export", "whisper", "--format", "dir", "--from", release.ref, "--out", out, *extra, **options)

    return exporting


def loaded(launcher, env=None):
    """The modules that a launch loads, which must say nothing else."""
    said = run(launcher, "--help", env=env).stderr
    assert "variantkit:" not in said
    return re.findall(r"load_backend: loaded .*libggml-(.+)\.so", said)


def test_a_moved_export_takes_the_best_level_of_each_machine(export, out, home, best_level, tmp_path):
    result = json.loads(export("--json").stdout)
    moved = out.rename(tmp_path / "moved $HOME: here")

    assert {best_level, "sandybridge", "sse42", "x64"} <= set(result["cpu_levels"])
    assert not home.exists()
    assert engines.JFK in engines.transcribe(moved / "run.sh", env=BARE).stdout.lower()
    assert loaded(moved / "run.sh", BARE) == [f"cpu-{best_level}"]
    for cpu, level in {"Denverton": "sse42", "SandyBridge": "sandybridge", "qemu64": "x64"}.items():
        assert loaded(moved / "bin/whisper-cli", emulated(cpu)) == [f"cpu-{level}"]


def test_it_runs_from_a_read_only_file_system(add, export, out, cards, tmp_path):
    add("cuda12-sm61")
    export("--gpu", "cuda")
    place = out.rename(tmp_path / "plain")
    read_only = f"mount --bind {place} {place} && mount -o remount,bind,ro {place}"

    done = in_mount(read_only, place / "run.sh", *engines.brief_compute(), env=cards("61"))

    assert "using CUDA0 backend" in done.stderr


def test_each_machine_gets_its_own_gpu_part_in_silence(add, export, out, cards, best_level, tmp_path):
    add("cuda12-sm61", "cuda12-sm75", "vulkan")
    hosts = [host_file(tmp_path / f"{card}.json", cuda=cuda(card)) for card in ("6.1", "7.5")]

    result = json.loads(export("--host", hosts[0], "--host", hosts[1], "--json").stdout)

    assert result["gpu_parts"] == ["cuda12-sm61", "cuda12-sm75"]
    assert loaded(out / "run.sh", cards("61"))[0] == "cuda12-sm61"
    assert loaded(out / "run.sh", cards("75"))[0] == "cuda12-sm75"
    assert loaded(out / "run.sh", cards("")) == loaded(out / "run.sh") == [f"cpu-{best_level}"]
    mixed = run(out / "run.sh", "--help", env=cards("50,75") | {"STANDIN_SHOW": "CUDA_VISIBLE_DEVICES"})
    assert "sees GPU-22222222-2222-2222-2222-222222222222\n" in mixed.stderr


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ("50", 'Card "50" has no code in the GPU parts that are here'),
        ("crash", "cuda could not be probed: the probe crashed"),
        ("hang", "cuda could not be probed: the probe timed out"),
        ("error803", "cuda could not be probed: cuInit failed with code 803"),
    ],
)
def test_a_gpu_that_is_there_and_cannot_be_used_is_named(add, export, out, cards, machine, reason):
    add("cuda12-sm61")
    export("--gpu", "cuda,none")

    said = run(
        out / "run.sh", "--help", env=cards(machine) | {"VARIANTKIT_TIMEOUT": "0.5" if machine == "hang" else "20"}
    )

    assert f"variantkit: cannot use the GPU: {reason}. Using the CPU." in said.stderr


def test_a_named_runtime_is_required_and_a_part_inside_another_is_left_out(add, export, out, cards):
    add("cuda12-sm61", "cuda12-sm75", "cuda12-all")

    assert json.loads(export("--gpu", "cuda", "--json").stdout)["gpu_parts"] == ["cuda12-all"]

    said = run(out / "run.sh", "--help", status=69).stderr
    assert "no CUDA device was found" in said
    assert "pass --gpus all" in said
    assert loaded(out / "run.sh", cards("61,75"))[0] == "cuda12-all"


def test_the_next_runtime_serves_when_the_first_has_no_code_or_fails(add, export, out, cards):
    add("cuda12-sm61", "vulkan")
    export("--gpu", "cuda,vulkan", "--allow-software-gpu")

    assert loaded(out / "run.sh", cards("61", vulkan="d"))[0] == "cuda12-sm61"
    assert loaded(out / "run.sh", cards("50", vulkan="d"))[0] == "vulkan"
    failing = cards("61", vulkan="iad") | {"STANDIN_CUDA": "gone", "STANDIN_SHOW": "GGML_VK_VISIBLE_DEVICES"}
    said = run(out / "run.sh", "--help", env=failing).stderr
    assert "cannot use cuda12-sm61: no device was found. Using vulkan." in said
    assert "sees 2\n" in said


@pytest.mark.parametrize("failing", ["CUDA", "Vulkan"])
def test_a_named_gpu_that_fails_on_the_exporting_machine_is_not_shipped(add, export, out, cards, failing):
    add("cuda12-sm61", "vulkan")
    machine = cards("61", vulkan="d") | {f"STANDIN_{failing}": "wrong"}

    said = export("--gpu", "cuda,vulkan,none", "--cpu", "x64", env=machine, status=3).stderr

    assert re.search(f"{failing.lower()}\\S* does not pass", said)
    assert not out.exists()


def test_by_default_it_holds_the_gpu_part_that_is_installed(add, release, export, out, cards):
    add("cuda12-sm61", "vulkan")
    machine = cards("61", vulkan="d")
    vk("install", "whisper", "--from", release.ref, "--gpu", "vulkan", "--allow-software-gpu", env=machine)

    assert json.loads(export("--cpu", "x64", "--json", env=machine).stdout)["gpu_parts"] == ["vulkan"]
    assert loaded(out / "run.sh", machine) == ["vulkan", "cpu-x64"]
    assert loaded(out / "run.sh") == ["cpu-x64"]
    assert "--gpu chooses others" in export("--cpu", "x64", status=3).stderr
    assert json.loads(export("--cpu", "x64", "--gpu", "auto", "--json").stdout)["gpu_parts"] == []


def test_it_says_what_it_needs_of_a_machine(export, out):
    said = export("--cpu", "x64").stdout

    assert re.search(rf"needs +linux/x86_64, glibc {vk_json('audit', out)['glibc']} or later, libstdc", said)


def test_a_gpu_that_was_not_named_and_fails_is_left_out(add, export, cards):
    add("cuda12-sm61")

    assert json.loads(export("--json", env=cards("61") | {"STANDIN_CUDA": "wrong"}).stdout)["gpu_parts"] == []
    assert json.loads(export("--json", env=cards("61")).stdout)["gpu_parts"] == ["cuda12-sm61"]


def test_a_damaged_level_is_not_passed_over_in_silence(export, out, best_level):
    export("--cpu", best_level)
    (out / f"lib/libggml-cpu-{best_level}.so").write_text("damaged")

    assert re.search(f"cannot use {best_level}: .* Using x64", run(out / "run.sh", "--help").stderr)


def test_exporting_again_replaces_only_what_it_made(export, out):
    export()
    (out / "model.bin").write_text("mine")
    (out / "lib/notes.txt").write_text("mine")

    export("--cpu", "sse42")

    assert sorted(path.name for path in out.glob("lib/libggml-cpu-*")) == ["libggml-cpu-sse42.so", "libggml-cpu-x64.so"]
    assert (out / "model.bin").read_text() == (out / "lib/notes.txt").read_text() == "mine"
    (out / "lib/libggml-cpu-sandybridge.so").write_text("mine")
    before = snapshot(out)
    assert "is in the way" in export(status=2).stderr
    assert snapshot(out) == before


@pytest.mark.parametrize(
    ("extra", "status", "message"),
    [
        (["--cpu", "zen9"], 2, "zen9"),
        (["--cpu", "piledriver"], 3, "has no CPU level piledriver"),
        (["--gpu", "rocm"], 3, "has no rocm part"),
        (["--gpu", "auto,cuda"], 2, "goes with no other"),
        (["--base", "ubuntu"], 2, "--base is for"),
        (["--force"], 2, "--force is for"),
    ],
)
def test_a_bad_request_writes_nothing(release, export, out, extra, status, message):
    release.keep("core", "x64")

    assert message in export(*extra, status=status).stderr
    assert not out.exists()


def test_a_directory_of_the_users_is_refused(export, out):
    out.mkdir()
    (out / "run.sh").write_text("mine")

    assert "is not empty" in export(status=2).stderr
    assert snapshot(out) == {"run.sh": 4}


def test_a_full_disk_a_layouts_name_and_a_localai_backend_are_refused(release, export, out, tmp_path):
    command = ["export", "whisper", "--format", "dir", "--from", release.ref, "--out"]
    (tmp_path / "small").mkdir()
    small = f"mount -t tmpfs -o size=1m none {tmp_path}/small"
    full = in_mount(small, sys.executable, "-m", "variantkit", *command, tmp_path / "small/out", status=1)
    assert "Not enough space in" in full.stderr
    assert "names a place for images" in vk(*command, "oci:out", status=2, cwd=tmp_path).stderr

    out.mkdir()
    (out / "export.json").write_text('{"engine": "whisper", "release": "1-1", "files": ["metadata.json"]}')
    assert "is a LocalAI backend" in export(status=2).stderr


def test_the_api_exports(release, out):
    exported = api.export("whisper", "dir", out, source=release.ref, cpus=["sse42"])

    assert exported.cpu_levels == ("sse42", "x64")
    assert loaded(exported.launcher) == ["cpu-sse42"]


@pytest.mark.builds
def test_an_install_of_all_levels_stays_one_through_verify_and_upgrade(release, launcher, best_level):
    installed = vk_json("install", "whisper", "--from", release.ref, "--cpu", "all")
    assert (installed["cpu"], installed["proven"]) == (best_level, True)
    assert loaded(launcher, emulated("Denverton")) == ["cpu-sse42"]

    assert vk_json("verify", "whisper", env=emulated("Denverton"))["cpu"] == "sse42"
    assert loaded(launcher) == [f"cpu-{best_level}"]

    release.publish(revision=2)
    vk("upgrade")
    assert loaded(launcher, emulated("SandyBridge")) == ["cpu-sandybridge"]


def test_an_install_for_several_hosts_uses_each_gpu_before_and_after_verify(add, release, cards, launcher, tmp_path):
    add("cuda12-sm61", "cuda12-sm75")
    hosts = [host_file(tmp_path / "a.json", cuda=cuda("7.5")), host_file(tmp_path / "b.json", SSE42, cuda=cuda("6.1"))]
    vk("install", "whisper", "--from", release.ref, "--host", hosts[0], "--host", hosts[1])

    atom = cards("61") | emulated("Denverton") | {"STANDIN_MODULE": launcher.parent / "current/lib/libggml-cpu-x64.so"}

    for step in ("verify", "upgrade", "list"):
        assert loaded(launcher, cards("75"))[0] == "cuda12-sm75"
        assert loaded(launcher, atom) == ["cuda12-sm61", "cpu-sse42"]
        vk(step, *["whisper"] * (step != "list"), env=cards("75"))

    assert [(each["proven"], each["live"]) for each in vk_json("list")["installed"]] == [(True, True), (False, False)]

    failed = vk_json("verify", "whisper", env=cards("75") | {"STANDIN_CUDA": "wrong"})
    assert failed["gpu"] == "none"
    assert len(loaded(launcher, cards("75"))) == 1
