"""`export --format image`, on bases that these tests make, checked with Podman, skopeo and a real registry."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import engines, releases
from support.images import (
    DOCKER,
    LOADER,
    Link,
    documents,
    members,
    put_image,
    put_index,
    runnable_base,
    unpacked,
)
from support.podman import private_podman
from support.registry import PASSWORD, USER, Fault
from support.tools import compile_c, need, run, snapshot, vk, vk_json

from variantkit.config.settings import load_settings
from variantkit.export.image.base import cached_libraries
from variantkit.oci.connect import open_destination
from variantkit.oci.layout import Layout
from variantkit.oci.spec import INDEX
from variantkit.repo.index import Release

pytestmark = pytest.mark.long

LIBRARIES = "usr/lib/x86_64-linux-gnu"
THEIR_SETTINGS = {
    "Env": ["PATH=/bin", "LANG=C.UTF-8", "HOME=/root"],
    "Cmd": ["/bin/sh"],
    "Healthcheck": {"Test": ["CMD", "false"]},
    "Labels": {"org.opencontainers.image.version": "24.04", "theirs": "kept"},
}


@pytest.fixture(scope="module")
def base_files():
    return runnable_base()


@pytest.fixture(scope="module")
def base(base_files, tmp_path_factory):
    layout = Layout(tmp_path_factory.mktemp("base") / "layout")
    put_image(layout, "24.04", base_files, config=THEIR_SETTINGS)
    return layout.reference


@pytest.fixture(scope="module")
def podman():
    with private_podman() as running:
        yield running


def exporting(source, base, out, engine="whisper"):
    return "export", engine, "--format", "image", "--from", source, "--base", base, "--out", out


def test_an_image_transcribes_with_its_own_model_rootless_and_read_only(whisper_parts, base, best_level, tmp_path):
    with_model = ("--model", engines.model("whisper"))
    exported = vk_json(*exporting(f"oci:{whisper_parts}", base, f"oci:{tmp_path}/out"), *with_model)
    assert exported["out"] == f"oci:{tmp_path}/out:whisper"
    assert Layout(tmp_path / "out").tagged_digest("whisper") == exported["digest"]
    (tmp_path / "data").mkdir()
    shutil.copyfile(engines.speech(), tmp_path / "data/jfk.wav")
    script = 'busybox id -u; : > "$HOME/a"; : > b; : > /tmp/c; command -v whisper-cli; echo $LANG'

    with private_podman(rootless=True) as podman:
        assert podman("info", "--format", "{{.Host.Security.Rootless}}").stdout.strip() == "true"
        image = podman.load(tmp_path / "out", "whisper")
        done = podman.run(image, "/mnt/jfk.wav", "-t", "2", "-bs", "1", mounted=tmp_path / "data")
        assert "'/mnt/own.bin'" in podman.run(image, "-m", "/mnt/own.bin", "-", status=3).stderr
        assert "Read-only" in podman.run(image, "-c", ": > file", entrypoint="sh", status=None).stderr
        said = podman.run(image, "-ec", script, entrypoint="sh", read_only=False).stdout

    assert engines.JFK in done.stdout.lower().replace(",", "")
    assert f"libggml-cpu-{best_level}.so" in done.stderr
    assert "variantkit:" not in done.stderr
    assert said.split() == ["65532", "/opt/variantkit/bin/whisper-cli", "C.UTF-8"]
    settings = documents(Layout(tmp_path / "out"), "whisper")[1]["config"]
    assert settings.keys() == {"User", "WorkingDir", "Entrypoint", "Env", "Labels"}
    assert settings["Labels"]["org.opencontainers.image.version"] == exported["release"]
    assert settings["Labels"]["theirs"] == "kept"


def test_the_digest_is_the_same_from_another_home_time_umask_and_path(whisper_parts, base, tmp_path):
    first = vk_json(*exporting(f"oci:{whisper_parts}", base, f"oci:{tmp_path}/first"))
    elsewhere = tmp_path / "else where"
    shutil.copytree(whisper_parts, elsewhere / "parts")
    shutil.copytree(base.removeprefix("oci:"), elsewhere / "base")
    env = {name: elsewhere / name for name in ("HOME", "VARIANTKIT_HOME", "VARIANTKIT_CACHE")} | {"TZ": "Asia/Tokyo"}
    second = vk_json(*exporting("oci:parts", "oci:base:24.04", "oci:out:v2"), env=env, cwd=elsewhere, umask=0o077)
    assert second["digest"] == first["digest"]


def test_a_base_that_is_too_old_is_refused_before_anything_is_fetched(whisper_parts, base_files, tmp_path):
    (tmp_path / "versions").write_text("GLIBC_2.2.5 { global: puts; }; GLIBC_2.12 { } GLIBC_2.2.5;")
    flags = ("-shared", "-nostdlib", f"-Wl,--version-script={tmp_path / 'versions'}")
    old = compile_c(tmp_path / "libc.so.6", "int puts(const char *text) { return 0; }", *flags).read_bytes()
    layout = Layout(tmp_path / "old")
    put_image(layout, "old", base_files, {f"{LIBRARIES}/libc.so.6": old}, compression="zstd")
    refused = vk(*exporting(f"oci:{whisper_parts}", layout.reference, f"oci:{tmp_path}/out"), status=3)
    assert ", and the base has 2.12" in refused.stderr
    assert "Unpacking" not in refused.stderr
    assert not (tmp_path / "out").exists()


def test_a_build_that_cannot_fit_the_base_is_not_started(tmp_path):
    layout = Layout(tmp_path / "alpine")
    put_image(layout, "alpine", {"bin/sh": b"", "lib/ld-musl-x86_64.so.1": b""})
    refused = vk(*exporting("source", layout.reference, f"oci:{tmp_path}/out"), "--gpu", "none", status=3)
    assert "whisper is built for glibc, and the base has musl" in refused.stderr
    assert not (tmp_path / "cache/sources").exists()


def test_a_runtime_library_that_only_the_files_name_is_missed(whisper_parts, base_files, tmp_path):
    layout = Layout(tmp_path / "base")
    put_image(layout, "base", base_files, {f"{LIBRARIES}/.wh.libm.so.6": b""}, compression="plain")
    refused = vk(*exporting(f"oci:{whisper_parts}", layout.reference, f"oci:{tmp_path}/out"), status=3)
    assert "it lacks libm.so.6" in refused.stderr
    assert not (tmp_path / "out").exists()


def test_a_base_from_umoci_with_links_for_opt_and_home_keeps_them(whisper_parts, base_files, podman, tmp_path):
    need("umoci")
    put_image(Layout(tmp_path / "files"), "files", base_files | {"opt": Link("var/opt"), "home": Link("/var/home")})
    root = unpacked(tmp_path / "files", "files", tmp_path / "root") / "rootfs"
    run("umoci", "init", "--layout", tmp_path / "base")
    run("umoci", "new", "--image", tmp_path / "base:latest")
    run("umoci", "insert", *["--rootless"] * bool(os.getuid()), "--image", tmp_path / "base:latest", root, "/")

    vk(*exporting(f"oci:{whisper_parts}", f"oci:{tmp_path}/base", f"oci:{tmp_path}/base"))
    bundle = unpacked(tmp_path / "base", "whisper", tmp_path / "bundle")
    assert (bundle / "rootfs/opt").is_symlink()
    assert (bundle / "rootfs/var/home/variantkit").is_dir()
    assert "usage" in podman.run(podman.load(tmp_path / "base", "whisper"), "--help").text
    again = exporting(f"oci:{whisper_parts}", f"oci:{tmp_path}/base:whisper", f"oci:{tmp_path}/out")
    assert "already has /opt/variantkit" in vk(*again, status=2).stderr


def test_engines_share_their_vendor_layers_and_a_lacking_loader_is_a_warning(release, base, podman, tmp_path):
    vendor = compile_c(tmp_path / "libcublas.so.12", "int cublas;", "-shared", "-Wl,-soname,libcublas.so.12")
    code = releases.embedding(".nv_fatbin", releases.cuda_fatbin(tmp_path, "sm_75"))
    module = releases.device_module(tmp_path / "libggml-cuda.so", "CUDA", code, "-Wl,--no-as-needed", vendor)
    runtime = release.put("cuda12-runtime", "runtime", {"lib/libcublas.so.12": vendor})
    files = {"lib/libggml-cuda.so": module}
    release.put("cuda12-sm75", "gpu", files, runtime="cuda", generation=12, uses=(runtime.key,))
    other = Release.assemble(release.engine.model_copy(update={"name": "llama"}), release.artifacts.values())
    release.layout.write_manifest(other.content, INDEX, "llama")
    shader = r"const unsigned shader[] = {0x07230203, 0x00010500, 0, 8, 0, 0x00020011, 1};"
    module = releases.device_module(tmp_path / "libggml-vulkan.so", "Vulkan", shader)
    release.put("vulkan", "gpu", {"lib/libggml-vulkan.so": module}, runtime="vulkan")

    out = Layout(tmp_path / "out")
    warned = vk(*exporting(release.ref, base, out.reference), "--gpu", "cuda,vulkan,none").stderr
    assert "The base lacks libvulkan.so.1" in warned
    assert "lacks" not in vk(*exporting(release.ref, base, out.reference, "llama"), "--gpu", "cuda").stderr
    (whisper, config), (llama, _) = documents(out, "whisper"), documents(out, "llama")
    assert whisper["layers"][:2] == llama["layers"][:2]
    assert whisper["layers"][2:] != llama["layers"][2:]
    shared, own = (members(out, layer) for layer in whisper["layers"][1:])
    assert [name for name in shared if shared[name].isreg()] == ["opt/variantkit/lib/libcublas.so.12"]
    assert "opt/variantkit/lib/libcublas.so.12" not in own
    assert "NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics" in config["config"]["Env"]
    assert not any("VISIBLE_DEVICES" in variable for variable in config["config"]["Env"])

    image = podman.load(out.root, "whisper")
    assert "loaded CUDA backend" not in podman.run(image, "--help").text
    releases.cuda_driver(tmp_path / "driver")
    with_card = "LD_LIBRARY_PATH=/mnt STANDIN_CARDS=75 whisper-cli --help"
    assert (
        "loaded CUDA backend" in podman.run(image, "-c", with_card, entrypoint="sh", mounted=tmp_path / "driver").text
    )


def test_one_export_holds_several_engines(release, base, podman, tmp_path):
    other = Release.assemble(release.engine.model_copy(update={"name": "llama"}), release.artifacts.values())
    release.layout.write_manifest(other.content, INDEX, "llama")

    exported = vk_json(*exporting(release.ref, base, f"oci:{tmp_path}/out"), "llama", "--cpu", "x64")
    vk("export", "whisper", "llama", "--format", "dir", "--from", release.ref, "--out", tmp_path / "both")

    assert (exported["out"], exported["others"][0]["engine"]) == (f"oci:{tmp_path}/out:whisper-llama", "llama")
    image = podman.load(tmp_path / "out", "whisper-llama")
    assert "/opt/variantkit/whisper/" in podman.run(image, "--help").text
    assert "/opt/variantkit/llama/" in podman.run(image, "--help", entrypoint="/opt/variantkit/llama/run.sh").text
    assert "usage" in run(tmp_path / "both/llama/run.sh", "--help").text


@pytest.mark.builds
def test_one_tag_serves_amd64_and_arm64(standin, base_files, podman, tmp_path):
    need("aarch64-linux-gnu-g++")
    for platform, level in (("linux/amd64", "x64"), ("linux/arm64", "armv8.0_1")):
        built = ("--platform", platform, "--cpu", level, "--quick", "--out", tmp_path / "parts")
        vk("build", "qwentts", *standin[0], *built, env=standin[1])
    libraries = Path("/usr/aarch64-linux-gnu/lib")
    for_arm = {f"lib/{file.name}": file.read_bytes() for file in libraries.glob("*.so.?")} | {"bin/sh": b""}
    bases = Layout(tmp_path / "bases")
    by_platform = {
        "linux/amd64": put_image(bases, "x86", base_files),
        "linux/arm64": put_image(bases, "arm", for_arm, architecture="arm64"),
    }
    put_index(bases, "both", by_platform)
    command = exporting(f"oci:{tmp_path}/parts", f"{bases.reference}:both", f"oci:{tmp_path}/out", "qwentts")

    together = vk_json(*command, "--platform", "linux/amd64,linux/arm64")["digest"]

    assert (
        "sum 65"
        in podman.run(podman.load(tmp_path / "out", "qwentts"), "-c", "printf A | qwen-tts", entrypoint="sh").stdout
    )
    on_arm = podman.load(tmp_path / "out", "qwentts", "--platform", "linux/arm64")
    assert (
        "armv8.0_1"
        in podman("inspect", "--format", "{{.Architecture}} {{.Labels}}", on_arm).stdout.partition("arm64")[2]
    )
    assert vk_json(*command, "--platform", "linux/arm64")["digest"] == together


def test_a_registry_serves_the_base_and_gets_each_blob_once(
    whisper_parts, base_files, registry, repository, quay, podman, tmp_path
):
    need("skopeo")
    bases = open_destination(f"{repository}-base", load_settings())
    by_platform = {
        "linux/arm64": put_image(bases, "arm", {"a": b""}, types=DOCKER, architecture="arm64"),
        "linux/amd64": put_image(bases, "x86", base_files, types=DOCKER),
    }
    index = put_index(bases, "24.04", by_platform, DOCKER)
    quay.faults = [
        Fault("PUT .*/blobs/uploads/", "cut"),
        Fault("GET /storage/", "cut"),
        Fault("PUT .*/manifests/", 503),
    ]
    first = vk_json(*exporting(f"oci:{whisper_parts}", f"{quay.ref}-base:24.04", quay.ref))
    assert not any(fault.times for fault in quay.faults)

    quay.requests.clear()
    second = vk_json(*exporting(f"oci:{whisper_parts}", f"{quay.ref}-base@{index.digest}", f"{quay.ref}:again"))
    assert second["digest"] == first["digest"]
    assert not [request for request in quay.requests if "/uploads/" in request]

    (tmp_path / "certificates").mkdir()
    shutil.copy(registry.certificate, tmp_path / "certificates/ca.crt")
    access = ["--src-creds", f"{USER}:{PASSWORD}", "--src-cert-dir", tmp_path / "certificates"]
    run("skopeo", "--insecure-policy", "copy", *access, f"docker://{repository}:whisper", f"oci:{tmp_path}/pulled:a")
    inspected = json.loads(run("skopeo", "inspect", f"oci:{tmp_path}/pulled:a").stdout)
    assert (inspected["Digest"], inspected["Architecture"]) == (first["digest"], "amd64")
    assert "usage" in podman.run(podman.load(tmp_path / "pulled", "a"), "--help").text


def test_the_password_for_the_destination_goes_to_no_other_registry(whisper_parts, base, repository, quay):
    vk("mirror", f"oci:{whisper_parts}", quay.ref)
    quay.tokens.clear()
    quay.logins = 0
    vk(*exporting(quay.ref, base, f"{repository}-images"), "--cpu", "x64")
    assert quay.tokens
    assert not quay.logins


def test_an_image_beside_releases_troubles_no_command(release, base, podman, tmp_path):
    before = snapshot(release.layout.root)
    assert "kept for them" in vk(*exporting(release.ref, base, release.ref), "--force", status=2).stderr
    assert snapshot(release.layout.root) == before

    vk(*exporting(release.ref, base, f"{release.ref}:whisper-image"))
    vk("prune", release.ref, "--keep", "1")
    vk("mirror", release.ref, f"oci:{tmp_path}/mirror")
    vk("install", "whisper", "--from", release.ref)
    vk("gc", "--cache")
    assert "image" not in vk("list", "--from", release.ref).stdout.replace(str(tmp_path), "")
    assert "usage" in podman.run(podman.load(release.layout.root, "whisper-image"), "--help").text

    vk(*exporting(release.ref, base, f"oci:{tmp_path}/images"))
    assert "holds an image" in vk("install", "whisper", "--from", f"oci:{tmp_path}/images", status=2).stderr


def test_this_machines_own_loader_cache_is_read_as_ldconfig_reads_it():
    need("/sbin/ldconfig")
    listed = (line.split() for line in run("/sbin/ldconfig", "-p").stdout.splitlines() if "x86-64" in line)
    expected = {words[0]: words[-1] for words in reversed(list(listed))}
    assert cached_libraries(Path("/etc/ld.so.cache").read_bytes(), 0x0303) == expected
    assert LOADER in expected
