// Looks this machine's devices up in the table, and offers the GPU parts that serve them, best first.
#pragma once

#include <stdbool.h>

#pragma GCC visibility push(hidden)

// Turns to the section of the best part of a runtime that has not been offered, and sets what its devices need.
// False if there is none.
bool choose_next_gpu(void);

// Why a device that is there is not served, or should not be; NULL if nothing is wrong with any.
const char *device_trouble(void);

// The same, of the devices that were chosen last.
const char *chosen_device_trouble(void);

// What to say if a GPU is required, and there is none.
const char *absence(void);

#pragma GCC visibility pop
