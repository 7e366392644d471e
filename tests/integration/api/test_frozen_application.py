"""examples/application, frozen by PyInstaller from an ordinary install of variantkit."""

import shutil
import sys

import pytest
from support import engines
from support.tools import REPOSITORY, run

pytestmark = pytest.mark.example


def test_it_compiles_pulls_and_transcribes_with_no_python(whisper_hub, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", REPOSITORY, "pyinstaller")
    run(tmp_path / "venv/bin/pyinstaller", REPOSITORY / "examples/application/transcriber.py", cwd=tmp_path)
    shutil.rmtree(tmp_path / "venv")

    done = run(tmp_path / "dist/transcriber/transcriber", engines.speech(), env={"PATH": "/usr/bin:/bin"})

    assert engines.JFK in done.stdout.replace(",", "")
    assert done.stderr.count("Downloading ggml-base.en.bin") == 1
    assert whisper_hub.downloads == ["ggml-base.en.bin"]
