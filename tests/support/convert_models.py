"""Download the two test models and convert them with the engines' own scripts.

Usage: convert_models.py whisper|llama ENGINE_TREE OUTPUT_FILE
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


def llama(tree, work):
    model = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=FILES)
    converted = work / "model.gguf"
    script = tree / "convert_hf_to_gguf.py"
    subprocess.run([sys.executable, "-B", script, model, "--outtype", "f16", "--outfile", converted], check=True)
    return converted


if __name__ == "__main__":
    engine, engine_tree, output = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        {"whisper": whisper, "llama": llama}[engine](engine_tree, Path(scratch)).replace(output)
