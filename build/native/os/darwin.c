// macOS: the running program and its libraries.
#include <limits.h>
#include <mach-o/dyld.h>
#include <stdlib.h>

#include "os.h"

bool os_program_path(char path[OS_MAX_PATH]) {
    char launched[PATH_MAX];
    uint32_t size = sizeof launched;
    return _NSGetExecutablePath(launched, &size) == 0 && realpath(launched, path);
}

// No part for macOS has a vendor's libraries.
bool os_visit_needed_libraries(const char *path, void (*visit)(const char *name)) {
    (void)path;
    (void)visit;
    return false;
}

// The system's libraries are in one shared cache, and have no files.
bool os_file_of_open_library(const char *name, char path[OS_MAX_PATH]) {
    (void)name;
    (void)path;
    return false;
}

// The version of macOS says all that is needed.
void os_describe_runtime(void (*report)(const char *name, const char *value)) { (void)report; }

// macOS has neither affinity masks nor quotas.
long os_cpu_limit(void) { return INT_MAX; }
