#define _GNU_SOURCE
#include "settings.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

static char directory[PATH_MAX];
static bool is_program_here;
static struct setting no_settings, *settings = &no_settings;
static const char *section_in_use = "";

static bool find_program(char path[PATH_MAX]) {
#ifdef __APPLE__
    char launched[PATH_MAX];
    uint32_t size = sizeof launched;
    return _NSGetExecutablePath(launched, &size) == 0 && realpath(launched, path);
#else
    return realpath("/proc/self/exe", path);
#endif
}

static void split_into_settings(char *text) {
    size_t lines = 1;
    for (const char *end = text; (end = strchr(end, '\n')); end++) lines++;
    struct setting *next = calloc(lines + 1, sizeof *next);
    if (!next) return;
    settings = next;
    const char *section = NULL;
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *key = strsep(&line, " ");
        if (!line) continue;
        if (strcmp(key, "section") == 0) section = line;
        *next++ = (struct setting){key, line, section};
    }
}

// Runs at start-up, before the program can change directory or an upgrade can move `current`.
__attribute__((constructor)) static void read_settings(void) {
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
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0) return;
    char *text = calloc(status.st_size + 1, 1);
    if (!text || read(file, text, status.st_size) < 0) return;
    // Held until exit: it tells `variantkit gc` that this install is running.
    flock(file, LOCK_SH | LOCK_NB);
    split_into_settings(text);
}

void use_section(const char *name) { section_in_use = name; }

const char *own_directory(void) { return directory; }

bool is_own_program(void) { return is_program_here; }

static bool is_seen(const struct setting *setting) {
    return !setting->section || strcmp(setting->section, section_in_use) == 0;
}

const struct setting *next_setting(const struct setting *previous, const char *key) {
    const struct setting *setting = previous ? previous + 1 : settings;
    while (setting->key && (strcmp(setting->key, key) != 0 || !is_seen(setting))) setting++;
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
