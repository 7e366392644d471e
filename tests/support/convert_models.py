"""Download the test models and convert them with the engines' own scripts.

Usage: convert_models.py whisper|llama REPOSITORY ENGINE_TREE OUTPUT_FILE
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, model_info
from transformers import WhisperFeatureExtractor

FILES = ("config.json", "_tokens.json", "_map.json", "tokenizer.json", "vocab.json", ".txt", "model.safetensors")


def download(repository):
    """File by file: snapshot_download lists a commit's tree, which a mirror of the hub may not have."""
    names = [each.rfilename for each in model_info(repository).siblings]
    paths = [hf_hub_download(repository, name) for name in names if name.endswith(FILES) and "/" not in name]
    return Path(paths[0]).parent


def whisper(model, tree, work):
    assets = work / "whisper" / "assets"
    assets.mkdir(parents=True)
    filters = WhisperFeatureExtractor().mel_filters.T.astype(np.float32)
    np.savez(assets / "mel_filters.npz", mel_80=filters)
    script = tree / "models" / "convert-h5-to-ggml.py"
    subprocess.run([sys.executable, script, model, work, work], check=True)
    return work / "ggml-model.bin"


def llama(model, tree, work):
    converted = work / "model.gguf"
    script = tree / "convert_hf_to_gguf.py"
    subprocess.run([sys.executable, "-B", script, model, "--outtype", "f16", "--outfile", converted], check=True)
    return converted


if __name__ == "__main__":
    engine, repository, engine_tree, output = sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])
    output.parent.mkdir(parents=True, exist_ok=True)
    downloaded = download(repository)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        {"whisper": whisper, "llama": llama}[engine](downloaded, engine_tree, Path(scratch)).replace(output)
