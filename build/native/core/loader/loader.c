// Replaces ggml's loader. It loads exactly the modules that variantkit.conf,
// beside this binary, names: after checking the CPU, and then the device.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../cpu_features.h"
#include "../ggml_api.h"
#include "launch.h"
#include "settings.h"

enum { EXIT_UNAVAILABLE = 69, MAX_REASON = 2048 };
#define LINKED_IN "-"

static bool has_backends;
static _Thread_local bool is_loading;

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("variantkit: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

// `words` is "FILE FLAG...". On failure, `reason` says why.
static ggml_backend_reg_t load_module(char *words, const char *backend, void (*before_opening)(void), char *reason) {
    if (!words) {
        snprintf(reason, MAX_REASON, "its line in %.1024s/variantkit.conf is damaged", own_directory());
        return NULL;
    }
    const char *file = strsep(&words, " ");
    for (const char *flag; (flag = strsep(&words, " "));) {
        if (!cpu_has(flag)) {
            snprintf(reason, MAX_REASON, "this CPU lacks %s", flag);
            return NULL;
        }
    }
    snprintf(reason, MAX_REASON, "its %s backend did not start", backend);
    if (before_opening) before_opening();
    if (strcmp(file, LINKED_IN) == 0) return ggml_backend_reg_by_name(backend);
    char path[2 * PATH_MAX];
    path_to_open(file, path, sizeof path);
    // Opened here first because ggml does not hand back the linker's error.
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module) {
        snprintf(reason, MAX_REASON, "%s", dlerror());
        return NULL;
    }
    // A runtime may compile this into its module, to act before ggml does. It is told whether
    // the install has been proven on some device, and returns NULL or a fault.
    const char *(*prepare)(bool) = (const char *(*)(bool))dlsym(module, "variantkit_prepare");
    const char *fault = prepare ? prepare(value_of("proven") != NULL) : NULL;
    if (fault) {
        snprintf(reason, MAX_REASON, "%s", fault);
        return NULL;
    }
    return ggml_backend_load(path);
}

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
        if (value_of("proven") && !is_proven(device)) {
            say("this install was not tested on %s. Run: variantkit verify %s", device, value_of("engine"));
        }
    }
    return count > 0;
}

static void stand_in_for_launcher(void) {
    set_gpu_variables();
    preload_vendor_libraries();
}

// False if the GPU is required and cannot be used.
static bool load_gpu(ggml_backend_reg_t *loaded) {
    char *words = value_of("gpu");
    char reason[MAX_REASON] = "this install has not been matched to this machine's GPU";
    const char *part = "the GPU";
    if (words) {
        part = strsep(&words, " ");
        const char *name = strsep(&words, " ");
        ggml_backend_reg_t backend = load_module(words, name, is_own_program() ? NULL : stand_in_for_launcher, reason);
        if (backend && has_devices(backend, reason)) {
            *loaded = backend;
            return true;
        }
        if (backend) ggml_backend_unload(backend);
    } else if (!value_of("unsettled")) {
        return true;
    }
    const bool required = value_of("required");
    say("cannot use %s: %s. %s Run: variantkit verify %s", part, reason,
        required ? "It was installed with --gpu, so the CPU is not used instead." : "Using the CPU.",
        value_of("engine"));
    return !required;
}

// Loads the first level under `key` that runs here. Otherwise `level` and `reason` tell of the last.
static bool load_level(const char *key, const char **level, char *reason) {
    FOR_EACH(setting, key) {
        char *words = setting->value;
        *level = strsep(&words, " ");
        if (load_module(words, "CPU", NULL, reason)) return true;
    }
    return false;
}

static bool load_cpu(void) {
    char reason[MAX_REASON] = "none is installed", spare_reason[MAX_REASON];
    const char *level = "a CPU level", *spare;
    if (load_level("cpu", &level, reason)) return true;
    const bool has_spare = load_level("spare", &spare, spare_reason);
    say("cannot use %s: %s. Using %s. Run: variantkit upgrade %s", level, reason,
        has_spare ? spare : "nothing, as no installed level runs here", value_of("engine"));
    return has_spare;
}

// On failure no backend stays registered, so nothing can compute.
static bool load_modules(void) {
    if (!value_of("engine")) {
        say("cannot read %s/variantkit.conf. Install this engine with `variantkit install`.", own_directory());
        return false;
    }
    ggml_backend_reg_t gpu = NULL;
    if (load_gpu(&gpu) && load_cpu()) return true;
    if (gpu) ggml_backend_unload(gpu);
    return false;
}

static void load_or_give_up(void) {
    is_loading = true;
    has_backends = load_modules();
    if (!has_backends && is_own_program()) exit(EXIT_UNAVAILABLE);
    is_loading = false;
}

void ggml_backend_load_all(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    // A module that is starting may itself ask what is registered.
    if (!is_loading) pthread_once(&once, load_or_give_up);
}

void ggml_backend_load_all_from_path(const char *ignored) {
    (void)ignored;
    ggml_backend_load_all();
}

// ggml calls this before it lists backends or devices. Programs written for a build
// with its backends linked in, as most bindings are, never ask for them to be loaded.
void variantkit_load_on_demand(void) {
    if (!is_own_program()) ggml_backend_load_all();
}

// The functions that a recipe lists under library.guards call this first.
__attribute__((visibility("default"))) bool variantkit_can_compute(const char *caller) {
    ggml_backend_load_all();
    if (!has_backends) say("%s fails, as no backend could be loaded.", caller);
    return has_backends;
}
