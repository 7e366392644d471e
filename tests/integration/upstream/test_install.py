"""`--from upstream`, on whisper as its makers build it."""

import json
import re
import shutil
import tomllib

import pytest
import requests
from support import engines, upstream
from support.hosts import SSE42, host_file
from support.servers import FOREIGN, serving
from support.tools import compile_c, emulated, in_mount, run, snapshot, vk, vk_json
from support.upstream import WHISPER, WHISPER_ARCHIVE

from variantkit.system.machine import SYSTEM, find_library

pytestmark = pytest.mark.long

INSTALL = ("install", "whisper", "--from", "upstream")
STRAY = '#include <stdio.h>\n__attribute__((constructor)) static void say(void) { puts("a stray file ran"); }'


@pytest.fixture
def released(github, archive):
    return github.publish(WHISPER, "b5130", {WHISPER_ARCHIVE: archive, "whisper-bin-x64.zip": b"for Windows"})


@pytest.fixture(scope="module")
def other_archive(whisper_build, tmp_path_factory):
    """The same programs, with another digest."""
    return upstream.archived(tmp_path_factory.mktemp("other") / WHISPER_ARCHIVE, whisper_build, level=2)


def levels_loaded(done):
    return re.findall(r"loaded CPU backend from .*libggml-cpu-(.+)\.so", done.stderr)


@pytest.mark.usefixtures("released")
def test_with_no_compiler_it_transcribes_and_loads_only_what_was_chosen(github, launcher, tmp_path):
    installed = vk_json(*INSTALL, env={"PATH": "/nowhere", "GH_TOKEN": "secret"})

    assert (installed["version"], installed["from"], installed["proven"]) == ("5130", "upstream", True)
    assert installed["parts"] == ["core", "haswell", "x64"]
    assert installed["programs"][0] == "whisper-cli"
    assert "main" not in installed["programs"]
    assert (len(github.api_requests), github.downloads) == (1, [WHISPER_ARCHIVE])
    assert not any("secret" in str(headers) for _, headers in github.requests)

    compile_c(tmp_path / "downloads/libggml-cuda.so", STRAY, "-shared", "-fPIC")
    done = engines.transcribe(launcher, cwd=tmp_path / "downloads")
    assert engines.JFK in done.stdout
    assert (levels_loaded(done), "stray" in done.text) == (["haswell"], False)
    assert levels_loaded(run(launcher, "--help", env=emulated("Denverton"))) == ["x64"]


@pytest.mark.usefixtures("released")
def test_select_downloads_nothing_and_knows_more_once_the_archive_is_read(github, archive, best_level):
    by_name = vk_json("select", "whisper", "--from", "upstream")
    assert (by_name["cpu"], by_name["cost"]["download_bytes"]) == (best_level, archive.stat().st_size)
    assert "goes by the archives' names" in vk("select", "whisper", "--from", "upstream").stdout
    assert not github.downloads

    vk(*INSTALL)
    measured = vk_json("select", "whisper", "--from", "upstream")
    assert (measured["release"], measured["cpu"], measured["cost"]["download_bytes"]) == ("5130-1", "haswell", 0)


@pytest.mark.usefixtures("released")
def test_upgrade_rollback_and_repair(github, other_archive, home):
    vk(*INSTALL)
    assert "Already installed" in vk("upgrade", "whisper").stdout
    assert github.downloads == [WHISPER_ARCHIVE]

    github.publish(WHISPER, "b5131", {WHISPER_ARCHIVE: other_archive})
    github.publish(WHISPER, "b5132", {"whisper-bin-x64.zip": b"the others are still being uploaded"})
    assert "would become 5131-1" in vk("upgrade", "whisper", "--dry-run").stdout
    assert github.downloads == [WHISPER_ARCHIVE]
    assert "whisper 5131-1" in vk("upgrade", "whisper").stdout

    vk("rollback", "whisper")
    assert "Skipping whisper 5131-1" in vk("upgrade", "whisper").stderr

    library = home / "engines/whisper/current/lib/libggml-cpu-haswell.so"
    whole = library.read_bytes()
    library.write_bytes(b"damaged")
    vk("verify", "whisper", status=4)
    vk("gc", "--cache")
    assert not list(home.with_name("cache").rglob("*"))
    vk("verify", "whisper", "--repair")
    assert library.read_bytes() == whole
    assert [each["version"] for each in vk_json("list")["installed"] if each["live"]] == ["5130"]


@pytest.mark.usefixtures("released")
def test_a_version_leads_to_the_tag_that_has_its_binaries(github, other_archive):
    github.publish(WHISPER, "v1.9.4", {"nightly-tag.txt": b"b5130\r\n"})
    assert vk_json("install", "whisper@1.9.4", "--from", "upstream")["version"] == "1.9.4"
    assert "Already installed: whisper 1.9.4-1" in vk("upgrade", "whisper").stdout

    github.publish(WHISPER, "b5100", {WHISPER_ARCHIVE: other_archive})
    assert vk_json("install", "whisper@b5100")["from"] == "upstream"
    assert "has no release b7." in vk("install", "whisper@b7", status=1).stderr


def test_an_asset_whose_digest_differs_exits_4(github, released, other_archive, home):
    github.files[f"/{WHISPER}/releases/download/b5130/{WHISPER_ARCHIVE}"] = other_archive

    assert released["assets"][0]["digest"] in vk(*INSTALL, status=4).stderr
    assert not home.exists()
    assert not [path for path in home.with_name("cache").rglob("*") if path.is_file() and path.stat().st_size]


