// One graph with its inputs and its memory. Each tensor in it comes with the numbers that it should hold.
#pragma once

#include <string.h>

#include "numbers.h"

enum { MAX_DEVICES = 15 };  // ggml's scheduler takes these and the CPU

struct shape { int width, height, depth; };

typedef struct value {
    Tensor tensor;
    enum ggml_type type;
    struct shape shape;
    float *numbers;  // row after row, whatever the tensor's strides are
    void *bytes;     // what to upload, for an input
    struct value *previous;
} *Value;

struct trial {
    Context graph;
    ggml_backend_buffer_t graph_buffer;
    struct store {
        Context context;
        ggml_backend_buffer_type_t type;
        ggml_backend_buffer_t buffer;
        bool has_weights;
    } stores[MAX_DEVICES + 2];
    int store_count;
    Value newest;
    uint64_t seed;
};

static inline size_t row_count(Value value) { return (size_t)value->shape.height * value->shape.depth; }
static inline size_t number_count(Value value) { return row_count(value) * value->shape.width; }
static inline float *row_of(Value value, size_t row, size_t plane) {
    return value->numbers + (plane * value->shape.height + row) * value->shape.width;
}

struct trial begin_trial(void);
void end_trial(struct trial *trial);

// The weights that follow lie in this type of buffer.
void store_weights_in(struct trial *trial, ggml_backend_buffer_type_t type);
Value random_weights(struct trial *trial, enum ggml_type type, struct shape shape);
Value random_input(struct trial *trial, enum ggml_type type, struct shape shape);
// The caller writes the numbers of a blank input or of a result. They start as zeros.
Value blank_input(struct trial *trial, enum ggml_type type, struct shape shape);
Value new_result(struct trial *trial, Tensor tensor, enum ggml_type type, struct shape shape);

#define FOR_ROWS(value, row, plane)                            \
    for (int plane = 0; plane < (value)->shape.depth; plane++) \
        for (int row = 0; row < (value)->shape.height; row++)

static inline size_t row_bytes(Value value) { return (size_t)value->shape.width * sizeof(float); }

static inline Value result_like(struct trial *trial, Tensor tensor, Value input) {
    return new_result(trial, tensor, GGML_TYPE_F32, input->shape);
}

static inline Value same_numbers(Value result, Value input) {
    memcpy(result->numbers, input->numbers, number_count(input) * sizeof(float));
    return result;
}

struct ggml_cgraph *graph_of(struct trial *trial, Value result);
void allocate_weights(struct trial *trial);
void allocate_graph(struct trial *trial, ggml_backend_buffer_type_t type);
void upload(const struct trial *trial);

// The normalised mean squared error, or a share of the worst number's if that is more. NAN if any number is.
double error_in(Value expected, const float *got);
double download_error(Value result);
