// Preloaded, it appends a line to $RECORD_TO for each operator that ggml is asked to compute:
// its name, its inputs' types and its own, such as "MUL_MAT f16 f32 f32".
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "ggml-backend.h"

static bool is_view(const struct ggml_tensor *node) {
    return node->op == GGML_OP_NONE || node->op == GGML_OP_VIEW || node->op == GGML_OP_RESHAPE ||
           node->op == GGML_OP_PERMUTE || node->op == GGML_OP_TRANSPOSE;
}

static void record(struct ggml_cgraph *graph) {
    FILE *file = fopen(getenv("RECORD_TO"), "a");
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        const struct ggml_tensor *node = ggml_graph_node(graph, i);
        if (is_view(node)) continue;
        fputs(ggml_op_desc(node), file);
        for (int j = 0; j < GGML_MAX_SRC; j++) {
            if (node->src[j]) fprintf(file, " %s", ggml_type_name(node->src[j]->type));
        }
        fprintf(file, " %s\n", ggml_type_name(node->type));
    }
    fclose(file);
}

#define RECORD(function, Computer)                                           \
    enum ggml_status function(Computer computer, struct ggml_cgraph *graph) { \
        record(graph);                                                       \
        return ((__typeof__(&function))dlsym(RTLD_NEXT, #function))(computer, graph); \
    }

RECORD(ggml_backend_graph_compute, ggml_backend_t)
RECORD(ggml_backend_sched_graph_compute, ggml_backend_sched_t)
RECORD(ggml_backend_sched_graph_compute_async, ggml_backend_sched_t)
