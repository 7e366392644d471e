// The stages of the self-test. Each one reports its cases, and main.c describes the report.
#pragma once

#include "operators.h"

// Limits on the error. ggml's own backend tests allow products 5e-4, and most other operators 1e-7.
#define EXACT 0.0
#define PRECISE 1e-5  // leaves room for a result that is rounded to halves
#define ROUNDED 5e-4  // for 8-bit activations, and sums in halves
#define LONG_SUM 3e-3  // for sums of thousands of halves, and where a gate or a softmax magnifies the rounding

struct device {
    ggml_backend_reg_t registry;
    ggml_backend_dev_t handle;
    ggml_backend_t backend;
    bool is_cpu;
    ggml_backend_buffer_type_t memory;
    ggml_backend_buffer_type_t host_memory;  // pinned memory, or NULL
    ggml_backend_buffer_type_t *extras;      // ends with NULL; the repacked and AMX kernels run only on weights in these
};

struct operator_case {
    const char *name;
    Value (*build)(struct trial *, const struct operator_case *);
    enum ggml_type type;
    int width, rows, columns;  // a row's length, the rows of weights or of a cache, and the size of the batch
    double limit;
    int flags;
    int variant;        // its meaning is up to `build`
    const char *needs;  // a function that an older ggml lacks
};

enum {
    REQUIRED = 1,     // a device that lacks it is refused; any other operator falls to the CPU in a real run
    WANTED = 2,       // a device that lacks it gets a note
    LARGE = 4,        // no CPU takes another path at this size, so only other devices run it
    WEIGHTS = 8,      // it has weights, and also runs with them in each extra buffer type
    HOST_MEMORY = 16, // and with them in pinned and mapped memory
    ANY_BATCH = 32,   // it also runs as a LARGE case, with a whole batch of llama's as its columns
    CPU_ONLY = 64,    // no engine asks it of another device
};

// Both lists end with an entry that has no name. Each of the second runs for every type of weights.
extern const struct operator_case OPERATOR_CASES[], CASES_FOR_EACH_TYPE[];

void report_start(const char *format, ...);
void report_error(double error, double limit);
// `event` is missing, optional or skipped.
void report_unsupported(const char *event);

void test_operators(const struct device *device, bool large);
void test_transfers(const struct device *device, const struct device *cpu);
void test_copies(const struct device *from, const struct device *to);
// The layers are divided among the devices.
void test_transformer(const struct device *devices, int count, const struct device *cpu);

// Seconds for a fixed mix of matrix products, like those of reading a prompt and generating.
double time_products(const struct device *device);
