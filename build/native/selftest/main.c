// variantkit-selftest [BACKEND]: runs every operator case on each device of a
// ggml backend. With no backend it only makes the loader's checks.
//
// Prints tab-separated events, each flushed so that a crash leaves its place:
//   device NAME DESCRIPTION | start CASE | error NMSE | missing | optional | skipped | done
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "trial.h"

#define MAX_ERROR 5e-4  // the bound of ggml's own backend tests

static struct ggml_context *new_context(void) {
    return ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
}

static bool supports(ggml_backend_dev_t device, struct ggml_cgraph *graph) {
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        if (!ggml_backend_dev_supports_op(device, ggml_graph_node(graph, i))) return false;
    }
    return true;
}

// The normalised mean squared error of the backend's answer.
static double compute(ggml_backend_t backend, struct trial *trial, struct ggml_cgraph *graph, struct ggml_tensor *result) {
    for (const struct input *input = trial->inputs; input < trial->inputs + trial->input_count; input++) {
        ggml_backend_tensor_set(input->tensor, input->bytes, 0, ggml_nbytes(input->tensor));
    }
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) return NAN;
    float *got = malloc(ggml_nbytes(result));
    ggml_backend_tensor_get(result, got, 0, ggml_nbytes(result));
    double error = 0, size = 0;
    for (int64_t i = 0; i < ggml_nelements(result); i++) {
        error += (got[i] - trial->expected[i]) * (got[i] - trial->expected[i]);
        size += trial->expected[i] * trial->expected[i];
    }
    free(got);
    return error / size;
}

static bool run_case(ggml_backend_dev_t device, ggml_backend_t backend, const struct operator_case *test,
                     ggml_backend_buffer_type_t extra) {
    ggml_backend_buffer_type_t usual = ggml_backend_dev_buffer_type(device);
    printf("start\t%s%s%s\n", test->name, extra ? " in " : "", extra ? ggml_backend_buft_name(extra) : "");
    struct trial trial = {.weights = new_context(), .graph = new_context()};
    struct ggml_tensor *result = test->build(&trial, test);
    struct ggml_cgraph *graph = ggml_new_graph(trial.graph);
    ggml_build_forward_expand(graph, result);
    ggml_backend_buffer_t weights = ggml_backend_alloc_ctx_tensors_from_buft(trial.weights, extra ? extra : usual);
    ggml_backend_buffer_t rest = ggml_backend_alloc_ctx_tensors_from_buft(trial.graph, usual);
    if (!weights || !rest) {
        fputs("the device could not allocate memory\n", stderr);
        exit(EXIT_FAILURE);
    }

    bool passed = extra || test->kind == FUSED;
    if (supports(device, graph)) {
        const double error = compute(backend, &trial, graph, result);
        passed = error <= MAX_ERROR;
        printf("error\t%g\n", error);
    } else {
        puts(extra ? "skipped" : test->kind == FUSED ? "optional" : "missing");
    }

    for (int i = 0; i < trial.input_count; i++) {
        free(trial.inputs[i].bytes);
        free(trial.inputs[i].values);
    }
    free(trial.expected);
    ggml_backend_buffer_free(weights);
    ggml_backend_buffer_free(rest);
    ggml_free(trial.weights);
    ggml_free(trial.graph);
    return passed;
}

static bool run_device(ggml_backend_reg_t registry, ggml_backend_dev_t device) {
    printf("device\t%s\t%s\n", ggml_backend_dev_name(device), ggml_backend_dev_description(device));
    ggml_backend_t backend = ggml_backend_dev_init(device, NULL);
    if (!backend) return false;
    // The repacked and AMX kernels run only on weights in these buffer types.
    ggml_backend_dev_get_extra_bufts_t list_extras =
        (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(registry, "ggml_backend_dev_get_extra_bufts");
    bool passed = true;
    for (const struct operator_case *test = OPERATOR_CASES; test->name; test++) {
        passed &= run_case(device, backend, test, NULL);
        if (!list_extras || test->kind != REPACKABLE) continue;
        for (ggml_backend_buffer_type_t *extra = list_extras(device); extra && *extra; extra++) {
            passed &= run_case(device, backend, test, *extra);
        }
    }
    ggml_backend_free(backend);
    return passed;
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    ggml_backend_load_all();
    if (argc < 2) return EXIT_SUCCESS;
    ggml_backend_reg_t registry = ggml_backend_reg_by_name(argv[1]);
    const size_t count = registry ? ggml_backend_reg_dev_count(registry) : 0;
    bool passed = count > 0;
    for (size_t i = 0; i < count; i++) passed &= run_device(registry, ggml_backend_reg_dev_get(registry, i));
    puts("done");
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
