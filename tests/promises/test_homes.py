"""The current code looks after the installs that a released commit made."""

from pathlib import Path

import pytest
from promises.compare import lost_values
from promises.homes import launch, launch_environment
from promises.releases import FIRST, SECOND, only
from support.engines import ALLOW_LOCAL_SUBMODULES
from support.hub import loopback_hub
from support.tools import BUILD_CACHE

IDENTITY = ("engine", "version", "revision", "digest", "from", "cpu", "gpu", "gpu_parts")


def by_id(release):
    installed = release.json("list")["installed"]
    return {each["id"]: {key: each[key] for key in (*IDENTITY, "live", "proven")} for each in installed}


@pytest.mark.usefixtures("old_home")
def test_list_says_what_the_released_commit_said(old, new):
    before = by_id(old)
    assert len(before) == 3
    assert lost_values(before, by_id(new)) == []


@only(FIRST)
def test_a_core_with_no_launch_table_uses_the_cpu_until_verify_chooses_a_gpu(new, old_home, stored):
    assert new("run", "qwentts", input="AB").stdout == "sum 131, names of 128\n"
    assert launch(old_home, env=stored.cards()) == "CPU"

    verified = new.json("verify", "qwentts", env=stored.cards())

    assert (verified["gpu_parts"], verified["proven"], verified["revision"]) == (["cuda12-sm75"], True, 1)
    assert (old_home / "engines/qwentts/current/lib/librocblas.so.4").exists()
    assert launch(old_home, env=stored.cards()) == "CUDA0"


@only(FIRST)
def test_a_new_install_of_a_core_with_no_launch_table_also_waits_for_verify(new, stored, hosts, home):
    several = ["--host", hosts / "turing.json", "--host", hosts / "gfx1031.json"]
    new("install", "qwentts", "--from", stored.ref("signed-1"), *several)
    assert launch(home, env=stored.cards()) == "CPU"

    new("verify", "qwentts", env=stored.cards())

    assert launch(home, env=stored.cards()) == "CUDA0"


@only(SECOND)
@pytest.mark.parametrize("command", ["verify qwentts", "verify qwentts --repair", "upgrade"])
def test_an_install_with_a_launch_table_goes_on_choosing_at_each_launch(new, old_home, stored, command):
    assert "backend: CUDA0" in new("run", "qwentts", env=stored.cards()).stderr
    if "--repair" in command:
        (old_home / "engines/qwentts/current/lib/variantkit.conf").write_text("damaged")

    new(*command.split(), env=stored.cards())

    assert launch(old_home, env=stored.cards()) == "CUDA0"
    assert launch(old_home, env=stored.cards("61")) == "CPU"
    assert (old_home / "engines/qwentts/current/lib/libggml-hip.so").exists()


@only(SECOND)
def test_an_install_of_every_level_keeps_them_and_its_library(old, new, stored, home, repository):
    old("install", "qwentts", "--from", stored.put("signed-1", repository), "--cpu", "all", "--gpu", "none")
    current = home / "engines/qwentts/current"
    before = {path.relative_to(current) for path in current.glob("*/**/*")}
    assert {"libggml-cpu-x64.so", "libggml-cpu-sse42.so", "libqwen.so", "qwen.h"} <= {path.name for path in before}
    new("verify", "qwentts")
    stored.put("signed-2", repository)

    assert new.json("upgrade")[0]["revision"] == 2

    assert before <= {path.relative_to(current) for path in current.glob("*/**/*")}
    assert launch(home) == "CPU"


@only(SECOND)
def test_an_install_with_a_model_finds_it_by_name_with_no_hub(old, new, stored, home, repository, tmp_path):
    with loopback_hub(tmp_path / "hub") as hub:
        hub.files |= {"org/voices/talker.gguf": b"talker", "org/voices/codec.gguf": b"codec"}
        old("install", "qwentts", "--from", stored.put("signed-1", repository), "--model", "own-voice", env=hub.env)
    new, beside_launcher = new.using(**hub.env), home / "engines/qwentts/mine.gguf"
    beside_launcher.write_text("the user's own")
    stored.put("signed-2", repository)

    files = new("pull", "qwentts", "own-voice", "--offline").stdout.splitlines()
    assert [Path(file).read_text() for file in files] == ["talker", "codec"]
    new("verify", "qwentts", "--model", "own-voice", "--offline")
    assert new.json("upgrade")[0]["revision"] == 2
    assert "sum 131" in new("run", "qwentts", "--model", "own-voice", "--offline", "--", input="AB").stdout
    new("remove", "qwentts")
    assert beside_launcher.read_text() == "the user's own"


def test_rollback_reaches_each_earlier_install(new, old_home, stored):
    assert new.json("rollback", "qwentts")["gpu_parts"] == ["cuda12-sm75"]
    assert launch(old_home, env=stored.cards()) == "CUDA0"
    new("verify", "qwentts", env=stored.cards())
    gone = stored.cards() | {"STANDIN_CUDA": "gone"}
    new("run", "qwentts", env=gone, status=69)
    new("verify", "qwentts", env=gone, status=3)

    assert new.json("rollback", "qwentts")["cpu"] == "x64"
    assert launch(old_home, env=stored.cards()) == "CPU"
    new("rollback", "qwentts", status=1)


