// Replaces ggml's loader. It loads exactly the modules that variantkit.conf,
// beside this binary, names: after checking the CPU, and then the device.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "module.h"
#include "settings.h"

enum { EXIT_UNAVAILABLE = 69 };

static bool has_backends;
static _Thread_local bool is_loading;

// Loads the first level under `key` that runs here, and names it in `level`. If none does, `level` and `reason`
// tell of the first that should have, or else of the last.
static bool load_level(const char *key, const char **level, char *reason) {
    const char *broken = NULL;
    FOR_EACH(setting, key) {
        char *words = setting->value, own_reason[MAX_REASON];
        const char *name = strsep(&words, " ");
        const bool fits = cpu_runs(words, own_reason);
        if (fits && load_module(words, "CPU", NULL, own_reason)) {
            if (broken) say("cannot use %s: %s. Using %s. %s", broken, reason, name, remedy("verify"));
            *level = name;
            return true;
        }
        if (broken) continue;
        *level = name;
        strcpy(reason, own_reason);
        if (fits) broken = name;
    }
    return false;
}

static bool load_cpu(void) {
    char reason[MAX_REASON] = "none is installed", spare_reason[MAX_REASON];
    const char *level = "a CPU level", *spare;
    if (load_level("cpu", &level, reason)) return true;
    const bool has_spare = load_level("spare", &spare, spare_reason);
    say("cannot use %s: %s. Using %s. %s", level, reason,
        has_spare ? spare : "nothing, as no installed level runs here", remedy("upgrade"));
    return has_spare;
}

// Modules such as BLAS and RPC, which a package may bring and an engine works without.
static void load_helpers(void) {
    FOR_EACH(setting, "helper") {
        char path[2 * PATH_MAX];
        path_to_open(setting->value, path, sizeof path);
        if (dlopen(path, RTLD_LAZY | RTLD_NOLOAD)) continue;  // it is linked in
        if (dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
            ggml_backend_load(path);
        } else {
            say("running without %s: %s.", setting->value, dlerror());
        }
    }
}

// On failure no backend stays registered, so nothing can compute.
static bool load_modules(void) {
    if (!value_of("engine")) {
        say("cannot read %s/variantkit.conf. Install this engine with `variantkit install`.", own_directory());
        return false;
    }
    ggml_backend_reg_t gpu = NULL;
    if (load_gpu(&gpu) && load_cpu()) {
        load_helpers();
        return true;
    }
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
