// Runs each operator case on one device, with the weights in every kind of memory that the device computes from.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "selftest.h"

enum { PAGE = 1 << 16 };  // a multiple of every system's page

static bool supports(const struct device *device, struct ggml_cgraph *graph) {
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        if (!ggml_backend_dev_supports_op(device->handle, ggml_graph_node(graph, i))) return false;
    }
    return true;
}

// Some GPUs round the activations to the weights' own 4 or 8 bits. These are the limits of ggml's tests for them.
static double limit_on(const struct device *device, const struct operator_case *test) {
    const char *type = ggml_get_type_traits(test->type)->type_name;
    if (test->limit < ROUNDED) return test->limit;
    if (strstr(type, "fp4") && has_feature(device->registry, "BLACKWELL_NATIVE_FP4")) return 2e-2;
    if (strstr(type, "f8_") && has_feature(device->registry, "NATIVE_FP8")) return 5e-3;
    return test->limit;
}

static void compute(const struct device *device, const struct operator_case *test, struct ggml_cgraph *graph, Value result) {
    const bool is_computed = ggml_backend_graph_compute(device->backend, graph) == GGML_STATUS_SUCCESS;
    report_error(is_computed ? download_error(result) : NAN, limit_on(device, test));
}

static void run_in_own_memory(const struct device *device, const struct operator_case *test) {
    report_start("%s", test->name);
    if (test->needs && !has_function(test->needs)) {
        report_unsupported("skipped");
        return;
    }
    struct trial trial = begin_trial();
    store_weights_in(&trial, device->memory);
    Value result = test->build(&trial, test);
    struct ggml_cgraph *graph = graph_of(&trial, result);
    allocate_weights(&trial);
    allocate_graph(&trial, device->memory);
    if (supports(device, graph)) {
        upload(&trial);
        compute(device, test, graph, result);
    } else {
        report_unsupported(test->flags & REQUIRED ? "missing" : test->flags & WANTED ? "optional" : "skipped");
    }
    end_trial(&trial);
}

// Most of these buffer types take few types of weights, so the rest are not reported.
static void run_in_other_memory(const struct device *device, const struct operator_case *test, ggml_backend_buffer_type_t memory) {
    struct trial trial = begin_trial();
    store_weights_in(&trial, memory);
    Value result = test->build(&trial, test);
    struct ggml_cgraph *graph = graph_of(&trial, result);
    allocate_weights(&trial);
    allocate_graph(&trial, device->memory);
    if (supports(device, graph)) {
        report_start("%s in %s", test->name, ggml_backend_buft_name(memory));
        upload(&trial);
        compute(device, test, graph, result);
    }
    end_trial(&trial);
}

static void run_in_mapped_memory(const struct device *device, const struct operator_case *test) {
    struct trial trial = begin_trial();
    store_weights_in(&trial, NULL);
    Value result = test->build(&trial, test), weights = result;
    while (weights->previous) weights = weights->previous;
    const size_t size = (ggml_nbytes(weights->tensor) / PAGE + 1) * PAGE;
    char *memory = calloc(size + PAGE, 1), *pages = memory + PAGE - (uintptr_t)memory % PAGE;
    memcpy(pages, weights->bytes, ggml_nbytes(weights->tensor));
    free(weights->bytes);
    weights->bytes = NULL;  // a mapped file is never uploaded
    struct ggml_cgraph *graph = graph_of(&trial, result);
    if ((trial.stores[0].buffer = map_tensor(device->handle, weights->tensor, pages, size))) {
        allocate_weights(&trial);
        allocate_graph(&trial, device->memory);
        if (supports(device, graph)) {
            report_start("%s in mapped memory", test->name);
            upload(&trial);
            compute(device, test, graph, result);
        }
    }
    end_trial(&trial);
    free(memory);
}

static void run_case(const struct device *device, const struct operator_case *test) {
    run_in_own_memory(device, test);
    struct operator_case repacked = *test;
    repacked.limit = fmax(test->limit, ROUNDED);  // KleidiAI rounds the weights again as it repacks them
    for (size_t i = 0; test->flags & WEIGHTS && device->extras && device->extras[i]; i++) {
        run_in_other_memory(device, &repacked, device->extras[i]);
    }
    if (!(test->flags & HOST_MEMORY)) return;
    // An integrated GPU reads pinned memory in place.
    if (device->host_memory && ggml_backend_dev_supports_buft(device->handle, device->host_memory)) {
        run_in_other_memory(device, test, device->host_memory);
    }
    run_in_mapped_memory(device, test);
}

static void run_for_each_type(const struct device *device, const struct operator_case *pattern) {
    for (int type = 0, count = count_types(); type < count; type++) {
        if (!is_weight_type((enum ggml_type)type)) continue;
        char name[128];
        struct operator_case test = *pattern;
        test.type = (enum ggml_type)type;
        test.name = name;
        snprintf(name, sizeof name, "%s, %s", pattern->name, ggml_get_type_traits(test.type)->type_name);
        run_case(device, &test);
    }
}

static void run_with_whole_batch(const struct device *device, const struct operator_case *pattern) {
    enum { BATCH = 512 };
    char name[128];
    struct operator_case test = *pattern;
    test.columns = BATCH;
    test.name = name;
    snprintf(name, sizeof name, "%s, %d tokens", pattern->name, BATCH);
    run_case(device, &test);
}

void test_operators(const struct device *device, bool large) {
    for (const struct operator_case *test = OPERATOR_CASES; test->name; test++) {
        if (test->flags & CPU_ONLY && !device->is_cpu) continue;
        if ((bool)(test->flags & LARGE) == large) run_case(device, test);
        if (large && test->flags & ANY_BATCH) run_with_whole_batch(device, test);
    }
    for (const struct operator_case *test = CASES_FOR_EACH_TYPE; test->name; test++) {
        if ((bool)(test->flags & LARGE) == large) run_for_each_type(device, test);
    }
}
