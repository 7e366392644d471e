// Seeded numbers in each of ggml's types.
#pragma once

#include "versions.h"

uint32_t random_below(uint64_t *seed, uint32_t bound);

// Whether a model's weights can have this type.
bool is_weight_type(enum ggml_type type);

// Fills `bytes` with `count` numbers of a weight type, mostly between -1 and 1, and `values` with what they mean.
void fill_random(uint64_t *seed, enum ggml_type type, size_t count, void *bytes, float *values);

void decode(enum ggml_type type, size_t count, const void *bytes, float *values);
void encode(enum ggml_type type, size_t count, const float *values, void *bytes);
