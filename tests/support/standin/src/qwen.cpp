#include "qwen.h"

#include <cstdio>
#include <thread>

#include "ggml-alloc.h"
#include "ggml-backend.h"

// As qwentts.cpp chooses them.
static int thread_count() {
    const int count = (int)std::thread::hardware_concurrency() / 2;
    return count > 0 ? count : 1;
}

int qt_sum(const char *text, size_t length) {
#ifndef FAULT_NO_LOADER
    ggml_backend_load_all();
    ggml_backend_load_all();
#endif
    float bytes[64] = {0}, sum;
    for (size_t i = 0; i < 64 && i < length; i++) bytes[i] = (unsigned char)text[i];

    ggml_backend_t backend = ggml_backend_init_best();
    if (!backend) return -1;
    fprintf(stderr, "backend: %s\nthreads: %d\n", ggml_backend_name(backend), thread_count());
    ggml_context *context = ggml_init({1 << 20, nullptr, true});
    ggml_tensor *input = ggml_new_tensor_1d(context, GGML_TYPE_F32, 64);
    ggml_tensor *total = ggml_sum(context, input);
    ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, total);
    ggml_backend_alloc_ctx_tensors(context, backend);
    ggml_backend_tensor_set(input, bytes, 0, sizeof bytes);
    ggml_backend_graph_compute(backend, graph);
    ggml_backend_tensor_get(total, &sum, 0, sizeof sum);
    printf("sum %g, names of %zu\n", sum, sizeof input->name);
    return 0;
}
