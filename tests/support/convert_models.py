"""Downloads a test model and converts it to ggml's format.

Usage: convert_models.py whisper|llama REPOSITORY ENGINE_TREE OUTPUT_FILE
"""

import json
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, model_info
from safetensors.numpy import load_file

FILES = ("config.json", "_tokens.json", "_map.json", "tokenizer.json", "vocab.json", ".txt", "model.safetensors")
WHISPER_HEADER = (
    "vocab_size max_source_positions d_model encoder_attention_heads encoder_layers max_target_positions "
    "d_model decoder_attention_heads decoder_layers num_mel_bins"
)
# From the hub's names for tensors to whisper.cpp's, applied in this order.
WHISPER_NAMES = {
    r"^model\.": "",
    r"\.layers\.": ".blocks.",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "attn_layer_norm": "attn_ln",
    "final_layer_norm": "mlp_ln",
    r"encoder\.layer_norm": "encoder.ln_post",
    r"decoder\.layer_norm": "decoder.ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    r"embed_positions\.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def download(repository):
    """File by file: snapshot_download lists a commit's tree, which a mirror of the hub may not have."""
    names = [each.rfilename for each in model_info(repository).siblings]
    paths = [hf_hub_download(repository, name) for name in names if name.endswith(FILES) and "/" not in name]
    return Path(paths[0]).parent


def integers(*values):
    return struct.pack(f"<{len(values)}i", *values)


def token_bytes(token):
    """The vocabulary writes a printable byte as itself, and the others as the characters from U+0100 on."""
    unprintable = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
    return bytes(ord(each) if ord(each) < 0x100 else unprintable[ord(each) - 0x100] for each in token)


def whisper_tensor(name, values):
    for pattern, replacement in WHISPER_NAMES.items():
        name = re.sub(pattern, replacement, name)
    is_half = values.ndim > 1 and "positional" not in name
    if re.search(r"conv.\.bias", name):
        values = values[:, None]
    header = integers(values.ndim, len(name), is_half, *reversed(values.shape))
    return header + name.encode() + values.astype("<f2").astype("<f2" if is_half else "<f4").tobytes()


def whisper(model, _tree, output):
    """whisper.cpp's own script needs torch, which takes longer to install than the quick tests take to run."""
    config, features, vocabulary = (
        json.loads((model / f"{name}.json").read_bytes()) for name in ("config", "preprocessor_config", "vocab")
    )
    filters = np.array(features["mel_filters"], "<f4")
    with output.open("wb") as file:
        file.write(b"lmgg" + integers(*(config[key] for key in WHISPER_HEADER.split()), 1))
        file.write(integers(*filters.shape) + filters.tobytes() + integers(len(vocabulary)))
        for token in map(token_bytes, sorted(vocabulary, key=vocabulary.get)):
            file.write(integers(len(token)) + token)
        for name, values in load_file(model / "model.safetensors").items():
            file.write(whisper_tensor(name, values))


def llama(model, tree, output):
    script = tree / "convert_hf_to_gguf.py"
    subprocess.run([sys.executable, "-B", script, model, "--outtype", "f16", "--outfile", output], check=True)


if __name__ == "__main__":
    engine, repository, engine_tree, output = sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        converted = Path(scratch, output.name)
        {"whisper": whisper, "llama": llama}[engine](download(repository), engine_tree, converted)
        converted.replace(output)
