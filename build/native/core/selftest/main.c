// variantkit-selftest [BACKEND [THREADS]]: tests each device of a ggml backend, and then the devices together.
// With no backend it only makes the loader's checks. With a thread count it times the devices instead.
//
// It prints tab-separated events, each flushed at once, so that a crash shows which case caused it:
//   device NAME DESCRIPTION       the cases that follow run on this device
//   start CASE                    followed by its result, which is one of the next two lines
//   limit LIMIT, then error ERROR
//   missing | optional | skipped
//   together                      the cases that follow use more than one device
//   seconds SECONDS
//   done
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../os/os.h"
#include "selftest.h"

enum { TEST_THREADS = 2, SECONDS_WORTH_A_FULL_REPORT = 60 };

static bool has_failed;
static double start_time;

void report_start(const char *format, ...) {
    char name[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    printf("start\t%s\n", name);
}

void report_error(double error, double limit) {
    printf("limit\t%g\nerror\t%g\n", limit, error);
    has_failed |= !(error <= limit);
    // Some drivers take seconds to compile each case's shaders, and the verdict can no longer change.
    if (has_failed && os_seconds() - start_time > SECONDS_WORTH_A_FULL_REPORT) {
        puts("done");
        _Exit(EXIT_FAILURE);
    }
}

void report_unsupported(const char *event) {
    puts(event);
    has_failed |= strcmp(event, "missing") == 0;
}

static void report_device(ggml_backend_dev_t device) {
    printf("device\t%s\t%s\n", ggml_backend_dev_name(device), ggml_backend_dev_description(device));
}

// A device that does not start ends the self-test.
static struct device start_device(ggml_backend_reg_t registry, size_t index, int threads) {
    ggml_backend_dev_t handle = ggml_backend_reg_dev_get(registry, index);
    struct device device = {.registry = registry, .handle = handle, .backend = ggml_backend_dev_init(handle, NULL)};
    if (!device.backend) {
        fprintf(stderr, "%s did not start\n", ggml_backend_dev_name(handle));
        exit(EXIT_FAILURE);
    }
    device.is_cpu = registry == ggml_backend_reg_by_name("CPU");
    device.memory = ggml_backend_dev_buffer_type(handle);
    device.host_memory = ggml_backend_dev_host_buffer_type(handle);
    ggml_backend_set_n_threads_t set_threads =
        (ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads");
    if (set_threads) set_threads(device.backend, threads);
    ggml_backend_dev_get_extra_bufts_t list_extras =
        (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(registry, "ggml_backend_dev_get_extra_bufts");
    device.extras = list_extras ? list_extras(handle) : NULL;
    return device;
}

static void time_devices(ggml_backend_reg_t registry, size_t count, int threads) {
    for (size_t i = 0; i < count; i++) {
        report_device(ggml_backend_reg_dev_get(registry, i));
        const struct device device = start_device(registry, i, threads);
        printf("seconds\t%g\n", time_products(&device));
        ggml_backend_free(device.backend);
    }
}

static void test_together(const struct device *devices, size_t count, const struct device *cpu) {
    puts("together");
    for (const struct device *from = devices; from < devices + count; from++) {
        report_device(from->handle);
        for (const struct device *to = devices; to < devices + count; to++) {
            if (to != from) test_copies(from, to);
        }
    }
    if (cpu) test_transformer(devices, (int)count, cpu);
}

static void test_devices(ggml_backend_reg_t registry, size_t count) {
    ggml_backend_reg_t cpus = ggml_backend_reg_by_name("CPU");
    const bool has_cpu = cpus && ggml_backend_reg_dev_count(cpus) > 0;
    const struct device cpu = has_cpu ? start_device(cpus, 0, TEST_THREADS) : (struct device){0};
    struct device *devices = calloc(count, sizeof *devices);
    for (size_t i = 0; i < count; i++) {
        report_device(ggml_backend_reg_dev_get(registry, i));
        devices[i] = start_device(registry, i, TEST_THREADS);
        test_operators(&devices[i], false);
        if (has_cpu && !devices[i].is_cpu) test_transfers(&devices[i], &cpu);
        if (!devices[i].is_cpu) test_operators(&devices[i], true);
        if (has_cpu) test_transformer(&devices[i], 1, &cpu);
    }
    if (count > 1) test_together(devices, count, has_cpu ? &cpu : NULL);
    for (size_t i = 0; i < count; i++) ggml_backend_free(devices[i].backend);
    if (has_cpu) ggml_backend_free(cpu.backend);
    free(devices);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    ggml_backend_load_all();
    if (argc < 2) return EXIT_SUCCESS;
    find_newer_functions();
    start_time = os_seconds();
    ggml_backend_reg_t registry = ggml_backend_reg_by_name(argv[1]);
    const size_t count = registry ? ggml_backend_reg_dev_count(registry) : 0;
    const int timed_threads = argc > 2 ? atoi(argv[2]) : 0;
    if (timed_threads) {
        time_devices(registry, count, timed_threads);
    } else if (count) {
        test_devices(registry, count);
    }
    puts("done");
    return count && !has_failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
