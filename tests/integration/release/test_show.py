"""`show` and the SBOM against docker-registry, with cosign and oras as the judges."""

import json
import sys

import pytest
from support.registry import quay_like
from support.shown import cpus, put
from support.small_releases import run_publish, run_yank
from support.tools import need, run, vk, vk_json

from variantkit.model.install.settings import Settings
from variantkit.model.release.tags import sbom_tag
from variantkit.oci.connect import open_repository
from variantkit.oci.cosign import PREDICATE, Signer
from variantkit.oci.layout import Layout
from variantkit.release.sbom.storage import SBOM, copy_sbom, find_sbom, lacks_sbom
from variantkit.repo.signatures import Attachment, write_attachment
from variantkit.repo.status import StatusRecord, signed_status, write_status

pytestmark = pytest.mark.long

RUN = {"SERVER_URL": "https://ci.example", "REPOSITORY": "o/r", "RUN_ID": "7", "RUN_ATTEMPT": "1", "SHA": "c" * 40}


@pytest.fixture
def signed(repository, keys, tmp_path, monkeypatch):
    """A release with its SBOM in `repository`, both signed with the right key."""
    for name, value in RUN.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    source, signer = Layout(tmp_path / "built"), Signer(str(keys / "right.key"))
    release, destination = put(source, cpus("x64", "sse42")), open_repository(repository, Settings())
    run_publish(source, destination, signer=signer)
    return release


def test_other_tools_find_and_check_the_sbom(signed, repository, registry, keys, tmp_path):
    need("oras")
    env, image = registry.docker_config(tmp_path / "docker"), f"{repository}@{signed.digest}"
    by_key = ["--key", keys / "right.pub", "--insecure-ignore-tlog"]
    run("cosign", "verify", *by_key, image, env=env)

    discovered = run("oras", "discover", "--artifact-type", SBOM, "--format", "json", image, env=env).stdout
    (referrer,) = json.loads(discovered).get("referrers") or json.loads(discovered)["manifests"]  # before oras 1.3
    manifest = json.loads(run("oras", "manifest", "fetch", referrer["reference"], env=env).stdout)
    for layer, name in zip(manifest["layers"], ("sbom.json", "bundle.json"), strict=True):
        run("oras", "blob", "fetch", "--output", tmp_path / name, f"{repository}@{layer['digest']}", env=env)
    check = ["--bundle", tmp_path / "bundle.json", "--type", PREDICATE, tmp_path / "sbom.json"]
    run("cosign", "verify-blob-attestation", *by_key, *check)
    printed = vk("show", "whisper", "--from", repository, "--sbom").stdout
    assert json.loads(printed) == json.loads((tmp_path / "sbom.json").read_bytes())


def test_configured_trust_covers_the_release_and_its_sbom(signed, repository, keys, tmp_path):
    (tmp_path / "config.toml").write_text(f'[registries."{repository}"]\npublic_key = "{keys}/right.pub"\n')
    show, env = ["show", "whisper", "--from", repository], {"VARIANTKIT_CONFIG": tmp_path / "config.toml"}
    assert vk_json(*show)["signature"] == "unchecked"
    report = vk_json(*show, env=env)
    assert (report["signature"], report["sbom"], report["ci_run"]["run_id"]) == ("verified", "verified", "7")
    assert vk(*show, "--key", keys / "wrong.pub", status=4).stdout == ""

    destination = open_repository(repository, Settings())
    true = find_sbom(destination, signed)
    altered = Attachment(SBOM, true.content.replace(b"ci.example", b"ci.invalid"), true.bundles, true.subject)
    write_attachment(destination, altered, sbom_tag(signed.digest))
    assert vk(*show, "--sbom", env=env, status=4).stdout == ""
    doubted = vk(*show, env=env)
    assert "not signed by the trusted key" in doubted.stderr
    assert "ci.invalid" not in doubted.stdout


def test_a_yanks_reason_is_shown_only_if_it_is_signed(signed, repository, keys):
    show = ["show", "whisper@1.0", "--from", repository, "--key", keys / "right.pub"]
    destination = open_repository(repository, Settings())
    forged = StatusRecord.about(signed, kind="yank", reason="get it elsewhere")
    write_status(destination, signed_status(destination, forged, None), forged.tag)
    assert vk_json(*show)["yanked"] == {"reason": None}
    run_yank(destination, "1.0", "it hangs", Signer(str(keys / "right.key")))
    assert vk_json(*show)["yanked"] == {"reason": "it hangs"}


def test_a_registry_like_quay_takes_an_sbom_without_its_subject(signed, repository, registry):
    source = open_repository(repository, Settings())
    with quay_like(registry) as quay:
        copy = open_repository(f"http://{quay.host}/{repository.partition('/')[2]}-copy", Settings())
        copy_sbom(source, copy, signed)
        assert find_sbom(copy, signed) == find_sbom(source, signed)
        assert not lacks_sbom(copy, signed, None)


def test_only_making_an_sbom_imports_its_library():
    workflows = ("show.overview", "publish", "mirror")
    modules = ", ".join(["variantkit.cli.app", *(f"variantkit.release.{name}" for name in workflows)])
    assert "cyclonedx" not in run(sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)").stdout
