"""A key that is set for a repository holds under every spelling, or the file is refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import InputError
from variantkit.install.options import given_trust
from variantkit.model.install.settings import covers, registry_pattern
from variantkit.repo.access import canonical_origin, trust_for

KEY = "-----BEGIN PUBLIC KEY-----"
ME = 'identity = "me"\nissuer = "it"'


@pytest.fixture
def trust(tmp_path, monkeypatch, variants):
    def under(config, reference="quay.io/org/engines"):
        (tmp_path / "config.toml").write_text(config)
        monkeypatch.setenv("VARIANTKIT_CONFIG", str(tmp_path / "config.toml"))
        return trust_for(canonical_origin(reference), load_settings(), variants)

    return under


@pytest.mark.parametrize("reference", ["quay.io/org/engines", "http://Quay.io/org/engines", "quay.io:443/org/engines/"])
@pytest.mark.parametrize(
    "name",
    [
        *("quay.io", "quay.io/", "quay.io/org", "quay.io/org/", "quay.io/org/engines", " quay.io/org "),
        *("quay.io/org/*", "quay.io/org/**", "quay.io/*/engines", "quay.io/org/eng*", "*.io", "*"),
        *(
            "docker://quay.io/org",
            "oci://quay.io/org",
            "HTTPS://quay.io/v2/",
            "quay.io.:443/org",
            "Quay.IO/Org/Engines",
        ),
        *("quay.io/org/engines:whisper", "quay.io/org/engines:*", f"quay.io/org/engines@sha256:{'a' * 64}"),
    ],
)
def test_every_spelling_of_a_repository_has_its_key(trust, name, reference):
    assert trust(f'[registries."{name}"]\n{ME}', reference).identity == "me"


@pytest.mark.parametrize("name", ["quay.io/or", "quay.io/org/engines/old", "quay.io:5000", "uay.io", "*.quay.io"])
def test_a_key_is_not_for_a_neighbour(trust, name):
    assert not trust(f'[registries."{name}"]\n{ME}').is_set


def test_docker_hub_has_one_name(trust):
    assert trust(f'[registries."index.docker.io/org"]\n{ME}', "docker.io/org/engines").is_set


def test_the_closest_entry_with_a_key_wins(trust):
    config = f'[registries."quay.io/*"]\npublic_key = "{KEY}"\n[registries."quay.io/org"]\n{ME}\n'
    assert trust(f'{config}[registries."quay.io/org/engines"]\nca_file = "x"').identity == "me"


@pytest.mark.parametrize("name", ["parts", "parts/", "parts:whisper", "parts/*", "."])
def test_a_directory_is_found_beside_the_config(trust, tmp_path, name):
    assert trust(f'[registries."oci:{name}"]\n{ME}', f"oci:{tmp_path / 'parts'}").is_set


@pytest.mark.parametrize("name", ["", "org/engines", "/srv/parts", "oci:", "quay.io/org engines", "ftp://quay.io"])
def test_a_name_that_could_match_nothing_is_refused(trust, name):
    with pytest.raises(InputError, match="is not a REF"):
        trust(f'[registries."{name}"]\n{ME}')


@pytest.mark.parametrize(
    "fields", ['public_key = ""', 'public_key = " "', 'identity = ""\nissuer = "it"', 'identity = "me"\nissuer = ""']
)
def test_an_empty_setting_is_refused(trust, fields):
    with pytest.raises(InputError, match=r"line [23]: .* is empty"):
        trust(f'[registries."quay.io"]\n{fields}')


def test_two_keys_for_one_repository_are_refused(trust):
    with pytest.raises(InputError, match="with different keys"):
        trust(f'[registries."quay.io/org/a:x"]\n{ME}\n[registries."quay.io/org/a:y"]\npublic_key = "{KEY}"')


@pytest.mark.parametrize(("text", "fault"), [("", "is empty"), ("\n", "is empty"), ("404", "holds no public key")])
def test_a_file_with_no_key_is_refused_wherever_it_is_named(trust, tmp_path, text, fault):
    (tmp_path / "key.pub").write_text(text)
    (tmp_path / "variants.toml").write_text('format = 1\nregistry = "quay.io/org/engines"\npublic_key = "key.pub"')
    with pytest.raises(InputError, match=fault):
        trust('[registries."quay.io"]\npublic_key = "key.pub"')
    with pytest.raises(InputError, match=fault):
        given_trust(tmp_path / "key.pub", None, None)
    with pytest.raises(InputError, match=fault):
        Project.load(tmp_path)


@pytest.mark.parametrize(("identity", "issuer"), [("", ""), ("", "it"), ("me", " ")])
def test_an_empty_identity_is_refused(identity, issuer):
    with pytest.raises(InputError, match="cannot be empty"):
        given_trust(None, identity, issuer)


@pytest.mark.parametrize("registry", ["", 'registry = "docker://Quay.io/org/engines:latest"'])
def test_a_forks_key_holds_however_its_registry_is_given(tmp_path, registry):
    (tmp_path / "variants.toml").write_text(f'format = 1\npublic_key = "{KEY}"\n{registry}')
    assert trust_for("quay.io/org/engines", load_settings(), Project.load(tmp_path).variants).public_key == KEY


NAMES = st.from_regex(r"[a-z]{1,4}\.[a-z]{2}(:50[0-9]{2})?(/[a-u]{1,3}){1,3}", fullmatch=True)


@given(NAMES, st.sampled_from(["", "docker://", "https://"]), st.sampled_from(["", "/", "/*", ":v1"]), st.data())
def test_a_decorated_name_covers_itself_and_what_is_below_it(name, scheme, ending, data):
    written = "".join(data.draw(st.sampled_from([letter, letter.upper()])) for letter in scheme + name + ending)
    pattern = registry_pattern(written)
    assert [covers(pattern, each) for each in (name, f"{name}/x", f"{name}x")] == [True, True, False]


@given(st.text())
def test_any_text_is_a_settled_pattern_or_is_refused(text):
    try:
        pattern = registry_pattern(text)
    except ValueError:
        return
    assert covers(pattern, pattern)
