#include "trial.h"

#include <stdio.h>
#include <stdlib.h>

struct trial begin_trial(void) {
    const struct ggml_init_params parameters = {.mem_size = 1 << 20, .no_alloc = true};
    return (struct trial){.weights = ggml_init(parameters), .graph = ggml_init(parameters)};
}

const struct input *add_input(struct trial *trial, enum ggml_type type, int width, int height, int depth) {
    struct ggml_context *context = trial->input_count == 0 ? trial->weights : trial->graph;
    struct input *made = &trial->inputs[trial->input_count++];
    const size_t count = (size_t)width * height * depth;
    made->tensor = ggml_new_tensor_3d(context, type, width, height, depth);
    made->bytes = malloc(ggml_nbytes(made->tensor));
    made->values = malloc(count * sizeof(float));
    fill_random(type, count, made->bytes, made->values);
    return made;
}

void allocate(struct trial *trial, ggml_backend_buffer_type_t for_weights, ggml_backend_buffer_type_t for_rest) {
    trial->buffers[0] = ggml_backend_alloc_ctx_tensors_from_buft(trial->weights, for_weights);
    trial->buffers[1] = ggml_backend_alloc_ctx_tensors_from_buft(trial->graph, for_rest);
    if (!trial->buffers[0] || !trial->buffers[1]) {
        fputs("the device could not allocate memory\n", stderr);
        exit(EXIT_FAILURE);
    }
}

void upload(const struct trial *trial) {
    for (const struct input *input = trial->inputs; input < trial->inputs + trial->input_count; input++) {
        ggml_backend_tensor_set(input->tensor, input->bytes, 0, ggml_nbytes(input->tensor));
    }
}

void end_trial(struct trial *trial) {
    for (int i = 0; i < trial->input_count; i++) {
        free(trial->inputs[i].bytes);
        free(trial->inputs[i].values);
    }
    free(trial->expected);
    ggml_backend_buffer_free(trial->buffers[0]);
    ggml_backend_buffer_free(trial->buffers[1]);
    ggml_free(trial->weights);
    ggml_free(trial->graph);
}
