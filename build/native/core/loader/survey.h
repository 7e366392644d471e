// The devices that this machine has now, as the probe beside this binary lists them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

enum { MAX_DEVICES = 64, MAX_FACT = 256 };

struct survey {
    const char *devices[MAX_DEVICES];  // each is "\tFACT=VALUE" for every fact
    size_t count;
    const char *error;
};

// Without those that the section's `filter` variables hide.
void survey_devices(const char *runtime, struct survey *found);

// False if the probe did not state it; `value` is then empty.
bool read_fact(const char *device, const char *fact, char value[MAX_FACT]);

#pragma GCC visibility pop
