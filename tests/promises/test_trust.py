"""What a released commit signed, pinned or remembered still protects its users."""

from promises.homes import launch
from support.registry import docker_registry


def test_a_key_given_at_install_guards_upgrades(old, new, stored, repository):
    old("install", "qwentts", "--from", stored.put("signed-1", repository), *stored.trusting)

    for untrusted in ("unsigned-2", "forged-2"):
        stored.put(untrusted, repository)
        new("upgrade", status=4)

    stored.put("signed-2", repository)
    assert new.json("upgrade")[0]["revision"] == 2
    stored.put("forged-2", repository)
    new("upgrade", status=4)


def test_a_home_remembers_the_newest_release_that_it_saw(old, new, stored, repository, tmp_path):
    install = ["install", "qwentts", "--from", stored.put("signed-2", repository), *stored.trusting]
    old(*install)
    stored.put("signed-1", repository)

    new("upgrade", status=4)
    new(*install, status=4)
    assert new.json(*install, env={"VARIANTKIT_HOME": tmp_path / "new-home"})["revision"] == 1


def test_a_lock_file_pins_the_same_bytes_and_can_be_added_to(old, new, stored, repository, tmp_path):
    lock, old = tmp_path / "engines.lock", old.using(VARIANTKIT_HOME=tmp_path / "old-home")
    pinned = old.json("install", "qwentts", "--from", stored.put("signed-1", repository), "--write-lock", lock)
    stored.put("signed-2", repository)

    assert new.json("install", "qwentts", "--locked", lock)["digest"] == pinned["digest"]

    new("install", "other", "--from", stored.ref("packed"), "--write-lock", lock)
    assert new.json("install", "qwentts", "--locked", lock)["digest"] == pinned["digest"]
    stored.put("built", repository)  # other parts, under the pinned version
    new("install", "qwentts", "--locked", lock, status=4)


def test_a_config_names_the_registry_its_authority_its_key_and_the_gpu(old, new, stored, home, tmp_path):
    with docker_registry(tmp_path) as registry:
        repository = f"{registry.host}/org/engines"
        (tmp_path / "cosign.pub").write_bytes((stored / "right.pub").read_bytes())
        (tmp_path / "config.toml").write_text(
            f'format = 1\nregistry = "{repository}"\ngpu = "none"\n'
            f'[registries."{registry.host}/org"]\npublic_key = "cosign.pub"\nca_file = "{registry.certificate.name}"\n'
        )
        env = registry.env | {"SSL_CERT_FILE": None, "VARIANTKIT_CONFIG": tmp_path / "config.toml"}
        old, new = old.using(**env, **stored.cards()), new.using(**env, **stored.cards())
        stored.publish(old, 1, repository, *stored.signing)
        old("install", "qwentts")

        stored.publish(old, 2, repository)
        new("upgrade", status=4)
        stored.publish(old, 2, repository, *stored.signing)
        assert new.json("upgrade")[0]["revision"] == 2

        fresh = new.json("install", "qwentts", env={"VARIANTKIT_HOME": tmp_path / "new-home"})
    assert (fresh["from"], fresh["revision"], fresh["gpu"]) == (repository, 2, "none")
    assert launch(home) == "CPU"


def test_a_forks_variants_name_its_registry_and_key(old, new, stored, repository, tmp_path):
    (tmp_path / "cosign.pub").write_bytes((stored / "right.pub").read_bytes())
    reference = stored.put("signed-1", repository)
    (tmp_path / "variants.toml").write_text(f'format = 1\nregistry = "{reference}"\npublic_key = "cosign.pub"\n')
    old("install", "qwentts", "--project", tmp_path)

    stored.put("forged-2", repository)
    new("upgrade", status=4)
    stored.put("signed-2", repository)
    assert new.json("install", "qwentts", "--project", tmp_path)["revision"] == 2
