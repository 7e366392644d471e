"""The current code selects, installs and copies what a released commit built, packed and mirrored."""

import json

import pytest
from promises.artifacts import CI_RUN
from promises.compare import lost_values
from promises.homes import launch, launch_environment
from promises.releases import SECOND

CHOICE = ("cpu", "gpu", "gpu_parts", "env")
INSTALL = (*CHOICE, "engine", "version", "revision", "digest", "programs", "proven")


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
    assert {each["part"] for each in before["rejected"]} <= {each["part"] for each in now["rejected"]}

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
    assert lost_values(before, now, "engine", "version", "revision") == []


def test_a_layout_can_be_published(new, stored, home, tmp_path):
    stored.publish(new, 1, f"oci:{tmp_path / 'out'}")
    new("install", "qwentts", "--from", f"oci:{tmp_path / 'out'}", env=stored.cards())
    assert launch(home, env=stored.cards()) == "CUDA0"


def test_a_mirror_keeps_the_digest_and_the_signature(old, new, stored, tmp_path):
    (before,) = old.json("mirror", stored.ref("signed-2"), f"oci:{tmp_path / 'by-old'}")
    (now,) = new.json("mirror", stored.ref("signed-2"), f"oci:{tmp_path / 'by-new'}")

    assert (now["digest"], set(now["parts"])) == (before["digest"], set(before["parts"]))
    installed = new.json("install", "qwentts", "--from", f"oci:{tmp_path / 'by-new'}", *stored.trusting)
    assert installed["digest"] == before["digest"]


def test_a_partial_mirror_installs_under_its_signature_and_grows(old, new, stored, hosts, tmp_path):
    mirror = ["mirror", stored.ref("signed-1"), f"oci:{tmp_path / 'mirror'}", "--host"]
    install = ["install", "qwentts", "--from", f"oci:{tmp_path / 'mirror'}", *stored.trusting]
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


def test_a_signed_repository_takes_a_new_release_and_loses_the_old_ones(new, stored, home, repository):
    reference = stored.put("signed-2", repository)
    stored.publish(new, 3, reference, *stored.signing)
    new("prune", reference, "--keep", "2")

    new("show", "qwentts@2026.8-1", "--from", reference, status=1)
    assert new.json("show", "qwentts", "--from", reference, *stored.trusting)["revision"] == 3
    new("install", "qwentts@2026.8-2", "--from", reference, *stored.trusting, env=stored.cards())
    assert launch(home, env=stored.cards()) == "CUDA0"


def test_a_published_release_is_shown_with_its_sbom(new, stored, commit):
    show = ["show", "qwentts", "--from", stored.ref("signed-2"), *stored.trusting]
    report = new.json(*show, "--against", "2026.8-1")

    assert (report["signature"], report["changes"]["parts"]) == ("verified", [])
    assert len(report["source"]["pin"]["commit"]) == 40
    served = {row["device"]: row["part"] for row in report["support"]}
    assert (served["sm75"], served["sm61"], served["gfx1032"]) == ("cuda12-sm75", None, "rocm-gfx1030")
    if commit == SECOND:
        assert (report["sbom"], report["ci_run"]["commit"]) == ("verified", CI_RUN["GITHUB_SHA"])
    else:
        assert (report["sbom"], report["ci_run"]) == (None, None)
    listed = json.loads(new(*show, "--sbom").stdout)["components"]
    assert {each["name"] for each in listed} == {part["name"] for part in report["parts"]}


def test_packed_binaries_are_shown_as_packed(new, stored):
    report = new.json("show", "other", "--from", stored.ref("packed"))
    assert (report["packed"], report["source"], report["version"]) == (True, None, "2.0")
