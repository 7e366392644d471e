// variantkit.conf, which lies beside this binary. docs/formats.md describes it.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

// `section` is NULL for the lines before the first one.
struct setting { const char *key; char *value; const char *section; };

// The install's lib/, with no link in it.
const char *own_directory(void);

// False inside someone else's program.
bool is_own_program(void);

// From now on, only the lines of this section and those before the first are seen.
void use_section(const char *name);

// The first line with `key` after `previous`, which may be NULL.
const struct setting *next_setting(const struct setting *previous, const char *key);

char *value_of(const char *key);

#define FOR_EACH(line, key) \
    for (const struct setting *line = next_setting(NULL, key); line; line = next_setting(line, key))

// The name by which to dlopen a file in own_directory().
void path_to_open(const char *file, char *path, size_t size);

#pragma GCC visibility pop
