"""From a first push to a yank and a prune, on docker-registry and behind the proxy that imitates Quay."""

import json
import sys

import pytest
from support import small_releases
from support.engines import VERSION
from support.registry import Fault
from support.small_releases import releases_in
from support.tools import in_mount, vk, vk_json

from variantkit.model.install.settings import Settings
from variantkit.oci.connect import open_repository
from variantkit.oci.spec import INDEX, MANIFEST
from variantkit.repo.index import find_release

pytestmark = pytest.mark.long

NOBODY = {"VARIANTKIT_USERNAME": None, "VARIANTKIT_PASSWORD": None}


def publish(source, destination, *extra, **options):
    return vk("publish", "whisper", destination, "--from", source, "--allow-partial", *extra, **options)


def opened(reference):
    return open_repository(reference, Settings())


@pytest.fixture
def small(tmp_path):
    return lambda version: small_releases.built(version, tmp_path / version).reference


def version_in(installed):
    return installed["version"] if isinstance(installed, dict) else installed[0]["version"]


@pytest.mark.builds
def test_a_signed_release_is_verified_promoted_yanked_and_pruned(release, quay, keys, tmp_path):
    sign, lock = ["--sign-key", keys / "right.key"], tmp_path / "engines.lock"
    source = ["--from", quay.ref, "--key", keys / "right.pub"]
    release.keep("core", "x64")
    for version in ("1.7", "1.8"):
        publish(release.publish(version=version).ref, quay.ref, *sign)
    publish(release.publish(version="1.9").ref, quay.ref, *sign, "--no-promote")
    assert version_in(vk_json("install", "whisper", *source)) == "1.8"
    tester = {"VARIANTKIT_HOME": tmp_path / "tester"}
    vk("install", "whisper@1.9-1", *source, "--write-lock", lock, env=tester)
    assert version_in(vk_json("upgrade", env=tester)) == "1.9"

    assert "must be signed too" in vk("promote", "whisper@1.9", quay.ref, status=2).stderr
    vk("promote", "whisper@1.9", quay.ref, *sign)
    assert version_in(vk_json("upgrade")) == "1.9"

    withdraw = ["yank", "whisper@1.9", quay.ref, "--reason", "it garbles German"]
    assert "not signed by this key" in vk(*withdraw, "--sign-key", keys / "wrong.key", status=2).stderr
    assert "stable now offers 1.8-1" in vk(*withdraw, *sign).stdout
    assert "already yanked" in vk(*withdraw, *sign).stdout
    for command in ("list", "doctor"):
        assert "1.9-1 is yanked: it garbles German" in vk(command).stdout
    upgraded = vk("upgrade")
    assert ("Installed whisper 1.8-1" in upgraded.stdout, "garbles German" in upgraded.stderr) == (True, True)

    assert "garbles German" in vk("rollback", "whisper").stderr

    assert vk_json("prune", quay.ref, "--keep", "1", "--dry-run")["releases"] == ["whisper-1.7-1"]
    assert "Deleted whisper-1.7-1" in vk("prune", quay.ref, "--keep", "1").stdout
    assert releases_in(opened(quay.ref)) == ["1.8-1", "1.9-1"]
    new = {"VARIANTKIT_HOME": tmp_path / "new", "VARIANTKIT_CACHE": tmp_path / "new-cache"}
    locked = vk("install", "whisper", "--locked", lock, "--key", keys / "right.pub", env=new)
    assert ("Installed whisper 1.9-1" in locked.stdout, "garbles German" in locked.stderr) == (True, True)

    # Whoever runs the registry takes the yank away, and offers the release again.
    registry = opened(quay.ref)
    registry.delete_manifests([registry.tagged_digest("whisper.yanked.1.9-1")])
    registry.write_manifest(registry.manifest("whisper-1.9-1"), INDEX, "whisper")
    assert "again, after it was yanked" in vk("upgrade", status=4).stderr


def test_a_channel_is_followed_across_upgrades(release, repository, tmp_path):
    other = {"VARIANTKIT_HOME": tmp_path / "other"}
    publish(release.keep("core", "x64").ref, repository)
    vk("install", "whisper", "--from", repository, env=other)
    for version, command in (("2.0.dev1", ["install", "whisper@nightly", "--from", repository]), ("2.0", ["upgrade"])):
        publish(release.publish(version=version).ref, repository, "--no-promote")
        vk("promote", f"whisper@{version}", repository, "--channel", "nightly")
        assert version_in(vk_json(*command)) == version
    assert vk_json("list")["installed"][0]["channel"] == "nightly"
    assert version_in(vk_json("upgrade", env=other)) == VERSION
    assert "has no channels" in vk("install", "whisper@nightly", "--from", "source", status=2).stderr


def test_a_registry_cannot_promote_or_yank_on_its_own(small, repository, keys):
    sign, registry = ["--sign-key", keys / "right.key"], opened(repository)

    def selected(wanted="whisper", status=4):
        return vk("select", wanted, "--from", repository, env={"VARIANTKIT_CONFIG": config}, status=status).stderr

    def offer(release, *tags):
        for tag in tags:
            registry.write_manifest(registry.manifest(f"whisper-{release}"), INDEX, tag)

    config = keys / "config.toml"
    config.write_text(f'[registries."{repository}"]\npublic_key = "right.pub"\n')
    for version in ("1.7", "1.8", "1.9"):
        publish(small(version), repository, *sign)
    publish(small("2.0"), repository, *sign, "--no-promote")
    offer("2.0-1", "whisper", "whisper.nightly")
    assert "never promoted" in selected()
    assert "never promoted" in selected("whisper@nightly")

    vk("yank", "whisper@1.9", repository, "--reason", "it crashes", *sign)
    offer("1.9-1", "whisper.newest")
    selected(status=0)
    offer("1.7-1", "whisper")
    assert "offered 1.8-1 before" in selected()
    registry.write_manifest(registry.manifest("whisper.yanked.1.9-1"), MANIFEST, "whisper.yanked.1.8-1")
    assert "is really whisper.yanked.1.9-1" in selected()