def test_a_lock_pins_each_asset(github, released, other_archive, tmp_path, home):
    lock = tmp_path / "engines.lock"
    vk(*INSTALL, "--write-lock", lock)
    pinned = tomllib.loads(lock.read_text())["engines"]["whisper"]
    assert pinned["files"] == {asset["name"]: asset["digest"] for asset in released["assets"]}

    github.publish(WHISPER, "b5131", {WHISPER_ARCHIVE: other_archive})
    github.upload(WHISPER, released, "whisper-bin-ubuntu-arm64.tar.gz", b"added later")
    shutil.rmtree(home)
    assert vk_json("install", "whisper", "--locked", lock)["version"] == "5130"
    assert f"locked to 5130-1 by {lock}" in vk(*INSTALL).stderr

    github.upload(WHISPER, released, WHISPER_ARCHIVE, other_archive)
    before = snapshot(home)
    assert "is not what the lock says" in vk("install", "whisper", "--locked", lock, status=4).stderr
    assert snapshot(home) == before


@pytest.mark.usefixtures("released")
def test_an_export_says_that_it_is_not_of_the_install(tmp_path):
    vk(*INSTALL)
    done = vk("export", "whisper", "--format", "dir", "--out", tmp_path / "out", "--offline", status=None)
    assert "Exporting from source, the default. whisper was installed --from upstream" in done.stderr


@pytest.mark.usefixtures("released")
def test_a_required_signature_is_not_dropped(keys):
    assert "have none to check" in vk(*INSTALL, "--key", keys / "right.pub", status=2).stderr


def test_an_archive_that_is_not_what_its_name_says_is_refused(github, tmp_path):
    compile_c(tmp_path / "static/whisper-cli", "int main(void) {}")
    github.publish(WHISPER, "b1", {WHISPER_ARCHIVE: upstream.archived(tmp_path / "a.tar.gz", tmp_path / "static")})

    assert f"{WHISPER_ARCHIVE} cannot be used: These binaries have no libggml-cpu" in vk(*INSTALL, status=3).stderr


@pytest.mark.usefixtures("released")
def test_it_is_the_default_where_no_compiler_can_be_had(tmp_path):
    no_compiler = {"PATH": "/nowhere", "VARIANTKIT_CONDA_CHANNEL": (tmp_path / "no-channel").as_uri()}
    done = vk("install", "whisper", "--json", env=no_compiler)

    assert json.loads(done.stdout)["from"] == "upstream"
    assert "`--from upstream` is ready at once" in done.stderr
    vk("install", "whisper", "--from", "source", env=no_compiler, status=1)


@pytest.mark.usefixtures("released")
def test_nothing_is_made_for_other_machines_without_libgomp(tmp_path):
    out, unreachable = tmp_path / "out", {"VARIANTKIT_CONDA_CHANNEL": (tmp_path / "no-channel").as_uri()}
    for command in (["export", "whisper", "--format", "dir", "--out", out], ["publish", "whisper", f"oci:{out}"]):
        assert "must carry libgomp" in vk(*command, "--from", "upstream", env=unreachable, status=1).stderr
        assert not out.exists()


def test_a_misspelt_origin_is_corrected():
    assert "Did you mean 'upstream'?" in vk("install", "whisper", "--from", "Upsteam", status=2).stderr


@pytest.mark.builds
def test_what_is_made_for_other_machines_carries_libgomp(github, archive, tmp_path):
    """One test for all three commands, because the first has to fetch the library."""
    github.publish(WHISPER, "b5130", {WHISPER_ARCHIVE: archive})
    out, published, mirrored = tmp_path / "out", f"oci:{tmp_path / 'published'}", f"oci:{tmp_path / 'mirrored'}"
    atom = host_file(tmp_path / "atom.json", SSE42)

    vk("export", "whisper", "--from", "upstream", "--format", "dir", "--out", out)
    hidden = f"mount --bind /dev/null {find_library('libgomp.so.1', SYSTEM.library_directories()).resolve()}"
    assert levels_loaded(in_mount(hidden, out / "run.sh", "--help")) == ["haswell"]

    assert vk_json("publish", "whisper", published, "--from", "upstream")["release"] == "5130-1"
    assert not vk_json("publish", "whisper@b5130", published, "--from", "upstream")["changed"]
    assert vk_json("install", "whisper", "--from", published)["proven"]

    (copied,) = vk_json("mirror", "upstream", mirrored, "--engine", "whisper", "--host", atom)
    assert sorted(copied["parts"]) == ["core", "x64"]
    assert github.downloads == [WHISPER_ARCHIVE]


@pytest.mark.builds
def test_llama_answers_and_its_server_keeps_to_local_origins(github, home, tmp_path):
    archive = upstream.archived(tmp_path / upstream.LLAMA_ARCHIVE, upstream.release_build("llama"))
    github.publish(upstream.LLAMA, "b9222", {archive.name: archive})

    model = engines.model("llama")
    installed = vk_json("install", "llama", "--from", "upstream", "--model", model, env={"PATH": "/nowhere"})
    assert {"llama", "llama-cli"} < set(installed["programs"])

    with serving(home / "engines/llama/run.sh", "-m", model, "-c", "256") as address:
        asked = {"prompt": "The capital of France is", "n_predict": 4, "temperature": 0}
        assert "Paris" in requests.post(f"{address}/completion", json=asked, timeout=120).json()["content"]
        assert requests.post(f"{address}/completion", json=asked, headers=FOREIGN, timeout=120).status_code == 403