@pytest.mark.parametrize(
    ("rollbacks", "kept"),
    [
        pytest.param(0, {"proven": False, "gpu_parts": ["cuda12-sm75", "rocm-gfx1030"]}, id="--host"),
        pytest.param(1, {"proven": True, "gpu_parts": ["cuda12-sm75"]}, id="--gpu cuda"),
        pytest.param(2, {"proven": True, "gpu_parts": [], "cpu": "x64"}, id="--cpu x64 --gpu none"),
    ],
)
def test_upgrade_keeps_the_options_and_can_be_rolled_back(old, new, old_home, stored, rollbacks, kept):
    for _ in range(rollbacks):
        old("rollback", "qwentts")
    (live,) = (each for each in by_id(old).values() if each["live"])
    backend = launch(old_home, env=stored.cards())

    (upgraded,) = new.json("upgrade", env=stored.cards())

    assert lost_values(kept | {"revision": 2}, upgraded) == []
    assert launch(old_home, env=stored.cards()) == backend
    assert lost_values(live, new.json("rollback", "qwentts"), *IDENTITY) == []
    assert launch(old_home, env=stored.cards()) == backend


def test_upgrade_still_requires_a_gpu_that_was_named(old, new, old_home, stored):
    old("rollback", "qwentts")
    new("upgrade", env=stored.cards("61"), status=3)
    assert launch(old_home, env=stored.cards()) == "CUDA0"


def test_gc_deletes_only_the_oldest_install(new, old_home, stored):
    _oldest, *others = sorted(by_id(new))

    new("gc")

    assert sorted(path.name for path in old_home.glob("engines/qwentts/installs/*")) == others
    assert launch(old_home) == "CPU"
    new("rollback", "qwentts")
    new("verify", "qwentts", env=stored.cards())


def test_remove_knows_the_files_for_its_own(new, old_home):
    assert list(old_home.glob("store/*/lib/libggml*"))

    new("remove", "qwentts")

    assert list(old_home.rglob("libggml*")) == []
    assert not (old_home / "engines/qwentts").exists()


@pytest.mark.parametrize("file", ["lib/libggml-cuda.so", "lib/variantkit.conf"])
def test_repair_restores_the_same_release(old, new, old_home, stored, file):
    before = old.json("rollback", "qwentts")
    (old_home / "engines/qwentts/current" / file).write_text("damaged")
    new("verify", "qwentts", env=stored.cards(), status=4)

    repaired = new.json("verify", "qwentts", "--repair", env=stored.cards())

    assert (old_home / "engines/qwentts/current" / file).read_bytes() != b"damaged"
    assert lost_values(before, repaired, *IDENTITY) == []
    assert launch(old_home, env=stored.cards()) == "CUDA0"


def test_a_rocm_install_launches_upgrades_and_verifies(old, new, stored, hosts, home, tmp_path):
    repository = stored.put("signed-1", tmp_path / "repository")
    old("install", "qwentts", "--from", repository, "--host", hosts / "gfx1031.json")
    before = launch_environment(home, tmp_path)
    assert before["HSA_OVERRIDE_GFX_VERSION"] == "10.3.0"
    assert "backend: ROCm0" in new("run", "qwentts").stderr

    stored.put("signed-2", tmp_path / "repository")
    assert new.json("upgrade")[0]["revision"] == 2
    assert lost_values(before, launch_environment(home, tmp_path)) == []
    assert launch(home) == "ROCm0"

    new("rollback", "qwentts")
    assert new.json("verify", "qwentts")["proven"]
    (home / "engines/qwentts/current/lib/rocblas/library/TensileLibrary_lazy_gfx1030.dat").unlink()
    new("verify", "qwentts", status=4)


def test_an_install_of_packed_binaries_verifies(old, new, stored, home):
    before = old.json("install", "other", "--from", stored.ref("packed"))
    assert lost_values(before, new.json("verify", "other"), *IDENTITY, "programs") == []
    assert launch(home, "other") == "CPU"


@pytest.fixture
def from_source(old, stored, hosts, tmp_path):
    """An install from the project in tmp_path. The host needs only parts that are in the cache, so nothing compiles."""
    stored.put("project", tmp_path / "project")
    stored.put("built", old.env["VARIANTKIT_CACHE"] / "parts")
    install = ["install", "qwentts", "--project", tmp_path / "project", "--host", hosts / "opteron.json"]
    return old.json(*install, "--cpu", "x64", "--gpu", "none", env=ALLOW_LOCAL_SUBMODULES)


def raise_revision(project):
    recipe = project / "recipes/qwentts.toml"
    recipe.write_text(recipe.read_text().replace("revision = 1", "revision = 7"))


def test_an_install_from_source_verifies_and_remembers_its_project(new, from_source, home, tmp_path):
    assert lost_values(from_source, new.json("verify", "qwentts"), *IDENTITY) == []

    raise_revision(tmp_path / "project")
    assert "2026.8-7" in new("upgrade", "--dry-run", env=ALLOW_LOCAL_SUBMODULES).text
    assert launch(home) == "CPU"


@only(FIRST)
def test_an_install_from_source_upgrades_by_compiling_its_recipe(new, from_source, home, tmp_path):
    raise_revision(tmp_path / "project")

    (upgraded,) = new.json("upgrade", env=BUILD_CACHE | ALLOW_LOCAL_SUBMODULES)

    assert lost_values(from_source | {"revision": 7}, upgraded, *IDENTITY) == []
    assert launch(home) == "CPU"
