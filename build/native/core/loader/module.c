#define _GNU_SOURCE
#include "module.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../cpu_features.h"
#include "settings.h"

#define LINKED_IN "-"

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("variantkit: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

const char *remedy(const char *command) {
    static char sentence[256];
    if (value_of("exported")) return "`variantkit doctor` on this machine says more.";
    snprintf(sentence, sizeof sentence, "Run: variantkit %s %s", command, value_of("engine"));
    return sentence;
}

bool cpu_runs(const char *words, char *reason) {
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

ggml_backend_reg_t load_module(char *words, const char *backend, void (*before_opening)(void), char *reason) {
    const char *file = strsep(&words, " ");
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
