// A trial's memory and its random inputs. The inputs are decoded here, so that the expected answer uses no code of ggml's.
#include "trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint32_t random_below(uint32_t bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33) % bound;
}

// Writes a half-precision number of magnitude 2^exponent to 2^(exponent + 1).
static float put_half(uint8_t **out, int exponent, bool negative) {
    const uint32_t fraction = random_below(1024);
    const uint16_t bits = (uint16_t)((uint32_t)negative << 15 | (uint32_t)(exponent + 15) << 10 | fraction);
    memcpy(*out, &bits, sizeof bits);
    *out += sizeof bits;
    return ldexpf((negative ? -1.0f : 1.0f) * (1.0f + (float)fraction / 1024), exponent);
}

static const uint8_t *put_bytes(uint8_t **out, size_t count) {
    const uint8_t *start = *out;
    while (count--) *(*out)++ = (uint8_t)random_below(256);
    return start;
}

static size_t put_f32(uint8_t **out, float *values) {
    *values = (float)random_below(1 << 20) / (1 << 19) - 1.0f;
    memcpy(*out, values, sizeof *values);
    *out += sizeof *values;
    return 1;
}

static size_t put_i32(uint8_t **out, float *values) {
    const int32_t number = (int32_t)random_below(64);
    memcpy(*out, &number, sizeof number);
    *out += sizeof number;
    *values = (float)number;
    return 1;
}

static size_t put_f16(uint8_t **out, float *values) {
    const int exponent = -1 - (int)random_below(3);
    *values = put_half(out, exponent, random_below(2));
    return 1;
}

static size_t put_q8_0(uint8_t **out, float *values) {
    const float scale = put_half(out, -8, false);
    for (int i = 0; i < 32; i++) {
        const int quant = (int)random_below(255) - 127;  // quantisers never write -128
        *(*out)++ = (uint8_t)quant;
        values[i] = scale * (float)quant;
    }
    return 32;
}

static size_t put_q4_0(uint8_t **out, float *values) {
    const float scale = put_half(out, -4, random_below(2));
    const uint8_t *quants = put_bytes(out, 16);
    for (int i = 0; i < 16; i++) {
        values[i] = scale * (float)((quants[i] & 15) - 8);
        values[i + 16] = scale * (float)((quants[i] >> 4) - 8);
    }
    return 32;
}

// Eight groups of 32 nibbles, each with a 6-bit scale and a 6-bit offset packed into 12 bytes.
static size_t put_q4_k(uint8_t **out, float *values) {
    const float scale_unit = put_half(out, -10, false);
    const float offset_unit = put_half(out, -7, false);
    const uint8_t *packed = put_bytes(out, 12);
    const uint8_t *quants = put_bytes(out, 128);
    for (int group = 0; group < 8; group++) {
        const int low = group % 4;
        const int scale = group < 4 ? packed[low] & 63 : (packed[low + 8] & 15) | (packed[low] >> 6) << 4;
        const int offset = group < 4 ? packed[low + 4] & 63 : packed[low + 8] >> 4 | (packed[low + 4] >> 6) << 4;
        for (int i = 0; i < 32; i++) {
            const int quant = quants[group / 2 * 32 + i] >> (group % 2 * 4) & 15;
            values[group * 32 + i] = scale_unit * (float)(scale * quant) - offset_unit * (float)offset;
        }
    }
    return 256;
}

// Fills `bytes` with `count` random numbers of `type`, and `values` with what they mean.
static void fill_random(enum ggml_type type, size_t count, void *bytes, float *values) {
    size_t (*put)(uint8_t **, float *) = type == GGML_TYPE_F16    ? put_f16
                                         : type == GGML_TYPE_Q8_0 ? put_q8_0
                                         : type == GGML_TYPE_Q4_0 ? put_q4_0
                                         : type == GGML_TYPE_Q4_K ? put_q4_k
                                         : type == GGML_TYPE_I32  ? put_i32
                                                                  : put_f32;
    uint8_t *out = bytes;
    for (size_t done = 0; done < count;) done += put(&out, values + done);
}

struct trial begin_trial(void) {
    const struct ggml_init_params parameters = {.mem_size = 1 << 20, .no_alloc = true};
    return (struct trial){.weights = ggml_init(parameters), .graph = ggml_init(parameters)};
}

const struct input *add_input(struct trial *trial, enum ggml_type type, int width, int height, int depth) {
    struct ggml_context *context = trial->input_count == 0 ? trial->weights : trial->graph;
    struct input *made = &trial->inputs[trial->input_count++];
    const size_t count = (size_t)width * height * depth;
    made->tensor = ggml_new_tensor_3d(context, type, width, height, depth);
    made->bytes = malloc(ggml_nbytes(made->tensor));
    made->values = malloc(count * sizeof(float));
    fill_random(type, count, made->bytes, made->values);
    return made;
}

void allocate(struct trial *trial, ggml_backend_buffer_type_t for_weights, ggml_backend_buffer_type_t for_rest) {
    trial->buffers[0] = ggml_backend_alloc_ctx_tensors_from_buft(trial->weights, for_weights);
    trial->buffers[1] = ggml_backend_alloc_ctx_tensors_from_buft(trial->graph, for_rest);
    if (!trial->buffers[0] || !trial->buffers[1]) {
        fputs("the device could not allocate memory\n", stderr);
        exit(EXIT_FAILURE);
    }
}

void upload(const struct trial *trial) {
    for (const struct input *input = trial->inputs; input < trial->inputs + trial->input_count; input++) {
        ggml_backend_tensor_set(input->tensor, input->bytes, 0, ggml_nbytes(input->tensor));
    }
}

void end_trial(struct trial *trial) {
    for (int i = 0; i < trial->input_count; i++) {
        free(trial->inputs[i].bytes);
        free(trial->inputs[i].values);
    }
    free(trial->expected);
    ggml_backend_buffer_free(trial->buffers[0]);
    ggml_backend_buffer_free(trial->buffers[1]);
    ggml_free(trial->weights);
    ggml_free(trial->graph);
}
