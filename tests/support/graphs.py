"""Records the operators that programs compute, and makes a small model for llama to compute with."""

import math
import random
import struct

from support import engines
from support.tools import compile_c, run

LISTED = engines.HERE / "engine_operators.txt"
"""What the engines' graphs hold. The seeded faults are made from it, and tests keep it true."""


def listed(*engine_names):
    lines = (line.split(maxsplit=1) for line in LISTED.read_text().splitlines())
    return {operator for engine, operator in lines if engine in engine_names}


def recorded(install, scratch, *commands):
    """The operators of these commands of an install, in the form that record_operators.c describes."""
    source = (engines.HERE / "native/record_operators.c").read_text()
    links = [f"-I{install}/lib/include", f"-L{install}/lib", f"-Wl,-rpath,{install}/lib", "-lggml-base", "-ldl"]
    recorder = compile_c(scratch / "recorder.so", source, "-shared", "-fPIC", *links)
    record = scratch / "operators.txt"
    record.write_text("")
    for program, *arguments in commands:
        run(install / "lib" / program, *arguments, env={"LD_PRELOAD": recorder, "RECORD_TO": record})
    return set(record.read_text().splitlines())


def _text(text):
    return struct.pack("<Q", len(text)) + text.encode()


def _setting(name, value):
    if isinstance(value, str):
        return _text(name) + struct.pack("<I", 8) + _text(value)
    return _text(name) + (struct.pack("<If", 6, value) if isinstance(value, float) else struct.pack("<II", 4, value))


def mixture_of_experts(path):
    """A GGUF file of one layer with Mixtral's structure, seeded weights and no tokeniser."""
    width, experts, words = 128, 4, 32
    numbers = {
        "context_length": 256,
        "embedding_length": width,
        "feed_forward_length": width,
        "block_count": 1,
        "attention.head_count": 2,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "expert_count": experts,
        "expert_used_count": 2,
        "vocab_size": words,
    }
    settings = {"general.architecture": "llama", "tokenizer.ggml.model": "none"}
    settings |= {f"llama.{name}": value for name, value in numbers.items()}
    shapes = {"token_embd": (width, words), "blk.0.ffn_gate_inp": (width, experts)}
    shapes |= dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), (width,))
    shapes |= {f"blk.0.attn_{name}": (width, width) for name in ("q", "k", "v", "output")}
    shapes |= {f"blk.0.ffn_{name}_exps": (width, width, experts) for name in ("gate", "up", "down")}

    header = (
        b"GGUF"
        + struct.pack("<IQQ", 3, len(shapes), len(settings))
        + b"".join(map(_setting, settings, settings.values()))
    )
    data, draw = b"", random.Random(0).uniform
    for name, shape in shapes.items():
        is_half = not name.endswith(("norm", "gate_inp"))
        header += _text(f"{name}.weight") + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, is_half, len(data))
        count = math.prod(shape)
        data += struct.pack(f"<{count}{'e' if is_half else 'f'}", *(draw(-0.1, 0.1) for _ in range(count)))
    path.write_bytes(header + bytes(-len(header) % 32) + data)
    return path


def of_whisper(install, scratch):
    """With and without flash attention."""
    audio = engines.speech()
    command = ["whisper-cli", "-m", engines.model("whisper"), "-f", audio, "-ac", "64", "-d", "1000", "-nf", "-t", "1"]
    return recorded(install, scratch, [*command, "-bs", "2"], [*command, "-bs", "1", "--no-flash-attn"])


def of_llama(install, scratch):
    """A dense model and a mixture of experts read a prompt and generate, with and without flash attention."""
    models = (engines.model("llama"), mixture_of_experts(scratch / "experts.gguf"))
    options = ["-p", "8", "-n", "1", "-r", "1", "-t", "1", "-fa", "0,1", "--no-warmup"]
    return recorded(install, scratch, *(["llama-bench", "-m", model, *options] for model in models))


def of_self_test(install, scratch):
    return recorded(install, scratch, ["variantkit-selftest", "CPU"])
