// Replaces ggml's loader. It loads exactly the modules that variantkit.conf,
// beside this binary, names: after checking the CPU, and then the device.
// docs/formats.md describes that file.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cpu_features.h"
#include "ggml_api.h"

enum { EXIT_UNAVAILABLE = 69, MAX_SETTINGS = 256, MAX_TEXT = 1 << 16, MAX_REASON = 2048 };
#define LINKED_IN "-"

static char directory[PATH_MAX];
static struct setting { const char *key; char *value; } settings[MAX_SETTINGS + 1];

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("variantkit: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

// Runs at start-up, before the engine can change directory.
__attribute__((constructor)) static void read_settings(void) {
    static char text[MAX_TEXT];
    char path[PATH_MAX + 32];
    Dl_info self;
    if (!dladdr(directory, &self) || !realpath(self.dli_fname, directory)) return;
    *strrchr(directory, '/') = '\0';
    snprintf(path, sizeof path, "%s/variantkit.conf", directory);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || read(file, text, sizeof text - 1) < 0) return;
    // Held until exit: it tells `variantkit gc` that this install is running.
    flock(file, LOCK_SH | LOCK_NB);
    char *rest = text, *line;
    for (size_t count = 0; count < MAX_SETTINGS && (line = strsep(&rest, "\n"));) {
        const char *key = strsep(&line, " ");
        if (line) settings[count++] = (struct setting){key, line};
    }
}

static const struct setting *next(const struct setting *from, const char *key) {
    while (from->key && strcmp(from->key, key) != 0) from++;
    return from->key ? from : NULL;
}

#define FOR_EACH(setting, key) \
    for (const struct setting *setting = next(settings, key); setting; setting = next(setting + 1, key))

static char *value_of(const char *key) {
    const struct setting *found = next(settings, key);
    return found ? found->value : NULL;
}

// `words` is "FILE FLAG...". On failure, `reason` says why.
static ggml_backend_reg_t load_module(char *words, const char *backend, char *reason) {
    if (!words) {
        snprintf(reason, MAX_REASON, "its line in %.1024s/variantkit.conf is damaged", directory);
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
    if (strcmp(file, LINKED_IN) == 0) return ggml_backend_reg_by_name(backend);
    char path[2 * PATH_MAX];
#ifdef __GLIBC__
    // Its dlopen would expand a $LIB or $PLATFORM in the directory's own name.
    snprintf(path, sizeof path, "%s/%s", strchr(directory, '$') ? "$ORIGIN" : directory, file);
#else
    snprintf(path, sizeof path, "%s/%s", directory, file);
#endif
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

static void load_gpu(void) {
    char *words = value_of("gpu");
    char reason[MAX_REASON] = "this install has not been matched to this machine's GPU";
    const char *part = "the GPU";
    if (words) {
        part = strsep(&words, " ");
        const char *name = strsep(&words, " ");
        ggml_backend_reg_t backend = load_module(words, name, reason);
        if (backend && has_devices(backend, reason)) return;
        if (backend) ggml_backend_unload(backend);
    } else if (!value_of("unsettled")) {
        return;
    }
    const bool required = value_of("required");
    say("cannot use %s: %s. %s Run: variantkit verify %s", part, reason,
        required ? "It was installed with --gpu, so the CPU is not used instead." : "Using the CPU.",
        value_of("engine"));
    if (required) exit(EXIT_UNAVAILABLE);
}

// Loads the first level under `key` that runs here. Otherwise `level` and `reason` tell of the last.
static bool load_level(const char *key, const char **level, char *reason) {
    FOR_EACH(setting, key) {
        char *words = setting->value;
        *level = strsep(&words, " ");
        if (load_module(words, "CPU", reason)) return true;
    }
    return false;
}

static void load_cpu(void) {
    char reason[MAX_REASON] = "none is installed", spare_reason[MAX_REASON];
    const char *level = "a CPU level", *spare;
    if (load_level("cpu", &level, reason)) return;
    const bool has_spare = load_level("spare", &spare, spare_reason);
    say("cannot use %s: %s. Using %s. Run: variantkit upgrade %s", level, reason,
        has_spare ? spare : "nothing, as no installed level runs here", value_of("engine"));
    if (!has_spare) exit(EXIT_UNAVAILABLE);
}

static void load_modules(void) {
    if (!value_of("engine")) {
        say("cannot read %s/variantkit.conf. Install this engine with `variantkit install`.", directory);
        exit(EXIT_UNAVAILABLE);
    }
    load_gpu();
    load_cpu();
}

void ggml_backend_load_all(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_modules);
}

void ggml_backend_load_all_from_path(const char *ignored) {
    (void)ignored;
    ggml_backend_load_all();
}
