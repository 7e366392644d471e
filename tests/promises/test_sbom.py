"""The first release's artifacts can be shown, and it can install a release that carries an SBOM."""

import json

from promises.artifacts import NO_PASSWORD
from promises.homes import launch
from support.registry import docker_registry

from variantkit.model.install.settings import Settings
from variantkit.oci.connect import open_repository
from variantkit.oci.cosign import Signer
from variantkit.release.sbom.storage import attach_sbom
from variantkit.repo.index import find_release


def test_what_it_published_and_packed_is_shown(new, stored):
    show = ["show", "qwentts", "--from", stored.ref("signed-2"), "--key", stored / "right.pub"]
    report = new.json(*show, "--against", "2026.8-1")
    assert (report["signature"], report["sbom"], report["changes"]["parts"]) == ("verified", None, [])
    assert len(report["source"]["pin"]["commit"]) == 40
    served = {row["device"]: row["part"] for row in report["support"]}
    assert (served["sm75"], served["sm61"], served["gfx1032"]) == ("cuda12-sm75", None, "rocm-gfx1030")
    listed = json.loads(new(*show, "--sbom").stdout)["components"]
    assert {each["name"] for each in listed} == {part["name"] for part in report["parts"]}

    assert "packed from binaries built elsewhere" in new("show", "other", "--from", stored.ref("packed")).stdout


def test_it_installs_a_signed_release_that_carries_an_sbom(old, new, stored, home, tmp_path, monkeypatch):
    with docker_registry(tmp_path) as registry:
        for name, value in (registry.env | NO_PASSWORD).items():
            monkeypatch.setenv(name, value)
        reference, key = f"{registry.host}/org/engines", stored / "right.key"
        new("mirror", stored.ref("signed-1"), reference)
        repository = open_repository(reference, Settings())
        # Unsigned first, so that the signed one replaces it.
        for signer in (None, Signer(str(key))):
            attach_sbom(repository, repository, find_release(repository, "qwentts"), signer)
        assert new.json("show", "qwentts", "--from", reference, "--key", stored / "right.pub")["sbom"] == "verified"

        old("install", "qwentts", "--from", reference, "--key", stored / "right.pub", "--gpu", "none")
    assert launch(home) == "CPU"
