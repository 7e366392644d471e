// Sums the bytes of stdin on a ggml backend. Like qwen-tts, it reads its text there and exits 1 for --help.
#include <stdio.h>
#include <string.h>

#include "ggml-alloc.h"
#include "ggml-backend.h"

#ifdef FAULT_SYNTAX
#error this source does not compile
#endif

#ifdef FAULT_AVX
__attribute__((used, noinline)) void leaked_vector_code(void) { __asm__("vzeroupper"); }
#endif

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--help") == 0) {
        fputs("qwentts.cpp stand-in\n", stderr);
        return 1;
    }
#ifndef FAULT_NO_LOADER
    ggml_backend_load_all();
    ggml_backend_load_all();
#endif
    float text[64] = {0}, sum;
    for (int i = 0, byte; i < 64 && (byte = getchar()) != EOF; i++) text[i] = (float)byte;

    ggml_backend_t backend = ggml_backend_init_best();
    fprintf(stderr, "backend: %s\n", ggml_backend_name(backend));
    struct ggml_context *context = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_tensor *input = ggml_new_tensor_1d(context, GGML_TYPE_F32, 64);
    struct ggml_tensor *total = ggml_sum(context, input);
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, total);
    ggml_backend_alloc_ctx_tensors(context, backend);
    ggml_backend_tensor_set(input, text, 0, sizeof text);
    ggml_backend_graph_compute(backend, graph);
    ggml_backend_tensor_get(total, &sum, 0, sizeof sum);
    printf("sum %g, names of %zu\n", sum, sizeof input->name);
    return 0;
}
