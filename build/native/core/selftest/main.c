// variantkit-selftest [BACKEND [THREADS]]: runs every operator case on each
// device of a ggml backend. With no backend it only makes the loader's checks;
// with a thread count it times the devices instead.
//
// Prints tab-separated events, each flushed at once, so that a crash shows which case caused it:
//   device NAME DESCRIPTION | start CASE | error NMSE | missing | optional | skipped | seconds S | done
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "trial.h"

#define MAX_ERROR 5e-4  // the bound of ggml's own backend tests

static bool supports(ggml_backend_dev_t device, struct ggml_cgraph *graph) {
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        if (!ggml_backend_dev_supports_op(device, ggml_graph_node(graph, i))) return false;
    }
    return true;
}

// The normalised mean squared error of the backend's answer.
static double compute(ggml_backend_t backend, struct trial *trial, struct ggml_cgraph *graph, struct ggml_tensor *result) {
    upload(trial);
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
    struct trial trial = begin_trial();
    struct ggml_tensor *result = test->build(&trial, test);
    struct ggml_cgraph *graph = ggml_new_graph(trial.graph);
    ggml_build_forward_expand(graph, result);
    allocate(&trial, extra ? extra : usual, usual);

    bool passed = extra || test->kind == FUSED;
    if (supports(device, graph)) {
        const double error = compute(backend, &trial, graph, result);
        passed = error <= MAX_ERROR;
        printf("error\t%g\n", error);
    } else {
        puts(extra ? "skipped" : test->kind == FUSED ? "optional" : "missing");
    }

    end_trial(&trial);
    return passed;
}

static bool run_cases(ggml_backend_dev_t device, ggml_backend_t backend, ggml_backend_buffer_type_t *extras) {
    bool passed = true;
    for (const struct operator_case *test = OPERATOR_CASES; test->name; test++) {
        passed &= run_case(device, backend, test, NULL);
        for (size_t i = 0; test->kind == REPACKABLE && extras && extras[i]; i++) {
            passed &= run_case(device, backend, test, extras[i]);
        }
    }
    return passed;
}

static bool run_device(ggml_backend_reg_t registry, ggml_backend_dev_t device, int timed_threads) {
    printf("device\t%s\t%s\n", ggml_backend_dev_name(device), ggml_backend_dev_description(device));
    ggml_backend_t backend = ggml_backend_dev_init(device, NULL);
    if (!backend) return false;
    ggml_backend_set_n_threads_t set_threads =
        (ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads");
    if (set_threads) set_threads(backend, timed_threads ? timed_threads : 2);
    // The repacked and AMX kernels run only on weights in these buffer types.
    ggml_backend_dev_get_extra_bufts_t list_extras =
        (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(registry, "ggml_backend_dev_get_extra_bufts");
    ggml_backend_buffer_type_t *extras = list_extras ? list_extras(device) : NULL;
    if (timed_threads) printf("seconds\t%g\n", time_products(device, backend, extras));
    const bool passed = timed_threads || run_cases(device, backend, extras);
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
    for (size_t i = 0; i < count; i++) {
        passed &= run_device(registry, ggml_backend_reg_dev_get(registry, i), argc > 2 ? atoi(argv[2]) : 0);
    }
    puts("done");
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
