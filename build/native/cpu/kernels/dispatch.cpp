// Where ggml's CPU backend meets the kernels. To arrange it, part.cmake renames two functions in ggml-cpu.c.
#include <cstdio>
#include <cstdlib>

#include "ggml-cpu.h"
#include "kernel.h"
#if __has_include("traits.h")
#include "traits.h"
#else
#include "ggml-cpu-traits.h"  // its name in older ggml
#endif

// One translation unit, since reading the intrinsics' headers takes longer than compiling a kernel.
#include "gelu.cpp"
#include "half_product.cpp"
#include "panel_attention.cpp"
#include "row_attention.cpp"
#include "tiles.cpp"
#if defined(__AVX2__) && defined(__F16C__)
#include "block_product.cpp"
#endif

namespace variantkit {
namespace {

const Kernel *const KERNELS[] = {
    &HALF_PANEL_PRODUCT,  &HALF_ROW_PRODUCT,  &BFLOAT_PANEL_PRODUCT, &PANEL_ATTENTION, &ROW_ATTENTION, &GELU,
#if defined(__AVX2__) && defined(__F16C__)
    &BLOCK_PANEL_PRODUCT, &BLOCK_ROW_PRODUCT,
#endif
};

bool is_costly(const ggml_tensor &op) {
    return op.op == GGML_OP_MUL_MAT || op.op == GGML_OP_MUL_MAT_ID || op.op == GGML_OP_FLASH_ATTN_EXT;
}

// Once for each different line.
void tell_of(const ggml_tensor &op, const Kernel *kernel) {
    static const char *const wish = getenv("VARIANTKIT_SHOW_KERNELS");
    if (!wish || !*wish || *wish == '0' || !(kernel || is_costly(op)) || ggml_is_empty(&op)) return;
    static std::atomic<bool> was_told[GGML_OP_COUNT][GGML_TYPE_COUNT][std::size(KERNELS) + 1];
    const ggml_type type = op.src[op.op == GGML_OP_FLASH_ATTN_EXT]->type;
    if (was_told[op.op][type][std::find(std::begin(KERNELS), std::end(KERNELS), kernel) - KERNELS].exchange(true))
        return;
    fprintf(stderr, "variantkit: %s %s: %s%s\n", ggml_op_desc(&op), ggml_type_name(type),
            kernel ? "own kernel, by " : "ggml's code", kernel ? kernel->name : "");
}

const Kernel *kernel_for(const ggml_tensor &op) {
    if (!(is_costly(op) || op.op == GGML_OP_UNARY) || ggml_is_empty(&op)) return nullptr;
    for (const Kernel *kernel : KERNELS) {
        if (kernel->accepts(op)) return kernel;
    }
    return nullptr;
}

// An older ggml has no way to ask for its reference code.
template <class Params>
auto wants_reference(const Params *params) -> decltype(params->use_ref) {
    return params->use_ref;
}
[[maybe_unused]] bool wants_reference(const void *) { return false; }

}  // namespace
}  // namespace variantkit

using namespace variantkit;

extern "C" {

decltype(ggml_graph_plan) ggml_upstream_graph_plan;
decltype(ggml_cpu_extra_compute_forward) variantkit_compute_forward;

ggml_cplan ggml_graph_plan(const ggml_cgraph *graph, int threads, ggml_threadpool *pool) {
    ggml_cplan plan = ggml_upstream_graph_plan(graph, threads, pool);
    for (int i = 0; i < graph->n_nodes; i++) {
        const ggml_tensor &op = *graph->nodes[i];
        if (const Kernel *kernel = kernel_for(op)) {
            const size_t needed = Team::bytes_for(kernel->scratch(op), plan.n_threads);
            if (needed > plan.work_size) plan.work_size = needed;
        }
    }
    return plan;
}

bool variantkit_compute_forward(ggml_compute_params *params, ggml_tensor *op) {
    if (const Kernel *kernel = wants_reference(params) ? nullptr : kernel_for(*op)) {
        const Scratch scratch = kernel->scratch(*op);
        // ggml_graph_compute_with_ctx plans for ggml's code alone.
        if (Team::bytes_for(scratch, params->nth) <= params->wsize) {
            if (params->ith == 0) tell_of(*op, kernel);
            kernel->compute(*op, Team(*params, scratch));
            return true;
        }
    }
    if (params->ith == 0) tell_of(*op, nullptr);
    return ggml_cpu_extra_compute_forward(params, op);
}
}
