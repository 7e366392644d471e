// CPU features that this process may use, in the Linux kernel's spelling.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

// Lists the features that cpu_has knows. Past the last one it returns NULL.
const char *cpu_feature_name(size_t position);

// True only if the processor has the feature and the OS has enabled it.
bool cpu_has(const char *name);

#pragma GCC visibility pop
