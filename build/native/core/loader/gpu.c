// Loads the GPU part that was installed, or the best in the table, and checks its devices.
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>

#include "choice.h"
#include "launch.h"
#include "module.h"
#include "settings.h"

struct failure { const char *part; char reason[MAX_REASON]; bool is_for_want_of_cpu; };

static bool is_software(const char *device) {
    FOR_EACH(setting, "software") {
        if (strstr(device, setting->value)) return true;
    }
    return false;
}

// By its whole name: an "RTX 3060 Ti" is not an "RTX 3060".
static bool is_proven(const char *device) {
    FOR_EACH(setting, "proven") {
        if (strcmp(device, setting->value) == 0) return true;
    }
    return false;
}

static bool has_devices(ggml_backend_reg_t backend, char *reason) {
    const size_t count = ggml_backend_reg_dev_count(backend);
    snprintf(reason, MAX_REASON, "no device was found");
    for (size_t i = 0; i < count; i++) {
        const char *device = ggml_backend_dev_description(ggml_backend_reg_dev_get(backend, i));
        if (is_software(device)) {
            snprintf(reason, MAX_REASON, "%s is software, not a GPU", device);
            return false;
        }
        if (value_of("proven") && !is_proven(device)) say("this install was not tested on %s. %s", device, remedy("verify"));
    }
    return count > 0;
}

// run.sh gives its programs a search path, and the variables of a part that is known beforehand.
static void do_what_launcher_did_not(void) {
    if (!is_own_program() || value_of("probe")) set_gpu_variables();
    if (!is_own_program()) preload_vendor_libraries();
}

// The one that the `gpu` line names. Its name is left in `failure` either way.
static ggml_backend_reg_t load_part(struct failure *failure) {
    char *words = value_of("gpu");
    failure->part = words ? strsep(&words, " ") : "the GPU";
    const char *name = strsep(&words, " ");
    if (!cpu_runs(words, failure->reason)) {
        failure->is_for_want_of_cpu = words;
        return NULL;
    }
    ggml_backend_reg_t backend = load_module(words, name, do_what_launcher_did_not, failure->reason);
    if (!backend || has_devices(backend, failure->reason)) return backend;
    ggml_backend_unload(backend);
    return NULL;
}

// A machine with no GPU is no failure, unless one is required.
static ggml_backend_reg_t load_from_table(struct failure *first) {
    while (choose_next_gpu()) {
        struct failure own = {0};
        ggml_backend_reg_t backend = load_part(&own);
        if (backend) {
            if (first->part && !first->is_for_want_of_cpu) {
                say("cannot use %s: %s. Using %s. %s", first->part, first->reason, own.part, remedy("verify"));
            }
            if (chosen_device_trouble()) say("%s.", chosen_device_trouble());
            return backend;
        }
        if (!first->part) *first = own;
    }
    const char *reason = device_trouble() ? device_trouble() : value_of("required") ? absence() : NULL;
    if (reason && !first->part) {
        first->part = "the GPU";
        snprintf(first->reason, MAX_REASON, "%s", reason);
    }
    return NULL;
}

bool load_gpu(ggml_backend_reg_t *loaded) {
    struct failure failure = {0};
    if (value_of("probe")) {
        *loaded = load_from_table(&failure);
    } else if (value_of("gpu")) {
        *loaded = load_part(&failure);
    } else if (value_of("unsettled")) {
        failure = (struct failure){"the GPU", "this install has not been matched to this machine's GPU", false};
    }
    if (*loaded || !failure.part) return true;
    const char *outcome = !value_of("required") ? "Using the CPU."
                          : value_of("exported") ? "It was exported with --gpu, so the CPU is not used instead."
                                                 : "It was installed with --gpu, so the CPU is not used instead.";
    say("cannot use %s: %s. %s %s", failure.part, failure.reason, outcome, remedy("verify"));
    return !value_of("required");
}
