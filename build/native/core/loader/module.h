// Opening one of ggml's modules, and saying why it did not open.
#pragma once

#include "../ggml_api.h"

#pragma GCC visibility push(hidden)

enum { MAX_REASON = 2048 };

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

// The sentence that ends a message. In an install, it names this command of variantkit's.
const char *remedy(const char *command);

// `words` is "FILE FLAG...", or NULL for a damaged line. On failure, `reason` says why.
bool cpu_runs(const char *words, char *reason);
ggml_backend_reg_t load_module(char *words, const char *backend, void (*before_opening)(void), char *reason);

// False if a GPU is required and none can be used.
bool load_gpu(ggml_backend_reg_t *loaded);

#pragma GCC visibility pop
