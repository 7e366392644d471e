#define _GNU_SOURCE
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch.h"
#include "settings.h"

static bool hides_devices(const char *name) {
    FOR_EACH(setting, "visible") {
        if (strcmp(name, setting->value) == 0) return true;
    }
    return false;
}

bool are_devices_chosen(void) {
    FOR_EACH(setting, "visible") {
        if (getenv(setting->value)) return true;
    }
    return false;
}

void set_gpu_variables(void) {
    FOR_EACH(setting, "env") {
        char *value = setting->value;
        const char *name = strsep(&value, " ");
        if (!value) continue;
        if (!hides_devices(name)) {
            setenv(name, value, false);
        } else if (!are_devices_chosen()) {
            setenv(name, value, true);
            if (value_of("devices")) setenv("VARIANTKIT_DEVICES", value_of("devices"), true);
        }
    }
    FOR_EACH(setting, "path") {
        char *relative = setting->value, path[2 * PATH_MAX];
        const char *name = strsep(&relative, " "), *lib = own_directory();
        if (!relative) continue;
        snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(lib, '/') - lib), lib, relative);
        setenv(name, path, true);
    }
}
