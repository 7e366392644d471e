// Finds a device's row in the table that the selector wrote.
#pragma once

#include "settings.h"

#pragma GCC visibility push(hidden)

// The first `when` of the section in use whose tests the device passes, or NULL.
const struct setting *row_of(const char *device);

// The next line with `key` that belongs to the same row as `previous`.
const struct setting *next_in_row(const struct setting *previous, const char *key);

#define FOR_EACH_IN_ROW(line, row, key) \
    for (const struct setting *line = next_in_row(row, key); line; line = next_in_row(line, key))

#pragma GCC visibility pop
