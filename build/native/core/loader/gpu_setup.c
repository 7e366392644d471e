#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loader.h"

static bool is_device_filter(const char *name) {
    FOR_EACH(setting, "visible") {
        if (strcmp(name, setting->value) == 0) return true;
    }
    return false;
}

bool has_user_chosen_devices(void) {
    FOR_EACH(setting, "visible") {
        if (getenv(setting->value)) return true;
    }
    return false;
}

void set_gpu_variables(void) {
    FOR_EACH(setting, "env") {
        char *value = setting->value;
        const char *name = next_field(&value, " ");
        if (!value) continue;
        if (!is_device_filter(name)) {
            os_set_variable(name, value, false);
        } else if (!has_user_chosen_devices()) {
            os_set_variable(name, value, true);
            if (value_of("devices")) os_set_variable("VARIANTKIT_DEVICES", value_of("devices"), true);
        }
    }
    FOR_EACH(setting, "path") {
        char *relative = setting->value, path[2 * OS_MAX_PATH];
        const char *name = next_field(&relative, " "), *lib = own_directory();
        if (!relative) continue;
        snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(lib, '/') - lib), lib, relative);
        os_set_variable(name, path, true);
    }
}

enum { MAX_LIBRARIES = 256 };

static struct library { const char *name; bool is_visited; } libraries[MAX_LIBRARIES + 1];

// A vendor's library may have a search path of its own, which leads to another copy of what it needs, or to none.
// The dynamic linker does not search for a library that is already open, so each is opened after those that it needs.
static void preload(const char *name) {
    struct library *library = libraries;
    while (library->name && strcmp(library->name, name) != 0) library++;
    if (!library->name || library->is_visited) return;
    library->is_visited = true;
    // The program may have its own copy, as PyTorch has of cuBLAS. The module will use that one.
    if (os_is_library_open(name)) return;

    char path[2 * OS_MAX_PATH];
    snprintf(path, sizeof path, "%s/%s", own_directory(), name);
    if (!os_visit_needed_libraries(path, preload)) return;
    // If a failure matters, it happens again when the module is opened, and is reported then.
    os_library_path(own_directory(), name, path, sizeof path);
    if (!os_open_library(path, OS_BIND_LAZILY)) os_library_error();
}

void preload_vendor_libraries(void) {
    memset(libraries, 0, sizeof libraries);  // an earlier part may have been tried
    char *names = value_of("vendor");
    for (size_t count = 0; names && count < MAX_LIBRARIES; count++) libraries[count].name = next_field(&names, " ");
    for (const struct library *library = libraries; library->name; library++) preload(library->name);
}
