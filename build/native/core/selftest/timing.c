// Times a device. This decides between an integrated GPU and the CPU, and `variantkit tune` uses it if it has no model.
#include <math.h>

#include "../../os/os.h"
#include "selftest.h"

enum { SIDE = 2048, PROMPT = 256, LAYERS = 32 };

// NAN if the device cannot multiply weights that lie in this buffer type.
static double time_product(const struct device *device, ggml_backend_buffer_type_t for_weights, enum ggml_type type, int columns) {
    struct trial trial = begin_trial();
    store_weights_in(&trial, for_weights);
    Tensor weights = random_weights(&trial, type, (struct shape){SIDE, SIDE, 1})->tensor;
    Tensor input = random_input(&trial, GGML_TYPE_F32, (struct shape){SIDE, columns, 1})->tensor, product = NULL;
    struct ggml_cgraph *graph = ggml_new_graph(trial.graph);
    // All go in one graph, as a model's layers do. Separate graphs would mostly measure a GPU's latency.
    for (int i = 0; i < (columns == 1 ? LAYERS : 1); i++) {
        ggml_build_forward_expand(graph, product = ggml_mul_mat(trial.graph, weights, input));
    }
    allocate_weights(&trial);
    allocate_graph(&trial, device->memory);
    double seconds = NAN;
    if (ggml_backend_dev_supports_op(device->handle, product)) {
        upload(&trial);
        ggml_backend_graph_compute(device->backend, graph);  // the first run compiles shaders and faults pages in
        const double start = os_seconds();
        ggml_backend_graph_compute(device->backend, graph);
        seconds = os_seconds() - start;
    }
    end_trial(&trial);
    return seconds;
}

double time_products(const struct device *device) {
    static const enum ggml_type TYPES[] = {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0};
    double total = 0;
    for (size_t type = 0; type < sizeof TYPES / sizeof *TYPES; type++) {
        for (int columns = 1; columns <= PROMPT; columns *= PROMPT) {
            // As an engine does: the first extra buffer type that takes the weights, or else the usual one.
            double seconds = NAN;
            for (size_t i = 0; device->extras && device->extras[i] && isnan(seconds); i++) {
                seconds = time_product(device, device->extras[i], TYPES[type], columns);
            }
            if (isnan(seconds)) seconds = time_product(device, device->memory, TYPES[type], columns);
            total += seconds;
        }
    }
    return total;
}
