// Does llama-bench's work through ik_llama.cpp's library.
// Usage: ik_bench MODEL PROMPT_TOKENS GENERATED_TOKENS REPACKS. Prints the tokens per second of both phases.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "llama.h"

static double tokens_per_second(llama_context *context, int steps, int size) {
    llama_kv_cache_clear(context);
    std::vector<llama_token> tokens(size);
    const auto started = std::chrono::steady_clock::now();
    for (int step = 0; step < steps; step++) {
        for (llama_token &token : tokens) token = rand() % 30000;
        if (llama_decode(context, llama_batch_get_one(tokens.data(), size, step * size, 0))) exit(1);
    }
    return steps * size / std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
}

int main(int, char **arguments) {
    const int prompt = atoi(arguments[2]), generated = atoi(arguments[3]);
    llama_backend_init();
    llama_model_params loading = llama_model_default_params();
    loading.repack_tensors = atoi(arguments[4]);
    loading.use_mmap = !loading.repack_tensors;
    llama_context_params computing = llama_context_default_params();
    computing.n_ctx = prompt + generated;
    computing.n_threads = computing.n_threads_batch = 2;
    computing.flash_attn = computing.fused_moe_up_gate = computing.fused_up_gate = true;
    llama_context *context = llama_init_from_model(llama_model_load_from_file(arguments[1], loading), computing);
    // As in llama-bench, each follows a run that is not timed.
    tokens_per_second(context, 1, prompt);
    printf("%f\n", tokens_per_second(context, 1, prompt));
    tokens_per_second(context, 1, 1);
    printf("%f\n", tokens_per_second(context, generated, 1));
}
