"""One directory goes through assemble, prove and activate."""

from pathlib import Path

import pytest
from support import releases

from variantkit import api
from variantkit.home.home import Home
from variantkit.install import prove
from variantkit.launcher.script import CONF


def identity(directory):
    """The inode of the directory, and of each library, module and program in it."""
    files = (path for path in directory.rglob("lib/**/*") if path.is_file() and path != directory / CONF)
    return directory.stat().st_ino, {path.relative_to(directory): path.stat().st_ino for path in files}


@pytest.fixture
def tested(monkeypatch):
    """For each self-test: the backend, the directory's path, and its identity at that time."""
    seen, self_test = [], prove.self_test

    def watching(directory, backend):
        seen.append((backend, directory, identity(directory)))
        return self_test(directory, backend)

    monkeypatch.setattr(prove, "self_test", watching)
    return seen


@pytest.fixture
def card(release, tmp_path, monkeypatch):
    code = releases.embedding(".nv_fatbin", releases.cuda_fatbin(tmp_path, "sm_75"))
    module = releases.device_module(tmp_path / "libggml-cuda.so", "CUDA", code)
    files = {"lib/libggml-cuda.so": module, "licenses/cuda/LICENSE": Path(__file__)}
    release.put("cuda12-sm75", "gpu", files, runtime="cuda", generation=12)
    monkeypatch.setenv("LD_LIBRARY_PATH", releases.cuda_driver(tmp_path / "driver")["LD_LIBRARY_PATH"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setenv("STANDIN_CARDS", "75")


@pytest.mark.usefixtures("card")
@pytest.mark.parametrize("cpu", [None, "all"])
def test_the_live_directory_is_the_one_that_was_proven(release, tested, cpu):
    live = api.install("whisper", source=release.ref, cpu=cpu).launcher.resolve().parent

    assert [backend for backend, _, _ in tested] == ["CPU", "CPU", "CUDA"]
    assert len({directory for _, directory, _ in tested}) == 1
    assert identity(live) == tested[-1][2]


@pytest.mark.usefixtures("card")
def test_a_gpu_that_fails_leaves_the_directory_as_the_cpu_test_saw_it(release, tested, monkeypatch):
    monkeypatch.setenv("STANDIN_CUDA", "wrong")

    installed = api.install("whisper", source=release.ref)

    live = installed.launcher.resolve().parent
    assert [failure.part for failure in installed.failures] == ["cuda12-sm75"]
    assert identity(live) == tested[0][2] != tested[-1][2]
    assert not (live / "licenses/cuda").exists()
    assert api.verify("whisper").install.gpu == "none"


@pytest.mark.parametrize("has_earlier", [False, True])
def test_an_install_that_fails_while_switching_clears_up_after_itself(release, home, monkeypatch, has_earlier):
    if has_earlier:
        api.install("whisper", source=release.keep("core", "x64").ref)
    before = sorted(home.glob("engines/**/*"))

    def fail(*_):
        assert list(home.glob("engines/whisper/installs/*/pending"))
        raise api.VariantkitError("The switch failed.")

    monkeypatch.setattr(Home, "switch", fail)
    with pytest.raises(api.VariantkitError, match="The switch failed"):
        api.install("whisper", source=release.keep("core", "x64").publish(revision=2).ref)

    assert sorted(home.glob("engines/**/*")) == before
    assert list(home.glob("tmp/*")) == []