def test_the_projects_key_is_required_of_each_command(small, keys, tmp_path):
    source, destination = small("1.8"), f"oci:{tmp_path / 'repository'}"
    (tmp_path / "variants.toml").write_text(f'registry = "{destination}"\npublic_key = "{keys}/right.pub"\n')
    wrong = ["--project", tmp_path, "--sign-key", keys / "wrong.key"]
    assert "Installs would refuse" in publish(source, destination, *wrong, status=2).stderr
    publish(source, destination, "--sign-key", keys / "wrong.key", "--no-promote")
    for command in (["promote"], ["yank", "--reason", "it hangs"]):
        assert "Installs would refuse" in vk(*command, "whisper@1.8", destination, *wrong, status=2).stderr
    publish(small("1.9"), destination, "--sign-key", keys / "right.key", "--new-signer")


def test_a_mirror_takes_the_yank_of_the_only_release(small, tmp_path):
    origin, copy = f"oci:{tmp_path / 'origin'}", f"oci:{tmp_path / 'copy'}"
    publish(small("1.8"), origin)
    vk("mirror", origin, copy)
    vk("yank", "whisper@1.8", origin, "--reason", "it crashes")
    assert "1.8-1 is now yanked" in vk("mirror", origin, copy).stderr
    assert "it crashes" in vk("select", "whisper", "--from", copy, status=1).stderr


def test_a_robots_first_push_makes_the_repository(small, quay):
    quay.repositories = set()
    assert "401" in vk("select", "whisper", "--from", quay.ref, status=1).stderr
    publish(small("1.8"), quay.ref)
    vk("select", "whisper", "--from", quay.ref)


@pytest.mark.builds
def test_a_lagging_replica_is_waited_for(small, quay, repository):
    quay.lag = 3
    for version in ("1.8", "1.9"):
        publish(small(version), quay.ref)
        quay.replica.clear()
    vk("yank", "whisper@1.9", quay.ref, "--reason", "it crashes")
    assert find_release(opened(repository), "whisper").engine.version == "1.8"


def test_restoring_a_moving_tag_is_reported(small, repository):
    source = small("1.9")
    for each in (small("1.8"), source):
        publish(each, repository)
    opened(repository).write_manifest(opened(repository).manifest("whisper-1.8-1"), INDEX, "whisper")
    assert "Moved whisper\n" in publish(source, repository).stdout


def test_a_publish_fetches_no_parts_manifest_twice(small, quay):
    source = small("1.8")
    publish(source, quay.ref)
    quay.requests.clear()
    publish(source, quay.ref)
    fetched = [each.rpartition("/")[2] for each in quay.requests if each.startswith("GET") and "/manifests/" in each]
    parts = [name for name in fetched if name.startswith("part-")]
    assert 0 < len(parts) == len(set(parts))


def test_prune_spares_a_matrix_in_flight_and_survives_a_refusal(small, quay, repository):
    source = small("2.0")
    for version in ("1.8", "1.9"):
        publish(small(version), repository)
    vk("publish", "whisper", repository, "--from", source, "--parts-only")
    before, quay.faults = opened(repository).tags(), [Fault("DELETE", 405)]
    assert "storage.delete.enabled" in vk("prune", quay.ref, "--keep", "1", status=1).stderr
    assert opened(repository).tags() == before

    pruned = vk_json("prune", repository, "--keep", "1")

    assert (pruned["releases"], pruned["in_flight"]) == (["whisper-1.8-1"], ["whisper-2.0-1"])
    assert json.loads(publish(source, repository, "--json").stdout)["copied"] == []


BROKEN_STORES = {
    "docker-credential-desktop is not installed": lambda _: json.dumps({"credsStore": "desktop"}),
    "config.json": lambda _: "{",
    "refused the login that is stored": lambda host: json.dumps({"auths": {host: {"auth": "b2xkOm9sZA=="}}}),
}


@pytest.mark.parametrize("cause", BROKEN_STORES)
@pytest.mark.builds
def test_a_broken_login_matters_only_where_one_is_needed(small, quay, tmp_path, cause):
    source = small("1.8")
    publish(source, quay.ref)
    (tmp_path / "config.json").write_text(BROKEN_STORES[cause](quay.host))
    env = NOBODY | {"DOCKER_CONFIG": tmp_path}
    vk("select", "whisper", "--from", quay.ref, env=env)
    refused = publish(source, f"{quay.ref}-2", env=env, status=None)
    assert refused.returncode
    assert cause in refused.stderr


def test_podmans_login_is_found_under_sudo(small, repository, registry, tmp_path):
    publish(small("1.8"), repository)
    registry.docker_config(tmp_path / "saved")
    (tmp_path / "run/containers/0").mkdir(parents=True)
    (tmp_path / "saved/config.json").rename(tmp_path / "run/containers/0/auth.json")
    env = NOBODY | {"XDG_RUNTIME_DIR": None, "REGISTRY_AUTH_FILE": None}
    select = [sys.executable, "-m", "variantkit", "select", "whisper", "--from", repository]
    in_mount(f"mount --bind '{tmp_path}/run' /run", *select, env=env)
