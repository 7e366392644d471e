// Replaces ggml's loader. It loads exactly the modules that variantkit.conf names.
// It checks the CPU before it opens a module, and checks a GPU module's devices afterwards.
#include "loader.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../cpu_features.h"
#include "../ggml_api.h"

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

// The sentence that ends a message. In an install, it names this command of variantkit's.
static const char *next_step(const char *command) {
    static char sentence[256];
    if (value_of("exported")) return "`variantkit doctor` on this machine says more.";
    snprintf(sentence, sizeof sentence, "Run: variantkit %s %s", command, value_of("engine"));
    return sentence;
}

// `words` is "FILE FLAG...", or NULL for a damaged line. On failure, here and below, `reason` says why.
static bool cpu_can_run(const char *words, char *reason) {
    if (!words) {
        snprintf(reason, MAX_REASON, "its line in %.1024s/variantkit.conf is damaged", own_directory());
        return false;
    }
    char flag[64];
    int length;
    for (words += strcspn(words, " "); sscanf(words, "%63s%n", flag, &length) == 1; words += length) {
        if (!cpu_has(flag)) {
            snprintf(reason, MAX_REASON, "this CPU lacks %s", flag);
            return false;
        }
    }
    return true;
}

static ggml_backend_reg_t load_module(char *words, const char *backend, void (*before_opening)(void), char *reason) {
    const char *file = next_field(&words, " ");
    snprintf(reason, MAX_REASON, "its %s backend did not start", backend);
    if (before_opening) before_opening();
    if (strcmp(file, LINKED_IN) == 0) return ggml_backend_reg_by_name(backend);
    char path[2 * OS_MAX_PATH];
    os_library_path(own_directory(), file, path, sizeof path);
    // Opened here first because ggml does not hand back the linker's error.
    void *module = os_open_library(path, OS_BIND_NOW);
    if (!module) {
        snprintf(reason, MAX_REASON, "%s", os_library_error());
        return NULL;
    }
    // A module may have this function, to act before ggml starts it. It is told whether the install
    // has been tested on a GPU. It returns NULL, or the reason why the module cannot be used.
    const char *(*prepare)(bool) = (const char *(*)(bool))os_find_symbol(module, "variantkit_prepare");
    const char *fault = prepare ? prepare(value_of("proven") != NULL) : NULL;
    if (fault) {
        snprintf(reason, MAX_REASON, "%s", fault);
        return NULL;
    }
    return ggml_backend_load(os_name_of_open_library(path));
}

// ---- The GPU

struct failure { const char *part; char reason[MAX_REASON]; bool is_cpu_too_old; };

static bool is_software(const char *device) {
    FOR_EACH(setting, "software") {
        if (strstr(device, setting->value)) return true;
    }
    return false;
}

// The whole name must match, because an "RTX 3060 Ti" is not an "RTX 3060".
static bool was_tested(const char *device) {
    FOR_EACH(setting, "proven") {
        if (strcmp(device, setting->value) == 0) return true;
    }
    return false;
}

// Each `driver` line is "SOURCE MARK". A source that cannot be read says nothing.
static bool has_driver_changed(void) {
    FOR_EACH(setting, "driver") {
        char source[256], tested[MAX_MARK], mark[MAX_MARK];
        if (sscanf(setting->value, "%255s %23s", source, tested) != 2) continue;
        if (read_driver_mark(source, mark) && strcmp(mark, tested) != 0) return true;
    }
    return false;
}

// The installer asks for those lines this way, because only this process knows which libraries the GPU uses.
static void show_driver_marks(const char *sources) {
    char source[256], mark[MAX_MARK];
    for (int length; sscanf(sources, "%255s%n", source, &length) == 1; sources += length) {
        if (read_driver_mark(source, mark)) say("driver %s %s", source, mark);
    }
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
        if (value_of("proven") && !was_tested(device)) say("this install was not tested on %s. %s", device, next_step("verify"));
    }
    if (count == 0) return false;
    if (getenv("VARIANTKIT_SHOW_DRIVERS")) show_driver_marks(getenv("VARIANTKIT_SHOW_DRIVERS"));
    if (has_driver_changed()) say("this install was not tested with this version of the GPU's driver. %s", next_step("verify"));
    return true;
}

