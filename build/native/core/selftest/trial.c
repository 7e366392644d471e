#include "trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// One number may be eight times as far off as the limit allows on average. So a large result cannot hide a wrong row.
enum { WORST_NUMBER_ALLOWANCE = 8 * 8 };

static Context new_context(void) { return ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true}); }

// A case has the same inputs on every machine, whichever cases ran before it.
struct trial begin_trial(void) { return (struct trial){.graph = new_context(), .seed = 1}; }

void end_trial(struct trial *trial) {
    for (Value value = trial->newest, previous; value; value = previous) {
        previous = value->previous;
        if (value->bytes != value->numbers) free(value->bytes);
        free(value->numbers);
        free(value);
    }
    for (struct store *store = trial->stores; store < trial->stores + trial->store_count; store++) {
        ggml_backend_buffer_free(store->buffer);
        ggml_free(store->context);
    }
    ggml_backend_buffer_free(trial->graph_buffer);
    ggml_free(trial->graph);
}

static void *allocated(void *memory) {
    if (memory) return memory;
    fputs("the device could not allocate memory\n", stderr);
    exit(EXIT_FAILURE);
}

Value new_result(struct trial *trial, Tensor tensor, enum ggml_type type, struct shape shape) {
    Value value = allocated(malloc(sizeof *value));
    *value = (struct value){.tensor = tensor, .type = type, .shape = shape, .previous = trial->newest};
    value->numbers = allocated(calloc(number_count(value), sizeof(float)));
    return trial->newest = value;
}

static Value new_tensor(struct trial *trial, Context context, enum ggml_type type, struct shape shape) {
    Value value = new_result(trial, ggml_new_tensor_3d(context, type, shape.width, shape.height, shape.depth), type, shape);
    value->bytes = type == GGML_TYPE_F32 ? value->numbers : allocated(malloc(ggml_nbytes(value->tensor)));
    return value;
}

static Value randomised(struct trial *trial, Value value) {
    fill_random(&trial->seed, value->type, number_count(value), value->bytes, value->numbers);
    return value;
}

void store_weights_in(struct trial *trial, ggml_backend_buffer_type_t type) {
    trial->stores[trial->store_count++] = (struct store){.context = new_context(), .type = type};
}

Value random_weights(struct trial *trial, enum ggml_type type, struct shape shape) {
    struct store *store = &trial->stores[trial->store_count - 1];
    store->has_weights = true;
    return randomised(trial, new_tensor(trial, store->context, type, shape));
}

Value blank_input(struct trial *trial, enum ggml_type type, struct shape shape) {
    Value value = new_tensor(trial, trial->graph, type, shape);
    ggml_set_input(value->tensor);
    return value;
}

Value random_input(struct trial *trial, enum ggml_type type, struct shape shape) {
    return randomised(trial, blank_input(trial, type, shape));
}

struct ggml_cgraph *graph_of(struct trial *trial, Value result) {
    struct ggml_cgraph *graph = ggml_new_graph(trial->graph);
    ggml_set_output(result->tensor);
    ggml_build_forward_expand(graph, result->tensor);
    return graph;
}

void allocate_weights(struct trial *trial) {
    for (struct store *store = trial->stores; store < trial->stores + trial->store_count; store++) {
        if (!store->has_weights) continue;
        if (!store->buffer) store->buffer = allocated(ggml_backend_alloc_ctx_tensors_from_buft(store->context, store->type));
        ggml_backend_buffer_set_usage(store->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    }
}

void allocate_graph(struct trial *trial, ggml_backend_buffer_type_t type) {
    trial->graph_buffer = allocated(ggml_backend_alloc_ctx_tensors_from_buft(trial->graph, type));
    // The memory may still hold the right answer from an earlier case.
    ggml_backend_buffer_clear(trial->graph_buffer, 0);
}

void upload(const struct trial *trial) {
    for (Value value = trial->newest; value; value = value->previous) {
        if (value->bytes) ggml_backend_tensor_set(value->tensor, value->bytes, 0, ggml_nbytes(value->tensor));
    }
}

double error_in(Value expected, const float *got) {
    const size_t count = number_count(expected);
    double total = 0, worst = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        const double right = expected->numbers[i], square = (got[i] - right) * (got[i] - right);
        total += square;
        size += right * right;
        if (square > worst) worst = square;
    }
    return isnan(total) ? NAN : fmax(total, worst * (double)count / WORST_NUMBER_ALLOWANCE) / size;
}

double download_error(Value result) {
    void *bytes = allocated(calloc(ggml_nbytes(result->tensor), 1));
    float *got = result->type == GGML_TYPE_F32 ? bytes : allocated(malloc(number_count(result) * sizeof *got));
    ggml_backend_tensor_get(result->tensor, bytes, 0, ggml_nbytes(result->tensor));
    if (got != bytes) decode(result->type, number_count(result), bytes, got);
    const double error = error_in(result, got);
    if (got != bytes) free(got);
    free(bytes);
    return error;
}
