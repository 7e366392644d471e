#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loader.h"

static char directory[OS_MAX_PATH];
static bool is_program_here;
static struct setting no_settings, *settings = &no_settings;
static const char *section_in_use = "";

char *next_field(char **text, const char *separators) {
    char *field = *text;
    if (!field) return NULL;
    char *end = field + strcspn(field, separators);
    *text = *end ? end + 1 : NULL;
    *end = '\0';
    return field;
}

static void split_into_settings(char *text) {
    size_t lines = 1;
    for (const char *end = text; (end = strchr(end, '\n')); end++) lines++;
    struct setting *next = calloc(lines + 1, sizeof *next);
    if (!next) return;
    settings = next;
    const char *section = NULL;
    for (char *line; (line = next_field(&text, "\r\n"));) {
        const char *key = next_field(&line, " ");
        if (!line) continue;
        if (strcmp(key, "section") == 0) section = line;
        *next++ = (struct setting){key, line, section};
    }
}

// Runs at start-up, before the program can change directory or an upgrade can move `current`.
__attribute__((constructor)) static void read_settings(void) {
    char path[OS_MAX_PATH + 32];
    if (!os_own_binary_path(directory)) return;
    *strrchr(directory, '/') = '\0';
    if (os_program_path(path)) {
        *strrchr(path, '/') = '\0';
        is_program_here = strcmp(path, directory) == 0;
    }
    if (is_program_here) os_prepare_program();
    snprintf(path, sizeof path, "%s/variantkit.conf", directory);
    char *text = os_read_and_lock(path);  // the lock tells `variantkit gc` that this install is running
    if (text) split_into_settings(text);
}

void use_section(const char *name) { section_in_use = name; }

const char *own_directory(void) { return directory; }

bool is_own_program(void) { return is_program_here; }

static bool is_visible(const struct setting *setting) {
    return !setting->section || strcmp(setting->section, section_in_use) == 0;
}

const struct setting *next_setting(const struct setting *previous, const char *key) {
    const struct setting *setting = previous ? previous + 1 : settings;
    while (setting->key && (strcmp(setting->key, key) != 0 || !is_visible(setting))) setting++;
    return setting->key ? setting : NULL;
}

char *value_of(const char *key) {
    const struct setting *found = next_setting(NULL, key);
    return found ? found->value : NULL;
}
