// Each probe prints one JSON value: null if its runtime is absent, an object
// with "error" if it could not tell, and otherwise what it found.
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

void print_string(const char *text);
void print_uuid(const char *prefix, const uint8_t bytes[16]);
void print_error(const char *call, int code);

// Opens the first library that exists. If none opens, it prints the probe's answer and returns NULL.
void *open_driver(const char *const *names);

// Declares a pointer to a driver function, or ends the probe if the driver lacks it.
#define IMPORT(library, result, name, parameters)                     \
    result(*name) parameters = (result(*) parameters)dlsym(library, #name); \
    if (!name) {                                                      \
        puts("{\"error\": \"the driver has no " #name "\"}");          \
        return;                                                       \
    }
