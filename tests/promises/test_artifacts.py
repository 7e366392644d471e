"""The current code selects, installs and copies what the first release built, packed and mirrored."""

import pytest
from promises.compare import lost_values
from promises.homes import launch, launch_environment
from support.tools import run

CHOICE = ("cpu", "gpu", "gpu_parts", "devices", "env")
INSTALL = (*CHOICE, "engine", "version", "revision", "digest", "parts", "programs", "proven")


def causes(selection):
    return {each["part"]: each["cause"] for each in selection["rejected"]}


@pytest.mark.parametrize(
    ("host", "backend", "variables"),
    [
        ("atom", "CPU", set()),
        ("pascal-and-turing", "CUDA0", {"CUDA_VISIBLE_DEVICES"}),
        ("gfx1031", "ROCm0", {"HSA_OVERRIDE_GFX_VERSION", "ROCBLAS_TENSILE_LIBPATH", "LD_LIBRARY_PATH"}),
    ],
)
def test_a_host_gets_the_same_parts_and_environment(old, new, stored, hosts, home, tmp_path, host, backend, variables):
    old = old.using(VARIANTKIT_HOME=tmp_path / "old-home")
    wanted = ["qwentts", "--from", stored.ref("signed-1"), "--host", hosts / f"{host}.json"]

    before, now = old.json("select", *wanted), new.json("select", *wanted)
    assert lost_values(before, now, *CHOICE) == []
    assert lost_values(causes(before), causes(now)) == []

    assert lost_values(old.json("install", *wanted), new.json("install", *wanted), *INSTALL) == []
    environment = launch_environment(tmp_path / "old-home", tmp_path)
    assert variables <= environment.keys()
    assert lost_values(environment, launch_environment(home, tmp_path)) == []
    assert launch(home) == backend


@pytest.mark.parametrize(
    ("engine", "layout", "backend"),
    [("qwentts", "built", "CPU"), ("qwentts", "signed-2", "CUDA0"), ("other", "packed", "CPU")],
)
def test_a_layout_is_installed_and_proven_here(old, new, stored, home, tmp_path, engine, layout, backend):
    install, env = ["install", engine, "--from", stored.ref(layout)], stored.cards("61,75")
    before = old.json(*install, env=env | {"VARIANTKIT_HOME": tmp_path / "old-home"})

    assert before["proven"]
    assert lost_values(before, new.json(*install, env=env), *INSTALL) == []
    assert launch(home, engine, env=env) == backend


def test_list_offers_the_same_release(old, new, stored):
    (before,) = old.json("list", "--from", stored.ref("signed-2"))["available"]
    (now,) = new.json("list", "--from", stored.ref("signed-2"))["available"]
    assert lost_values(before, now) == []


def test_a_layout_can_be_published(new, stored, home, tmp_path):
    new("publish", "qwentts", f"oci:{tmp_path / 'out'}", "--from", stored.ref("unsigned-1"), "--allow-partial")
    new("install", "qwentts", "--from", f"oci:{tmp_path / 'out'}", env=stored.cards())
    assert launch(home, env=stored.cards()) == "CUDA0"


def test_a_mirror_keeps_the_digest_and_the_signature(old, new, stored, tmp_path):
    (before,) = old.json("mirror", stored.ref("signed-2"), f"oci:{tmp_path / 'by-old'}")
    (now,) = new.json("mirror", stored.ref("signed-2"), f"oci:{tmp_path / 'by-new'}")

    assert (now["tag"], now["digest"], set(now["parts"])) == (before["tag"], before["digest"], set(before["parts"]))
    installed = new.json("install", "qwentts", "--from", f"oci:{tmp_path / 'by-new'}", "--key", stored / "right.pub")
    assert installed["digest"] == before["digest"]


def test_a_partial_mirror_installs_under_its_signature_and_grows(old, new, stored, hosts, tmp_path):
    mirror = ["mirror", stored.ref("signed-1"), f"oci:{tmp_path / 'mirror'}", "--host"]
    install = ["install", "qwentts", "--from", f"oci:{tmp_path / 'mirror'}", "--key", stored / "right.pub"]
    cuda, rocm = ["--gpu", "cuda", "--host", hosts / "turing.json"], ["--gpu", "rocm", "--host", hosts / "gfx1031.json"]
    (mirrored,) = old.json(*mirror, hosts / "turing.json")

    assert new.json(*install, *cuda)["digest"] == mirrored["digest"]
    new(*install, *rocm, status=3)

    new(*mirror, hosts / "gfx1031.json")
    assert new.json(*install, *rocm)["digest"] == mirrored["digest"]
    assert new.json(*install, *cuda)["gpu_parts"] == ["cuda12-sm75"]


def test_a_changed_layer_is_refused(new, stored, home, tmp_path):
    reference = stored.put("built", tmp_path / "layout")
    layer = max(tmp_path.glob("layout/blobs/sha256/*"), key=lambda blob: blob.stat().st_size)
    layer.write_bytes(layer.read_bytes()[::-1])

    new("install", "qwentts", "--from", reference, status=4)
    assert not (home / "engines/qwentts/run.sh").exists()


def test_a_core_with_no_table_is_exported_with_one_gpu_part_and_refused_with_two(new, stored, tmp_path):
    export = ["export", "qwentts", "--format", "dir", "--out", tmp_path / "out", "--from", stored.ref("signed-1")]

    assert "cannot choose among" in new(*export, "--gpu", "cuda,rocm", status=3).stderr
    exported = new.json(*export, "--gpu", "cuda")

    assert (exported["cpu_levels"], exported["gpu_parts"]) == (["sse42", "x64"], ["cuda12-sm75"])
    assert "loaded CUDA backend" in run(exported["launcher"], env=stored.cards()).stderr
    run(exported["launcher"], env={"STANDIN_CUDA": "gone"}, status=69)


def test_a_core_with_no_table_still_waits_for_verify_to_choose_among_gpus(new, stored, hosts, home):
    several = ["--host", hosts / "turing.json", "--host", hosts / "gfx1031.json"]
    new("install", "qwentts", "--from", stored.ref("signed-1"), *several)
    assert launch(home, env=stored.cards()) == "CPU"

    new("verify", "qwentts", env=stored.cards())

    assert launch(home, env=stored.cards()) == "CUDA0"
