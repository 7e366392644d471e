"""What an install was required to be holds for the installs after it, and its password goes nowhere else."""

import os
import shutil

import pytest
from support import engines
from support.engines import VERSION
from support.registry import PASSWORD, USER
from support.small_releases import Recorder, run_publish
from support.tools import vk

from variantkit import api
from variantkit.home.home import Home
from variantkit.model.install.settings import Settings, Trust
from variantkit.oci.connect import open_destination
from variantkit.oci.cosign import Signer
from variantkit.oci.layout import Layout
from variantkit.system.processes import run

pytestmark = pytest.mark.long


@pytest.fixture
def small(release):
    return release.keep("core", "x64")


@pytest.fixture
def signed(small, keys, tmp_path):
    layout = Layout(tmp_path / "signed")
    run_publish(small.layout, layout, signer=Signer(str(keys / "right.key")))
    return layout


def replace_with_unsigned(signed, small):
    shutil.rmtree(signed.root)
    shutil.copytree(small.publish(revision=2).layout.root, signed.root)


def live():
    return api.list_installed()[0]


def test_a_second_install_keeps_the_registry_and_the_key(signed, small, keys, monkeypatch):
    api.install("whisper", source=signed.reference, key=keys / "right.pub")
    monkeypatch.setenv("VARIANTKIT_REGISTRY", small.ref)
    assert not api.install("whisper").changed
    replace_with_unsigned(signed, small)

    for attempt in (api.install, api.select, api.upgrade, lambda name: api.install(name, source=small.ref)):
        with pytest.raises(api.IntegrityError, match="is not signed"):
            attempt("whisper")

    vk("install", "whisper", "--reset")
    assert (live().source, live().release) == (small.ref, f"{VERSION}-2")


def test_a_key_outlives_a_rollback_and_a_damaged_record(signed, small, keys, home):
    api.install("whisper", source=small.ref)
    api.install("whisper", source=signed.reference, key=keys / "right.pub")
    api.rollback("whisper")
    with pytest.raises(api.IntegrityError, match="is not signed"):
        api.upgrade("whisper")

    (home / "engines/whisper/current/install.json").write_text("damaged")
    with pytest.raises(api.IntegrityError, match="is not signed"):
        api.install("whisper", source=small.ref)


def test_a_key_holds_when_the_project_that_set_it_is_not_named(signed, small, keys, tmp_path):
    variants = f'format = 1\nregistry = "{signed.reference}"\npublic_key = "{keys / "right.pub"}"\n'
    (tmp_path / "variants.toml").write_text(variants)
    api.install("whisper", project=tmp_path)
    (tmp_path / "variants.toml").unlink()
    replace_with_unsigned(signed, small)

    with pytest.raises(api.IntegrityError, match="is not signed"):
        api.install("whisper")


def test_an_install_that_was_given_an_empty_key_is_not_upgraded_unchecked(small, home):
    record = api.install("whisper", source=small.ref).record
    Home(home).amend(record, record.origin.model_copy(update={"trust": Trust(public_key="")}))
    with pytest.raises(api.InputError, match="was an empty file"):
        api.upgrade("whisper")


def test_a_default_registry_gives_way_to_a_new_default_but_not_to_source(small, signed, monkeypatch):
    for reference in (small.ref, signed.reference):
        monkeypatch.setenv("VARIANTKIT_REGISTRY", reference)
        assert api.install("whisper").record.origin.reference == reference
    monkeypatch.delenv("VARIANTKIT_REGISTRY")
    assert api.install("whisper").record.origin.reference == signed.reference


def test_upgrade_follows_the_lock_file(small, tmp_path):
    lock, leader = tmp_path / "engines.lock", tmp_path / "leader"
    api.install("whisper", source=small.ref, write_lock=lock, home=leader)
    api.install("whisper", locked=lock)
    small.publish(revision=2)

    assert api.check_upgrade("whisper") is None
    assert not api.upgrade("whisper").changed
    assert not api.install("whisper").changed
    for name, source in ((f"whisper@{VERSION}-2", None), ("whisper@nightly", None), ("whisper", "source")):
        with pytest.raises(api.InputError, match=r"engines\.lock pins"):
            api.install(name, source=source)

    api.install("whisper", write_lock=lock, home=leader)
    small.publish(revision=3)
    assert api.upgrade("whisper").install.release == f"{VERSION}-2"
    lock.unlink()
    assert not api.upgrade("whisper").changed
    assert api.install("whisper", source=small.ref, reset=True).record.engine.revision == 3


