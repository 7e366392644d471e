// Each case builds a ggml graph and works out its answer with scalar loops.
#include <math.h>
#include <stdlib.h>

#include "trial.h"

static double *expect(struct trial *trial, size_t count) {
    return trial->expected = calloc(count, sizeof(double));
}

static double dot(const float *left, const float *right, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += (double)left[i] * right[i];
    return sum;
}

static void normalise_exponentials(double *row, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += row[i] = exp(row[i]);
    for (int i = 0; i < count; i++) row[i] /= sum;
}

static struct ggml_tensor *mul_mat(struct trial *trial, const struct operator_case *test) {
    enum { WIDTH = 512, ROWS = 64 };
    const struct input *weights = add_input(trial, test->weight_type, WIDTH, ROWS, 1);
    const struct input *batch = add_input(trial, GGML_TYPE_F32, WIDTH, test->columns, 1);
    double *out = expect(trial, (size_t)ROWS * test->columns);
    for (int column = 0; column < test->columns; column++) {
        for (int row = 0; row < ROWS; row++) {
            *out++ = dot(weights->values + row * WIDTH, batch->values + column * WIDTH, WIDTH);
        }
    }
    return ggml_mul_mat(trial->graph, weights->tensor, batch->tensor);
}

static struct ggml_tensor *im2col(struct trial *trial, const struct operator_case *test) {
    enum { TAPS = 3, CHANNELS = 8, LENGTH = 50, PADDING = 1 };
    const struct input *kernel = add_input(trial, test->weight_type, TAPS, CHANNELS, 4);
    const struct input *signal = add_input(trial, GGML_TYPE_F32, LENGTH, CHANNELS, 1);
    double *out = expect(trial, LENGTH * CHANNELS * TAPS);
    for (int position = 0; position < LENGTH; position++) {
        for (int channel = 0; channel < CHANNELS; channel++) {
            for (int at = position - PADDING; at < position - PADDING + TAPS; at++) {
                *out++ = at >= 0 && at < LENGTH ? signal->values[channel * LENGTH + at] : 0;
            }
        }
    }
    return ggml_im2col(trial->graph, kernel->tensor, signal->tensor, 1, 0, PADDING, 0, 1, 0, false, GGML_TYPE_F32);
}

static struct ggml_tensor *rms_norm(struct trial *trial, const struct operator_case *test) {
    enum { WIDTH = 200 };
    const float epsilon = 1e-5f;
    const struct input *rows = add_input(trial, GGML_TYPE_F32, WIDTH, test->columns, 1);
    double *out = expect(trial, (size_t)WIDTH * test->columns);
    for (const float *row = rows->values; row < rows->values + WIDTH * test->columns; row += WIDTH) {
        const double size = sqrt(dot(row, row, WIDTH) / WIDTH + epsilon);
        for (int i = 0; i < WIDTH; i++) *out++ = row[i] / size;
    }
    return ggml_rms_norm(trial->graph, rows->tensor, epsilon);
}

static struct ggml_tensor *soft_max(struct trial *trial, const struct operator_case *test) {
    enum { WIDTH = 200, SCALE = 3 };
    const struct input *rows = add_input(trial, GGML_TYPE_F32, WIDTH, test->columns, 1);
    double *out = expect(trial, (size_t)WIDTH * test->columns);
    for (int i = 0; i < WIDTH * test->columns; i++) out[i] = SCALE * rows->values[i];
    for (int row = 0; row < test->columns; row++) normalise_exponentials(out + row * WIDTH, WIDTH);
    return ggml_soft_max_ext(trial->graph, rows->tensor, NULL, SCALE, 0);
}

