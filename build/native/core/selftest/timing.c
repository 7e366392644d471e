// Times a device. This decides between an integrated GPU and the CPU, and `variantkit tune` uses it if it has no model.
#include <math.h>

#include "../../os/os.h"
#include "trial.h"

enum { SIDE = 2048, PROMPT = 256, LAYERS = 32 };

// NAN if the device cannot multiply weights that lie in this buffer type.
static double time_product(ggml_backend_dev_t device, ggml_backend_t backend, ggml_backend_buffer_type_t for_weights,
                           enum ggml_type type, int columns) {
    struct trial trial = begin_trial();
    struct ggml_tensor *weights = add_input(&trial, type, SIDE, SIDE, 1)->tensor;
    struct ggml_tensor *input = add_input(&trial, GGML_TYPE_F32, SIDE, columns, 1)->tensor, *product = NULL;
    struct ggml_cgraph *graph = ggml_new_graph(trial.graph);
    // All go in one graph, as a model's layers do. Separate graphs would mostly measure a GPU's latency.
    for (int i = 0; i < (columns == 1 ? LAYERS : 1); i++) {
        ggml_build_forward_expand(graph, product = ggml_mul_mat(trial.graph, weights, input));
    }
    allocate(&trial, for_weights, ggml_backend_dev_buffer_type(device));
    double seconds = NAN;
    if (ggml_backend_dev_supports_op(device, product)) {
        upload(&trial);
        ggml_backend_graph_compute(backend, graph);  // the first run compiles shaders and faults pages in
        const double start = os_seconds();
        ggml_backend_graph_compute(backend, graph);
        seconds = os_seconds() - start;
    }
    end_trial(&trial);
    return seconds;
}

double time_products(ggml_backend_dev_t device, ggml_backend_t backend, ggml_backend_buffer_type_t *extras) {
    static const enum ggml_type TYPES[] = {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0};
    double total = 0;
    for (size_t type = 0; type < sizeof TYPES / sizeof *TYPES; type++) {
        for (int columns = 1; columns <= PROMPT; columns *= PROMPT) {
            // As an engine does: the first extra buffer type that takes the weights, or else the usual one.
            double seconds = NAN;
            for (size_t i = 0; extras && extras[i] && isnan(seconds); i++) {
                seconds = time_product(device, backend, extras[i], TYPES[type], columns);
            }
            if (isnan(seconds)) seconds = time_product(device, backend, ggml_backend_dev_buffer_type(device), TYPES[type], columns);
            total += seconds;
        }
    }
    return total;
}
