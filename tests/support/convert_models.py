"""Download the test models and convert them with the engines' own scripts.

Usage: convert_models.py whisper|llama|reranker ENGINE_TREE OUTPUT_FILE
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from transformers import WhisperFeatureExtractor

FILES = ["*.json", "model.safetensors", "*.txt"]


def whisper(tree, work):
    model = snapshot_download("openai/whisper-tiny", allow_patterns=FILES)
    assets = work / "whisper" / "assets"
    assets.mkdir(parents=True)
    filters = WhisperFeatureExtractor().mel_filters.T.astype(np.float32)
    np.savez(assets / "mel_filters.npz", mel_80=filters)
    script = tree / "models" / "convert-h5-to-ggml.py"
    subprocess.run([sys.executable, script, model, work, work], check=True)
    return work / "ggml-model.bin"


def llama(tree, work, repository="HuggingFaceTB/SmolLM2-135M-Instruct"):
    model = snapshot_download(repository, allow_patterns=FILES)
    converted = work / "model.gguf"
    script = tree / "convert_hf_to_gguf.py"
    subprocess.run([sys.executable, "-B", script, model, "--outtype", "f16", "--outfile", converted], check=True)
    return converted


def reranker(tree, work):
    return llama(tree, work, "cross-encoder/ms-marco-MiniLM-L6-v2")


if __name__ == "__main__":
    name, engine_tree, output = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        {"whisper": whisper, "llama": llama, "reranker": reranker}[name](engine_tree, Path(scratch)).replace(output)
