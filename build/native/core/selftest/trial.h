// One operator with its inputs, and the answer that plain loops give for them.
#pragma once

#include "../ggml_api.h"

enum { MAX_INPUTS = 3 };

struct trial {
    struct ggml_context *weights;  // the first input, which may live in an extra buffer type
    struct ggml_context *graph;    // everything else
    struct input { struct ggml_tensor *tensor; void *bytes; float *values; } inputs[MAX_INPUTS];
    int input_count;
    double *expected;
    ggml_backend_buffer_t buffers[2];
};

struct trial begin_trial(void);
const struct input *add_input(struct trial *trial, enum ggml_type type, int width, int height, int depth);
void allocate(struct trial *trial, ggml_backend_buffer_type_t for_weights, ggml_backend_buffer_type_t for_rest);
void upload(const struct trial *trial);
void end_trial(struct trial *trial);

// Seconds for a fixed mix of matrix products, like those of reading a prompt and generating.
double time_products(ggml_backend_dev_t device, ggml_backend_t backend, ggml_backend_buffer_type_t *extras);

struct operator_case {
    const char *name;
    struct ggml_tensor *(*build)(struct trial *, const struct operator_case *);
    enum ggml_type weight_type;
    int columns;    // 1 takes the matrix-vector kernels; more take the matrix-matrix ones
    enum { PLAIN, REPACKABLE, FUSED } kind;  // a device may lack a FUSED operator, as engines can do without it
};

// Ends with an entry that has no name.
extern const struct operator_case OPERATOR_CASES[];
