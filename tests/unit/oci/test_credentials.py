"""Which of Docker's and Podman's stored logins a repository gets."""

import base64
import json

from variantkit.oci import credentials


def test_the_longest_matching_credential_wins(tmp_path, monkeypatch):
    entries = {"quay.io": "a:1", "quay.io/org": "b:2:2", "https://index.docker.io/v1/": "c:3"}
    auths = {key: {"auth": base64.b64encode(value.encode()).decode()} for key, value in entries.items()}
    (tmp_path / "auth.json").write_text(json.dumps({"auths": auths | {"quay.io/org/empty": {}}}))
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))

    found = [
        credentials.from_files(name)[0]
        for name in ("quay.io/org/empty", "quay.io/organ/x", "registry-1.docker.io/x/y", "ghcr.io/x")
    ]

    assert [each and f"{each.username}:{each.secret}" for each in found] == ["b:2:2", "a:1", "c:3", None]
    assert "2:2" not in repr(found)
