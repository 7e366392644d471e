"""What a user types after `pip install`."""

import json
import shutil
import sysconfig
from pathlib import Path

from support.engines import JFK
from support.tools import run

VARIANTKIT = Path(sysconfig.get_path("scripts"), "variantkit.exe")


def test_install_and_run_transcribe(files, hub, tmp_path, monkeypatch):
    folder = tmp_path / "Zoë 日本 & co"
    home = folder / "home"
    folder.mkdir()
    shutil.copyfile(files / "speech.wav", folder / "speech.wav")
    hub.files["ggerganov/whisper.cpp/ggml-base.en.bin"] = files / "model.bin"
    monkeypatch.chdir(folder)
    monkeypatch.setenv("VARIANTKIT_REGISTRY", f"oci:{files / 'layout'}")
    monkeypatch.setenv("VARIANTKIT_HOME", str(home))
    monkeypatch.setenv("HF_HOME", str(folder / "hf"))
    monkeypatch.setenv("PYTHONIOENCODING", "cp437")

    installing = run(VARIANTKIT, "install", "whisper")
    assert "Installed whisper" in installing.stdout
    assert " run whisper " in installing.stdout
    assert JFK in run(VARIANTKIT, "run", "whisper", "--model", "base.en", "--", "-f", "speech.wav").stdout

    assert hub.downloads == ["ggml-base.en.bin"]
    pulled = Path(run(VARIANTKIT, "pull", "whisper", "base.en", encoding="utf-8").stdout.strip())
    assert pulled.is_relative_to(folder)
    assert [path for path in (folder / "hf").rglob("*") if path.stat().st_size > 1 << 20] == [pulled]
    (listed,) = json.loads(run(VARIANTKIT, "list", "--json").stdout)["installed"]
    assert (listed["launcher"], listed["cpu"]) == (str(home / "engines/whisper/run.exe"), "haswell")

    piped = run(VARIANTKIT, "run", "absent", env={"PYTHONIOENCODING": None}, encoding="utf-8", status=2)
    assert str(home) in piped.stderr

    # The parser must not expand these, as it does by default on Windows.
    for name in ("%OS%.wav", "*.wav"):
        unexpanded = run(VARIANTKIT, "run", "whisper-cli", "--model", "base.en", "--", "-f", name, status=2)
        assert f"There is no file {name}." in unexpanded.stderr


def test_help_survives_a_legacy_code_page_and_nul():
    assert "install" in run(VARIANTKIT, "--help", env={"PYTHONIOENCODING": "cp932"}).stdout
    # NUL claims to be a terminal, and has no size.
    assert run("cmd", "/c", VARIANTKIT, "run", "absent", "2>NUL", status=2).text == ""
