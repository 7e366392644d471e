// Each probe gives one answer: that its runtime is absent, that it could not tell, or its devices.
// `variantkit detect` reads it as JSON, and the loader as lines (docs/formats.md).
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "../os/gpu_drivers.h"
#include "../os/os.h"

extern bool answers_in_lines;

void answer_absent(void);
void answer_error(const char *text, int code);
void answer_failure(const char *call, int code);

// `driver` is the version of the runtime's own driver, or NULL.
void begin_devices(const char *driver);
void begin_device(unsigned index);
void end_devices(void);

__attribute__((format(printf, 2, 3))) void put_text(const char *fact, const char *format, ...);
void put_number(const char *fact, unsigned long long number);
void put_flag(const char *fact, bool is_set);
// Writes the fact `id`, unless the UUID is all zeros.
void put_uuid(const char *prefix, const uint8_t bytes[16]);

void print_string(const char *text);

// Opens the first library that exists. If none opens, it gives the probe's answer and returns NULL.
void *open_driver(const char *const *names);

// Answers for ROCm where the driver brings HIP. Elsewhere HIP comes with the engine, and the kernel lists the GPUs.
void probe_hip(void);

// Declares a pointer to a driver function, or ends the probe if the driver lacks it.
#define IMPORT(library, result, name, parameters)                                    \
    result(*name) parameters = (result(*) parameters)os_find_symbol(library, #name); \
    if (!name) {                                                                     \
        answer_error("the driver has no " #name, 0);                                 \
        return;                                                                      \
    }
