#define _GNU_SOURCE
#include "settings.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

enum { MAX_SETTINGS = 256, MAX_TEXT = 1 << 16 };

static char directory[PATH_MAX];
static bool is_program_here;
static struct setting settings[MAX_SETTINGS + 1];

static bool find_program(char path[PATH_MAX]) {
#ifdef __APPLE__
    char launched[PATH_MAX];
    uint32_t size = sizeof launched;
    return _NSGetExecutablePath(launched, &size) == 0 && realpath(launched, path);
#else
    return realpath("/proc/self/exe", path);
#endif
}

// Runs at start-up, before the program can change directory or an upgrade can move `current`.
__attribute__((constructor)) static void read_settings(void) {
    static char text[MAX_TEXT];
    char path[PATH_MAX + 32];
    Dl_info self;
    if (!dladdr(directory, &self) || !realpath(self.dli_fname, directory)) return;
    *strrchr(directory, '/') = '\0';
    if (find_program(path)) {
        *strrchr(path, '/') = '\0';
        is_program_here = strcmp(path, directory) == 0;
    }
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

const char *own_directory(void) { return directory; }

bool is_own_program(void) { return is_program_here; }

const struct setting *next_setting(const struct setting *previous, const char *key) {
    const struct setting *setting = previous ? previous + 1 : settings;
    while (setting->key && strcmp(setting->key, key) != 0) setting++;
    return setting->key ? setting : NULL;
}

char *value_of(const char *key) {
    const struct setting *found = next_setting(NULL, key);
    return found ? found->value : NULL;
}

void path_to_open(const char *file, char *path, size_t size) {
#ifdef __GLIBC__
    // Its dlopen would expand a $LIB or $PLATFORM in the directory's own name.
    snprintf(path, size, "%s/%s", strchr(directory, '$') ? "$ORIGIN" : directory, file);
#else
    snprintf(path, size, "%s/%s", directory, file);
#endif
}