static struct ggml_tensor *rope(struct trial *trial, const struct operator_case *test) {
    enum { WIDTH = 64, HEADS = 4, BASE = 10000 };
    const struct input *heads = add_input(trial, GGML_TYPE_F32, WIDTH, HEADS, test->columns);
    const struct input *positions = add_input(trial, GGML_TYPE_I32, test->columns, 1, 1);
    double *out = expect(trial, (size_t)WIDTH * HEADS * test->columns);
    for (int i = 0; i < WIDTH * HEADS * test->columns; i += 2) {
        const double angle = positions->values[i / (WIDTH * HEADS)] * pow(BASE, -(double)(i % WIDTH) / WIDTH);
        out[i] = heads->values[i] * cos(angle) - heads->values[i + 1] * sin(angle);
        out[i + 1] = heads->values[i] * sin(angle) + heads->values[i + 1] * cos(angle);
    }
    return ggml_rope(trial->graph, heads->tensor, positions->tensor, WIDTH, 0);
}

// The fused operator takes values by row; the plain form takes them transposed.
static struct ggml_tensor *attention(struct trial *trial, const struct operator_case *test) {
    enum { WIDTH = 64, KEYS = 256 };
    const bool fused = test->kind == FUSED;
    const float scale = 0.5f;
    const struct input *queries = add_input(trial, GGML_TYPE_F32, WIDTH, test->columns, 1);
    const struct input *keys = add_input(trial, test->weight_type, WIDTH, KEYS, 1);
    const struct input *values = add_input(trial, test->weight_type, fused ? WIDTH : KEYS, fused ? KEYS : WIDTH, 1);
    double *out = expect(trial, (size_t)WIDTH * test->columns);
    for (int query = 0; query < test->columns; query++, out += WIDTH) {
        double shares[KEYS];
        for (int key = 0; key < KEYS; key++) {
            shares[key] = scale * dot(queries->values + query * WIDTH, keys->values + key * WIDTH, WIDTH);
        }
        normalise_exponentials(shares, KEYS);
        for (int key = 0; key < KEYS; key++) {
            for (int i = 0; i < WIDTH; i++) out[i] += shares[key] * values->values[fused ? key * WIDTH + i : i * KEYS + key];
        }
    }
    if (fused) return ggml_flash_attn_ext(trial->graph, queries->tensor, keys->tensor, values->tensor, NULL, scale, 0, 0);
    struct ggml_tensor *scores = ggml_mul_mat(trial->graph, keys->tensor, queries->tensor);
    return ggml_mul_mat(trial->graph, values->tensor, ggml_soft_max_ext(trial->graph, scores, NULL, scale, 0));
}

const struct operator_case OPERATOR_CASES[] = {
    {"mul_mat_vec f16", mul_mat, GGML_TYPE_F16, 1, REPACKABLE},
    {"mul_mat_vec q4_0", mul_mat, GGML_TYPE_Q4_0, 1, REPACKABLE},
    {"mul_mat_vec q8_0", mul_mat, GGML_TYPE_Q8_0, 1, REPACKABLE},
    {"mul_mat_vec q4_K", mul_mat, GGML_TYPE_Q4_K, 1, REPACKABLE},
    {"mul_mat f16", mul_mat, GGML_TYPE_F16, 35, REPACKABLE},
    {"mul_mat q4_0", mul_mat, GGML_TYPE_Q4_0, 35, REPACKABLE},
    {"mul_mat q8_0", mul_mat, GGML_TYPE_Q8_0, 35, REPACKABLE},
    {"mul_mat q4_K", mul_mat, GGML_TYPE_Q4_K, 35, REPACKABLE},
    {"im2col", im2col, GGML_TYPE_F16, 1, PLAIN},
    {"rms_norm", rms_norm, GGML_TYPE_F32, 5, PLAIN},
    {"soft_max", soft_max, GGML_TYPE_F32, 5, PLAIN},
    {"rope", rope, GGML_TYPE_F32, 5, PLAIN},
    {"attention", attention, GGML_TYPE_F16, 8, PLAIN},
    {"flash_attn_ext", attention, GGML_TYPE_F16, 8, FUSED},
    {0},
};
