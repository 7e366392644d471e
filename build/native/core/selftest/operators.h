// Each operator adds ggml's node to a trial's graph, and works out its answer with plain loops.
#pragma once

#include "trial.h"

enum function { GELU, SILU, RELU, SIGMOID, TANH, SQUARE, ROOT };
enum arithmetic { ADD, MULTIPLY, DIVIDE };
enum pairing { ADJACENT = 0, HALVES = 2 };  // which numbers RoPE turns together, by ggml's number for the mode

// ---- Inputs

// Its rows repeat, so that the answer for a large batch takes no longer to work out than for a small one.
Value batch_input(struct trial *trial, struct shape shape);
// Each row holds different whole numbers below `bound`.
Value index_input(struct trial *trial, enum ggml_type type, int width, int height, int bound);
// Each query misses a few scattered keys and some later ones. The last keys are hidden from all, as free cells of a cache are.
Value mask_input(struct trial *trial, enum ggml_type type, int keys, int queries);
// Changes an F32 input's numbers to offset + factor * number.
Value stretched(Value input, float factor, float offset);

// ---- Products

Value mul_mat(struct trial *trial, Value weights, Value batch);
Value mul_mat_id(struct trial *trial, Value experts, Value batch, Value chosen);
// `mask` and `sinks` may be NULL.
Value flash_attention(struct trial *trial, Value queries, Value keys, Value values, Value mask, Value sinks, float factor);

// ---- Numbers and rows

Value apply(struct trial *trial, enum function function, Value input);
Value gate(struct trial *trial, enum function function, Value gates, Value input);
// `right` repeats to fill the shape of `left`.
Value combine(struct trial *trial, enum arithmetic arithmetic, Value left, Value right);
Value add_id(struct trial *trial, Value input, Value biases, Value chosen);
Value scale(struct trial *trial, Value input, float factor);
Value clamp(struct trial *trial, Value input, float lowest, float highest);
Value normalise(struct trial *trial, Value input, bool centred);
Value soft_max(struct trial *trial, Value input, Value mask, float factor);
Value sum_rows(struct trial *trial, Value input);
Value argsort(struct trial *trial, Value input);
// `divisors` may be NULL.
Value rope(struct trial *trial, Value heads, Value positions, Value divisors, enum pairing pairing);

// ---- Moving numbers

Value get_rows(struct trial *trial, Value table, Value rows);
Value set_rows(struct trial *trial, Value table, Value input, Value rows);
Value convert(struct trial *trial, Value input, enum ggml_type type);
Value duplicate(struct trial *trial, Value input);
Value contiguous(struct trial *trial, Value input);
Value reshape(struct trial *trial, Value input, struct shape shape);
Value transpose(struct trial *trial, Value input);
Value swap_rows_and_planes(struct trial *trial, Value input);
Value append_rows(struct trial *trial, Value first, Value second);
Value im2col(struct trial *trial, Value kernel, Value signal, int stride, enum ggml_type type);
