"""Publishing to and installing from docker-registry, with TLS and a password."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import engines, releases, small_releases
from support.engines import VERSION
from support.hosts import SSE42, host_file
from support.registry import PASSWORD, USER, Fault
from support.small_releases import releases_in
from support.tools import compile_c, need, nightly, run, vk, vk_json

from variantkit.config.project import Project
from variantkit.model.install.settings import Settings, Trust
from variantkit.oci.connect import open_repository
from variantkit.oci.layout import Layout
from variantkit.oci.spec import INDEX
from variantkit.repo.artifacts import read_part
from variantkit.repo.index import find_release
from variantkit.repo.lookup import resolve

pytestmark = pytest.mark.long

LAYER_GET = "GET /storage/.*{}"


def publish(release, destination, *extra, engine="whisper", **options):
    return vk("publish", engine, destination, "--from", release.ref, "--allow-partial", *extra, **options)


def install(reference, *extra, **options):
    return vk("install", "whisper", "--from", reference, *extra, **options)


def opened(reference):
    return open_repository(reference, Settings())


def test_build_publish_install_transcribe(release, repository, launcher):
    assert "was not built with a portable toolchain; hosts need glibc" in publish(release, repository).stderr
    install(repository)
    assert engines.JFK in engines.transcribe(launcher).stdout
    _, config = read_part(opened(repository), release.artifacts["core"])
    assert config.provenance["recipe"]["source"]["sha256"] == Project.load().recipe("whisper").source.sha256
    assert config.provenance["toolchain"]


@pytest.mark.parametrize("tool", ["skopeo", "oras"])
def test_other_tools_copy_a_release_that_still_installs(release, repository, registry, tmp_path, tool):
    need(tool)
    env = registry.docker_config(tmp_path / "docker") | {"REGISTRY_AUTH_FILE": tmp_path / "docker/config.json"}
    layout, copy = f"{release.layout.root}:whisper", f"{tmp_path / 'copy'}:whisper"
    publish(release, repository)
    if tool == "skopeo":
        run("skopeo", "copy", "--all", "--preserve-digests", f"docker://{repository}:whisper", f"oci:{copy}", env=env)
        run(
            "skopeo",
            "copy",
            "--all",
            "--preserve-digests",
            f"oci:{layout}",
            f"docker://{repository}-2:whisper",
            env=env,
        )
    else:
        run("oras", "cp", f"{repository}:whisper", "--to-oci-layout", copy, env=env)
        run("oras", "cp", "--from-oci-layout", layout, f"{repository}-2:whisper", env=env)
    for reference in (f"oci:{tmp_path / 'copy'}", f"{repository}-2"):
        assert vk_json("install", "whisper", "--from", reference)["digest"] == release.publish().release.digest


def test_publishing_rules(release, repository, tmp_path):
    assert "cuda12-sm61 (linux/x86_64)" in vk("publish", "whisper", repository, "--from", release.ref, status=2).stderr
    assert "Would publish" in publish(release, repository, "--dry-run").stdout
    assert opened(repository).tags() == []
    assert "Absent from this release: " in publish(release, repository).stderr
    assert "nothing to do" in publish(release, repository).stdout

    assert "never moves" in publish(release.keep("core", "x64"), repository, status=2).stderr
    publish(release.publish(version="1.0"), repository)
    assert find_release(opened(repository), "whisper").engine.version == VERSION

    (tmp_path / "module").touch()
    release.put("sse42", "cpu", {"lib/module": tmp_path / "module"}, family="0" * 32)
    assert "does not belong to a core" in publish(release.publish(version="2"), repository, status=2).stderr


def test_two_publishers_at_once_lose_nothing(whisper_parts, repository, tmp_path):
    variations = [releases.Variation(whisper_parts, tmp_path / version).publish(version=version) for version in "32"]
    command = [sys.executable, "-m", "variantkit", "publish", "whisper", repository, "--allow-partial", "--from"]
    both = [subprocess.Popen([*command, each.ref], stderr=subprocess.DEVNULL) for each in variations]
    assert [each.wait() for each in both] == [0, 0]
    assert releases_in(opened(repository)) == ["2-1", "3-1"]
    assert vk_json("install", "whisper", "--from", repository)["version"] == "3"


def test_each_way_to_log_in(release, repository, registry, tmp_path):
    publish(release, repository)
    select = ["select", "whisper", "--from", repository]
    nobody = {"VARIANTKIT_USERNAME": None, "VARIANTKIT_PASSWORD": None}
    assert "log in" in vk(*select, env=nobody, status=1).stderr
    assert "hunter2" not in vk(*select, env={"VARIANTKIT_PASSWORD": "hunter2"}, status=1).text
    assert "could not be trusted" in vk(*select, env={"SSL_CERT_FILE": None}, status=1).stderr

    vk(*select, env=nobody | registry.docker_config(tmp_path / "docker"))
    vk(*select, env=nobody | {"REGISTRY_AUTH_FILE": tmp_path / "docker/config.json"})
    install(repository, "--username", USER, "--password-stdin", env=nobody, input=f"{PASSWORD}\n")

    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    helper = tmp_path / "docker/docker-credential-test"
    helper.write_text(f"#!/bin/sh\n[ \"$(cat)\" = {registry.host} ] && echo '{answer}'\n")
    helper.chmod(0o755)
    (tmp_path / "docker/config.json").write_text(json.dumps({"credHelpers": {registry.host: "test"}}))
    vk(*select, env=nobody | {"DOCKER_CONFIG": helper.parent, "PATH": f"{helper.parent}:{os.environ['PATH']}"})

    (tmp_path / "config.toml").write_text(f'[registries."{registry.host}"]\nca_file = "{registry.certificate}"\n')
    vk(*select, env={"SSL_CERT_FILE": None, "VARIANTKIT_CONFIG": tmp_path / "config.toml"})


def test_a_lock_file_reproduces_the_digests(release, repository, tmp_path):
    lock, other = tmp_path / "engines.lock", {"VARIANTKIT_HOME": tmp_path / "other"}
    publish(release, repository)
    first = vk_json("install", "whisper", "--from", repository, "--write-lock", lock)
    publish(release.publish(revision=2), repository)

    assert vk_json("install", "whisper", "--locked", lock, env=other)["digest"] == first["digest"]
    release.publish(revision=1).keep("core", "x64")
    assert "the lock says" in install(release.ref, "--locked", lock, env=other, status=4).stderr


def core_layer(release):
    return read_part(release.layout, release.artifacts["core"])[0].layers[0].digest


def test_publishing_survives_a_bad_day(release, quay):
    quay.faults = [
        Fault("PUT .*/blobs/", "cut", 2),
        Fault("PUT .*/blobs/", "expire"),
        Fault("POST", 429),
        Fault("PUT .*/manifests/", 503, 2),
        Fault("PUT .*/manifests/release-", "DIGEST_INVALID"),
        Fault("PUT .*/manifests/whisper-", "MANIFEST_BLOB_UNKNOWN"),
        Fault("GET .*/tags/", 429, retry_after="1"),
    ]
    publish(release, quay.ref)
    assert not any(fault.times for fault in quay.faults)
    assert vk_json("install", f"whisper@{VERSION}", "--from", quay.ref, env={"VARIANTKIT_PASSWORD": None})["proven"]
    assert set(quay.storage_authorizations) == {None}

    quay.requests.clear()
    publish(release, quay.ref)
    assert {request.split()[0] for request in quay.requests} <= {"GET", "HEAD"}


@pytest.mark.parametrize(
    "stop", [*nightly("blobs/", "manifests/part-", "manifests/release-", "manifests/whisper-"), "manifests/whisper$"]
)
def test_a_publish_that_stops_leaves_users_on_the_previous_release(release, quay, tmp_path, stop):
    publish(release, quay.ref)
    release.publish(revision=2).put(
        "extra-runtime", "runtime", {"lib/extra": compile_c(tmp_path / "extra", "int main(){}")}
    )
    quay.faults = [Fault(f"PUT .*/{stop}", 400)]

    publish(release, quay.ref, status=1)
    assert find_release(opened(quay.ref), "whisper").engine.revision == 1
    publish(release, quay.ref)
    assert find_release(opened(quay.ref), "whisper").engine.revision == 2


@pytest.mark.parametrize("honours_range", [True, False])
def test_downloads_resume(release, repository, quay, honours_range):
    publish(release, repository)
    layer = LAYER_GET.format(core_layer(release))
    quay.honours_range = honours_range
    quay.faults = [
        Fault(layer, "cut", 2),
        Fault(layer, 403),
        Fault("GET /v2/.*/blobs/", "expire"),
        Fault("manifests/sha", 503),
    ]

    install(quay.ref)

    assert not any(fault.times for fault in quay.faults)
    assert quay.ranges
    vk("verify", "whisper")


def test_a_download_resumes_in_the_next_command_and_is_never_repeated(release, repository, quay, launcher, home):
    publish(release, repository)
    layer = LAYER_GET.format(core_layer(release))
    quay.faults = [Fault(layer, "cut"), Fault(layer, 429, retry_after="3600")]
    assert "429" in install(quay.ref, status=1).stderr
    assert not launcher.exists()

    quay.ranges.clear()
    install(quay.ref)
    assert quay.ranges

    vk("gc")
    assert not list((home.parent / "cache/blobs").glob("?" * 64))
    publish(release.publish(revision=2), repository)
    quay.faults = [Fault(layer, 400)]
    vk("upgrade")
    assert quay.faults[0].times == 1


@pytest.mark.parametrize(
    "target", ["layer", "GET /v2/.*/manifests/whisper", "GET /v2/.*/manifests/sha256", "GET /storage/"]
)
def test_a_flipped_byte_is_never_installed(release, repository, quay, launcher, target):
    publish(release, repository)
    pattern = LAYER_GET.format(core_layer(release)) if target == "layer" else target
    quay.faults = [Fault(pattern, "flip", 100)]
    install(quay.ref, status=4)
    assert not launcher.exists()

    quay.faults = [Fault(pattern, "flip")] if target == "layer" else []
    install(quay.ref)
    vk("verify", "whisper")


def test_a_registry_that_stays_down_gets_a_bounded_number_of_tries(quay):
    quay.faults = [Fault("", 503, 100, retry_after="0")]
    assert "503" in install(quay.ref, status=1).stderr
    assert len(quay.requests) == 6


def test_requests_go_through_the_users_proxy(release, repository, quay):
    publish(release, repository)
    quay.faults = [Fault("", 400)]
    vk(
        "select",
        "whisper",
        "--from",
        "http://127.0.0.1:9/org/x",
        env={"http_proxy": f"http://{quay.host}", "no_proxy": ""},
        status=1,
    )
    assert quay.requests == ["GET /v2/org/x/manifests/whisper"]


def test_only_a_release_signed_by_the_key_is_unpacked(release, repository, keys, home, tmp_path):
    (tmp_path / "config.toml").write_text(f'[registries."{repository}"]\npublic_key = "{keys}/right.pub"\n')
    env = {"VARIANTKIT_CONFIG": tmp_path / "config.toml"}
    publish(release, repository)
    assert "is not signed" in install(repository, env=env, status=4).stderr
    publish(release, repository, "--sign-key", keys / "wrong.key")
    assert "not signed by the trusted key" in install(repository, env=env, status=4).stderr
    publish(release, repository, "--sign-key", keys / "right.key")
    assert "nothing to do" in publish(release, repository, "--sign-key", keys / "right.key").stdout
    assert "without cosign" in install(repository, env=env | {"PATH": "/nowhere"}, status=4).stderr
    assert not home.exists()

    install(repository, env=env)


def test_a_signed_index_under_the_wrong_tag_is_refused(release, repository, keys, tmp_path):
    sign, key = ["--sign-key", keys / "right.key"], ["--key", keys / "right.pub"]
    old = release.publish().release
    publish(release, repository, *sign)
    publish(release.publish(revision=2), repository, *sign)
    install(repository, *key)

    opened(repository).write_manifest(old.content, INDEX, "llama")
    assert f"holds whisper-{VERSION}-1" in vk("install", "llama", "--from", repository, *key, status=4).stderr
    opened(repository).write_manifest(old.content, INDEX, "whisper")
    assert (
        f"offered {VERSION}-2 before"
        in install(repository, *key, env={"VARIANTKIT_HOME": tmp_path / "new"}, status=4).stderr
    )
    opened(repository).write_manifest(old.content, INDEX, "whisper.newest")
    assert f"offered {VERSION}-2 before" in vk("upgrade", status=4).stderr
    vk("install", f"whisper@{VERSION}-1", "--from", repository, *key)


def test_signatures_are_cosigns_own(release, repository, registry, keys, tmp_path):
    env = registry.docker_config(tmp_path / "docker")
    image = f"{repository}@{release.publish().release.digest}"
    publish(release, repository, "--sign-key", keys / "right.key")
    run("cosign", "verify", "--key", keys / "right.pub", "--insecure-ignore-tlog", image, env=env)

    offline = ["--use-signing-config=false", "--tlog-upload=false", "--yes"]
    run("cosign", "sign", "--key", keys / "wrong.key", *offline, image, env=env)
    install(repository, "--key", keys / "wrong.pub")


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("kind", [*nightly("directory"), "registry"])
def test_a_mirror_keeps_the_signature(release, repository, keys, tmp_path, kind, partial):
    publish(release, repository, "--sign-key", keys / "right.key")
    copy = f"oci:{tmp_path / 'mirror'}" if kind == "directory" else f"{repository}-mirror"
    hosts = ["--host", host_file(tmp_path / "atom.json", SSE42)] * partial

    (mirrored,) = vk_json("mirror", repository, copy, *hosts)

    assert sorted(mirrored["parts"]) == (["core", "sse42", "x64"] if partial else sorted(release.artifacts))
    shutil.rmtree(tmp_path / "cache")
    install(copy, "--key", keys / "wrong.pub", status=4)
    assert vk_json("install", "whisper", "--from", copy, "--key", keys / "right.pub")["digest"] == mirrored["digest"]


@pytest.mark.parametrize("with_whole", [False, True])
@pytest.mark.parametrize("kind", ["directory", "registry"])
def test_mirrors_at_once_lose_nothing(repository, tmp_path, kind, with_whole):
    source, levels = Layout(tmp_path / "source"), small_releases.LEVELS
    small_releases.put_release(source, levels=levels)
    copy = f"oci:{tmp_path / 'mirror'}" if kind == "directory" else repository
    flags = {level: small_releases.part_named(level).requires.cpu_flags for level in levels[1:5]}
    choices = [["--host", host_file(tmp_path / f"{level}.json", list(flags[level]))] for level in flags]
    command = [sys.executable, "-m", "variantkit", "mirror", source.reference, copy]

    mirrors = [subprocess.Popen([*command, *choice]) for choice in choices + [[]] * with_whole]

    assert {each.wait() for each in mirrors} == {0}
    expected = {"core", *(levels if with_whole else levels[:5])}
    assert small_releases.names_in(small_releases.default_release(opened(copy))) == expected
    assert opened(copy).manifest("whisper") == opened(copy).manifest("whisper-1.0-1")


@pytest.mark.parametrize("command", ["publish", "mirror"])
@pytest.mark.builds
def test_a_repeat_restores_what_a_registry_lost(repository, registry, keys, tmp_path, command):
    source, sign = Layout(tmp_path / "source"), ["--allow-partial", "--sign-key", keys / "right.key"]
    small_releases.put_release(source)
    vk("publish", "whisper", f"oci:{tmp_path / 'signed'}", "--from", source.reference, *sign)
    repeat = {
        "publish": ["publish", "whisper", repository, "--from", source.reference, *sign],
        "mirror": ["mirror", f"oci:{tmp_path / 'signed'}", repository],
    }[command]
    vk(*repeat)
    stored = registry.certificate.parent / "storage/docker/registry/v2/repositories" / repository.partition("/")[2]
    for folder in ("_layers", "_manifests/revisions"):
        shutil.rmtree(stored / folder)
        vk(*repeat)
        copy = tmp_path / folder
        vk("mirror", repository, f"oci:{copy}", env={"VARIANTKIT_CACHE": copy.with_suffix(".cache")})
        found = resolve(Layout(copy), "whisper", None, Trust(public_key=(keys / "right.pub").read_text()))
        assert small_releases.names_in(found.available) == {"core", "x64", "sse42"}


def test_a_registry_takes_the_entries_that_are_only_carried(repository, tmp_path):
    source = Layout(tmp_path / "source")
    entry = small_releases.later_entry(source, "npu", kind="npu")
    content = small_releases.with_entries(source, small_releases.put_release(source), entry)
    vk("publish", "whisper@1.0", repository, "--from", source.reference, "--allow-partial")
    assert "npu" in vk_json("mirror", repository, f"oci:{tmp_path / 'copy'}")[0]["parts"]
    assert Layout(tmp_path / "copy").manifest("whisper") == content
