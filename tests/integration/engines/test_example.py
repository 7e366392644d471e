"""The worked example of docs/how-to/engines.md: stable-diffusion.cpp, from its real source."""

import json
import math
import struct

import pytest
from support.tools import BUILD_CACHE, REPOSITORY, need, run, vk_json

pytestmark = pytest.mark.example


def upscaler(path):
    """The smallest ESRGAN that it loads: one block, a scale of 2, and weights that make every pixel orange."""
    layers = dict.fromkeys(("conv_body", "conv_up1", "conv_hr"), (64, 64))
    layers |= {"conv_first": (64, 3), "conv_last": (3, 64)}
    for block in (1, 2, 3):
        layers |= {f"body.0.rdb{block}.conv{n + 1}": (64 if n == 4 else 32, 64 + 32 * n) for n in range(5)}
    header, data = {}, b""
    for layer, (outputs, inputs) in layers.items():
        for name, shape in ((f"{layer}.weight", [outputs, inputs, 3, 3]), (f"{layer}.bias", [outputs])):
            values = struct.pack("<3f", 1, 0.4, 0) if name == "conv_last.bias" else bytes(4 * math.prod(shape))
            header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + len(values)]}
            data += values
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def test_stable_diffusion_is_built_proven_and_computes(home, tmp_path, best_level):
    need("ffmpeg")
    project = REPOSITORY / "examples/stable-diffusion"

    result = vk_json("install", "stable-diffusion", "--project", project, "--gpu", "none", env=BUILD_CACHE)

    assert (result["proven"], result["cpu"]) == (True, best_level)
    engine, model = home / "engines/stable-diffusion", tmp_path / "model.gguf"
    assert "--listen-port" in run(engine / "bin/sd-server", "--help").text
    assert (engine / "current/lib/variantkit-servers.txt").read_text() == "lib/sd-server\n"

    # Between them, these reach both places that the patch changes.
    run(engine / "run.sh", "-M", "convert", "-m", upscaler(tmp_path / "model.safetensors"), "-o", model)
    run("ffmpeg", "-f", "lavfi", "-i", "color=blue:size=16x16", "-frames:v", "1", tmp_path / "small.png")
    files = ["--upscale-model", model, "-i", tmp_path / "small.png", "-o", tmp_path / "large.png"]
    log = run(engine / "run.sh", "-M", "upscale", *files, "-t", "2", "-v").text

    run("ffmpeg", "-i", tmp_path / "large.png", "-f", "rawvideo", "-pix_fmt", "rgb24", tmp_path / "large.rgb")
    assert (tmp_path / "large.rgb").read_bytes() == bytes([255, 102, 0]) * 32 * 32
    assert f"libggml-cpu-{best_level}.so" in log
    assert "REPACK = 1" in log