// run.sh sets the search path for the engine's own programs. It sets the variables too, unless the part is chosen at launch.
static void finish_gpu_setup(void) {
    if (!is_own_program() || value_of("probe")) set_gpu_variables();
    if (!is_own_program()) preload_vendor_libraries();
}

// Loads the part that the `gpu` line names. It puts the part's name in `failure` even if it succeeds.
static ggml_backend_reg_t load_gpu_part(struct failure *failure) {
    char *words = value_of("gpu");
    failure->part = words ? next_field(&words, " ") : "the GPU";
    const char *name = next_field(&words, " ");
    if (!cpu_can_run(words, failure->reason)) {
        failure->is_cpu_too_old = words;
        return NULL;
    }
    ggml_backend_reg_t backend = load_module(words, name, finish_gpu_setup, failure->reason);
    if (!backend || has_devices(backend, failure->reason)) return backend;
    ggml_backend_unload(backend);
    return NULL;
}

// Tries the table's parts, best first. Having no GPU is a failure only if one is required.
static ggml_backend_reg_t load_from_table(struct failure *first) {
    while (choose_next_gpu()) {
        struct failure own = {0};
        ggml_backend_reg_t backend = load_gpu_part(&own);
        if (backend) {
            if (first->part && !first->is_cpu_too_old) {
                say("cannot use %s: %s. Using %s. %s", first->part, first->reason, own.part, next_step("verify"));
            }
            if (chosen_device_problem()) say("%s.", chosen_device_problem());
            return backend;
        }
        if (!first->part) *first = own;
    }
    const char *reason = device_problem() ? device_problem() : value_of("required") ? no_device_reason() : NULL;
    if (reason && !first->part) {
        first->part = "the GPU";
        snprintf(first->reason, MAX_REASON, "%s", reason);
    }
    return NULL;
}

// False if a GPU is required and none can be used.
static bool load_gpu(ggml_backend_reg_t *loaded) {
    struct failure failure = {0};
    if (value_of("probe")) {
        *loaded = load_from_table(&failure);
    } else if (value_of("gpu")) {
        *loaded = load_gpu_part(&failure);
    } else if (value_of("unsettled")) {
        failure = (struct failure){"the GPU", "this install has not been matched to this machine's GPU", false};
    }
    if (*loaded || !failure.part) return true;
    const char *outcome = !value_of("required") ? "Using the CPU."
                          : value_of("exported") ? "It was exported with --gpu, so the CPU is not used instead."
                                                 : "It was installed with --gpu, so the CPU is not used instead.";
    say("cannot use %s: %s. %s %s", failure.part, failure.reason, outcome, next_step("verify"));
    return !value_of("required");
}

// ---- The CPU

// Loads the first level under `key` that runs here, and names it in `level`. If none loads, `level` and `reason`
// describe the first that suits this CPU, or else the last.
static bool load_level(const char *key, const char **level, char *reason) {
    const char *broken = NULL;
    FOR_EACH(setting, key) {
        char *words = setting->value, own_reason[MAX_REASON];
        const char *name = next_field(&words, " ");
        const bool fits = cpu_can_run(words, own_reason);
        if (fits && load_module(words, "CPU", NULL, own_reason)) {
            if (broken) say("cannot use %s: %s. Using %s. %s", broken, reason, name, next_step("verify"));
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
        has_spare ? spare : "nothing, as no installed level runs here", next_step("upgrade"));
    return has_spare;
}

// Optional modules of packed binaries, such as BLAS and RPC.
static void load_helpers(void) {
    FOR_EACH(setting, "helper") {
        char path[2 * OS_MAX_PATH];
        os_library_path(own_directory(), setting->value, path, sizeof path);
        if (os_is_library_open(path)) continue;  // it is linked in
        if (os_open_library(path, OS_BIND_NOW)) {
            ggml_backend_load(os_name_of_open_library(path));
        } else {
            say("running without %s: %s.", setting->value, os_library_error());
        }
    }
}

// ---- What ggml and the engine call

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

static void load_or_exit(void) {
    is_loading = true;
    has_backends = load_modules();
    if (!has_backends && is_own_program()) exit(EXIT_UNAVAILABLE);
    is_loading = false;
}

void ggml_backend_load_all(void) {
    static os_once once = OS_ONCE_INIT;
    // A module that is starting may itself ask what is registered.
    if (!is_loading) os_run_once(&once, load_or_exit);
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
