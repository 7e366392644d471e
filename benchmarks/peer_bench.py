"""Does llama-bench's work through a package that has llama.cpp's library and no such program.

Usage: peer_bench.py cyllama|LIBRARY_DIRECTORY MODEL PROMPT_TOKENS GENERATED_TOKENS
Prints the tokens per second of the prompt and of generation.
"""

import ctypes
import random
import sys
import time
from pathlib import Path

THREADS = 2


class Opaque(ctypes.Structure):
    """Room for any struct that is only handed back. Unlike a header, it suits every revision."""

    _fields_ = (("words", ctypes.c_uint64 * 128),)


def open_library(directory, path):
    def function(name, result, *arguments):
        return ctypes.CFUNCTYPE(result, *arguments)((name, library))

    pointer, number = ctypes.c_void_p, ctypes.c_int
    library = ctypes.CDLL(str(next(Path(directory).glob("libllama.*so"))))
    function("ggml_backend_load_all_from_path", None, ctypes.c_char_p)(directory.encode())
    load = function("llama_model_load_from_file", pointer, ctypes.c_char_p, Opaque)
    model = load(path.encode(), function("llama_model_default_params", Opaque)())
    defaults = function("llama_context_default_params", Opaque)()
    context = function("llama_init_from_model", pointer, pointer, Opaque)(model, defaults)
    function("llama_set_n_threads", None, pointer, number, number)(context, THREADS, THREADS)
    batch_of = function("llama_batch_get_one", Opaque, pointer, number)
    compute = function("llama_decode", number, pointer, Opaque)
    memory = function("llama_get_memory", pointer, pointer)(context)

    def decode(tokens, _position):
        array = (number * len(tokens))(*tokens)
        assert compute(context, batch_of(array, len(tokens))) == 0

    return decode, lambda: function("llama_memory_clear", None, pointer, ctypes.c_bool)(memory, False)


def open_cyllama(path):
    from cyllama.llama import llama_cpp  # noqa: PLC0415 - only its own Python has it

    llama_cpp.ggml_backend_load_all()
    context = llama_cpp.LlamaContext(llama_cpp.LlamaModel(path), llama_cpp.LlamaContextParams())
    context.set_n_threads(THREADS, THREADS)

    def decode(tokens, position):
        assert context.decode(llama_cpp.llama_batch_get_one(tokens, position)) == 0

    return decode, context.kv_cache_clear


def main(package, model, prompt, generated):
    decode, forget = open_cyllama(model) if package == "cyllama" else open_library(package, model)

    def tokens_per_second(steps, size):
        forget()
        started = time.perf_counter()
        for step in range(steps):
            decode([random.randrange(30_000) for _ in range(size)], step * size)
        return steps * size / (time.perf_counter() - started)

    # As in llama-bench, each follows a run that is not timed.
    tokens_per_second(1, int(prompt))
    print(tokens_per_second(1, int(prompt)))
    tokens_per_second(1, 1)
    print(tokens_per_second(int(generated), 1))


if __name__ == "__main__":
    main(*sys.argv[1:])
