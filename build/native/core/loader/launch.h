// What run.sh does for a GPU, for a program that was not started by it.
#pragma once

#include <stdbool.h>

#pragma GCC visibility push(hidden)

// Sets the variables that run.sh exports. As there, the user's own values win.
void set_gpu_variables(void);

// Whether the user has set a variable that hides devices.
bool are_devices_chosen(void);

// Loads the vendor libraries that run.sh puts on the search path, which a running process cannot extend.
void preload_vendor_libraries(void);

#pragma GCC visibility pop