def test_upgrade_skips_what_was_rolled_back_until_there_is_more(small):
    api.install("whisper", source=small.ref)
    small.publish(revision=2)
    api.upgrade("whisper")
    api.rollback("whisper")
    vk("gc")

    said = Recorder()
    assert api.check_upgrade("whisper") is None
    assert not api.upgrade("whisper", reporter=said).changed
    assert f"variantkit install whisper@{VERSION}-2" in said.messages[-1]

    small.publish(revision=3)
    assert api.upgrade("whisper").install.release == f"{VERSION}-3"
    api.rollback("whisper")
    assert api.install(f"whisper@{VERSION}-3").changed


def test_another_build_of_the_same_release_is_skipped_too(release):
    api.install("whisper", source=release.ref, cpu="x64")
    release.keep("core", "x64")
    assert api.upgrade("whisper").changed
    api.rollback("whisper")
    assert not api.upgrade("whisper").changed


def ask_the_origin():
    api.list_installed()
    api.check_upgrade("whisper")
    api.upgrade("whisper")
    api.install("whisper")


def test_a_password_does_not_follow_an_install_that_came_without_it(small, quay, monkeypatch):
    run_publish(small.layout, open_destination(quay.ref, Settings()))
    monkeypatch.delenv("VARIANTKIT_PASSWORD")
    api.install("whisper", source=quay.ref)
    monkeypatch.setenv("VARIANTKIT_PASSWORD", PASSWORD)
    quay.logins = 0

    ask_the_origin()
    vk("doctor")
    for other in ("example.invalid/org/engines", quay.ref.removeprefix("http://")):
        monkeypatch.setenv("VARIANTKIT_REGISTRY", other)
        api.check_upgrade("whisper")
    assert quay.logins == 0

    monkeypatch.setenv("VARIANTKIT_REGISTRY", quay.ref)
    api.check_upgrade("whisper")
    assert quay.logins


def test_only_the_login_that_fetched_an_install_goes_back_there(small, quay, home, monkeypatch):
    run_publish(small.layout, open_destination(quay.ref, Settings()))
    api.install("whisper", source=quay.ref)
    quay.logins = 0
    api.check_upgrade("whisper")
    assert quay.logins

    quay.logins = 0
    for username, password in ((USER, "for another registry"), ("another", PASSWORD)):
        monkeypatch.setenv("VARIANTKIT_USERNAME", username)
        monkeypatch.setenv("VARIANTKIT_PASSWORD", password)
        ask_the_origin()
    assert quay.logins == 0
    assert (home / "logins.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("env", [None, {"VARIANTKIT_PASSWORD": "secret", "PATH": os.environ["PATH"]}])
def test_no_program_that_is_started_sees_the_password(monkeypatch, env):
    monkeypatch.setenv("VARIANTKIT_PASSWORD", "secret")
    names = [line.partition("=")[0] for line in run(["env"], env=env).stdout.splitlines()]
    assert ("PATH" in names, "VARIANTKIT_PASSWORD" in names) == (True, False)


@pytest.mark.parametrize("revision", ["main", "0" * 40])
def test_offline_asks_no_git_server(quay, revision):
    with pytest.raises(api.VariantkitError, match="--offline fetches nothing"):
        api.install("whisper", engine_source=f"http://{quay.host}/whisper.git@{revision}", offline=True)
    assert quay.requests == []


def test_offline_asks_no_submodules_server(quay, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/.gitmodules").write_text(f'[submodule "ggml"]\npath = ggml\nurl = http://{quay.host}/ggml.git\n')
    commit = engines.commit_all(tmp_path / "tree")
    engines.git(tmp_path / "tree", "update-index", "--add", "--cacheinfo", f"160000,{commit},ggml")
    engines.git(tmp_path / "tree", "commit", "--message", "submodule")

    with pytest.raises(api.VariantkitError) as refusal:
        api.install("whisper", engine_source=f"{tmp_path / 'tree'}@HEAD", offline=True)
    assert ("--offline fetches no submodule" in refusal.value.hint, quay.requests) == (True, [])


def test_offline_refuses_a_check_that_needs_the_network(small):
    with pytest.raises(api.InputError, match="keyless"):
        api.install("whisper", source=small.ref, identity="me", issuer="https://example.invalid", offline=True)


@pytest.mark.parametrize("keyword", ["source", "gpu", "cpu", "key", "locked"])
def test_an_empty_option_is_not_taken_for_the_default(keyword):
    with pytest.raises(api.InputError):
        api.select("whisper", **{keyword: ""})
