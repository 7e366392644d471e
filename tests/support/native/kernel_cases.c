// Computes the cases named on stdin with the CPU backend, and prints for each the largest
// difference from a double-precision answer, as a share of the largest answer.
//   product   THREADS WEIGHT_TYPE BATCH_TYPE IS_REPACKED WIDTH ROWS COLUMNS
//   attention THREADS KEY_WIDTH VALUE_WIDTH QUERIES KEYS KEY_HEADS SHARING_HEADS SEQUENCES MASK SOFT_CAP
//   gelu      THREADS COUNT
//   halves    THREADS COLUMNS
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ggml-alloc.h"
#include "ggml-backend.h"

enum { NO_MASK, CAUSAL, WINDOW, SCATTERED };

static ggml_backend_dev_t device;
static ggml_backend_t backend;

static struct ggml_context *new_context(void) { return ggml_init((struct ggml_init_params){1 << 20, NULL, true}); }

static void *proc(const char *name) {
    return ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), name);
}

static ggml_backend_buffer_type_t repacking_buffer(void) {
    ggml_backend_buffer_type_t *extra =
        ((ggml_backend_dev_get_extra_bufts_t)proc("ggml_backend_dev_get_extra_bufts"))(device);
    while (*extra && strcmp(ggml_backend_buft_name(*extra), "CPU_REPACK")) extra++;
    return *extra;
}

static enum ggml_type type_named(const char *name) {
    enum ggml_type type = 0;
    while (!ggml_type_name(type) || strcmp(ggml_type_name(type), name)) type++;
    return type;
}

static float *random_values(const struct ggml_tensor *tensor) {
    float *values = malloc(ggml_nelements(tensor) * sizeof *values);
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) values[i] = 2 * drand48() - 1;
    return values;
}

// Numbers that rounding to Q8_0 leaves as they are.
static float *whole_values(const struct ggml_tensor *tensor) {
    float *values = random_values(tensor), unit = 0;
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) {
        if (i % 32 == 0) unit = ldexpf(1, -7 - lrand48() % 3);
        values[i] = unit * (i % 32 == 5 ? copysignf(127, values[i]) : roundf(127 * values[i]));
    }
    return values;
}

// Leaves in `values` what the tensor then holds.
static float *upload(struct ggml_tensor *tensor, float *values) {
    void *bytes = malloc(ggml_nbytes(tensor));
    ggml_quantize_chunk(tensor->type, values, bytes, 0, ggml_nrows(tensor), tensor->ne[0], NULL);
    ggml_backend_tensor_set(tensor, bytes, 0, ggml_nbytes(tensor));
    if (tensor->type != GGML_TYPE_F32)
        ggml_get_type_traits(tensor->type)->to_float(bytes, values, ggml_nelements(tensor));
    free(bytes);
    return values;
}

static const float *computed(struct ggml_context *context, struct ggml_tensor *result) {
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, result);
    memset(result->data, 0xFF, ggml_nbytes(result));
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) exit(1);
    return result->data;
}

struct difference {
    double worst, largest;
};

static void compare(struct difference *difference, double got, double expected) {
    difference->worst = isnan(got) ? INFINITY : fmax(difference->worst, fabs(got - expected));
    difference->largest = fmax(difference->largest, fabs(expected));
}

static double share(struct difference difference) { return difference.worst / fmax(difference.largest, 1); }

static double dot(const float *left, const float *right, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += (double)left[i] * right[i];
    return sum;
}

static double product(void) {
    char weight_type[9], batch_type[9];
    int is_repacked, width, rows, columns;
    if (scanf("%8s %8s %d %d %d %d", weight_type, batch_type, &is_repacked, &width, &rows, &columns) != 6) exit(2);
    struct ggml_context *model = new_context(), *context = new_context();
    struct ggml_tensor *weights = ggml_new_tensor_2d(model, type_named(weight_type), width, rows);
    struct ggml_tensor *batch = ggml_new_tensor_2d(context, type_named(batch_type), width, columns);
    struct ggml_tensor *result = ggml_mul_mat(context, weights, batch);
    ggml_backend_alloc_ctx_tensors_from_buft(model,
                                             is_repacked ? repacking_buffer() : ggml_backend_dev_buffer_type(device));
    ggml_backend_alloc_ctx_tensors(context, backend);
    const float *left = upload(weights, random_values(weights));
    const float *right = upload(batch, ggml_is_quantized(weights->type) ? whole_values(batch) : random_values(batch));
    const float *got = computed(context, result);
    struct difference difference = {0};
    for (int i = 0; i < rows * columns; i++)
        compare(&difference, got[i], dot(left + i % rows * width, right + i / rows * width, width));
    return share(difference);
}

static float *mask_values(const struct ggml_tensor *mask, int kind) {
    float *values = random_values(mask);
    for (int64_t i = 0; i < ggml_nelements(mask); i++) {
        const int64_t key = i % mask->ne[0], query = i / mask->ne[0] % mask->ne[1], newest = mask->ne[0] / 2 + query;
        const bool is_hidden = kind == SCATTERED ? query % 5 == 3 || lrand48() % 3 == 0
                                                 : key > newest || (kind == WINDOW && key < newest - 20);
        values[i] = is_hidden ? -INFINITY : kind == SCATTERED ? values[i] : 0;
    }
    return values;
}

static double attention(void) {
    int key_width, value_width, queries, keys, key_heads, sharing, sequences, kind, cap;
    if (scanf("%d %d %d %d %d %d %d %d %d", &key_width, &value_width, &queries, &keys, &key_heads, &sharing, &sequences,
              &kind, &cap) != 9)
        exit(2);
    const int heads = key_heads * sharing;
    const float scale = 1.5;
    // Heads lie within tokens, as they do in the engines' caches.
    struct ggml_context *context = new_context();
    struct ggml_tensor *q = ggml_new_tensor_4d(context, GGML_TYPE_F32, key_width, heads, queries, sequences);
    struct ggml_tensor *k = ggml_new_tensor_4d(context, GGML_TYPE_F16, key_width, key_heads, keys, sequences);
    struct ggml_tensor *v = ggml_new_tensor_4d(context, GGML_TYPE_F16, value_width, key_heads, keys, sequences);
    struct ggml_tensor *mask = ggml_new_tensor_4d(context, GGML_TYPE_F16, keys, (queries + 63) / 64 * 64, 1, sequences);
    struct ggml_tensor *result =
        ggml_flash_attn_ext(context, ggml_permute(context, q, 0, 2, 1, 3), ggml_permute(context, k, 0, 2, 1, 3),
                            ggml_permute(context, v, 0, 2, 1, 3), kind == NO_MASK ? NULL : mask, scale, 0, cap);
    ggml_backend_alloc_ctx_tensors(context, backend);
    const float *qs = upload(q, random_values(q)), *ks = upload(k, random_values(k)), *vs = upload(v, random_values(v));
    const float *biases = upload(mask, mask_values(mask, kind)), *got = computed(context, result);
    struct difference difference = {0};
    for (int row = 0; row < sequences * queries * heads; row++) {
        const int head = row % heads, query = row / heads % queries, sequence = row / heads / queries;
        double sums[value_width], total = 0;
        memset(sums, 0, sizeof sums);
        for (int key = 0; key < keys; key++) {
            const int cached = (sequence * keys + key) * key_heads + head / sharing;
            const double score = scale * dot(qs + row * key_width, ks + cached * key_width, key_width);
            const double bias = kind == NO_MASK ? 0 : biases[(sequence * mask->ne[1] + query) * keys + key];
            const double weight = exp((cap ? cap * tanh(score / cap) : score) + bias);
            for (int i = 0; i < value_width; i++) sums[i] += weight * vs[cached * value_width + i];
            total += weight;
        }
        for (int i = 0; i < value_width; i++)
            compare(&difference, got[row * value_width + i], total ? sums[i] / total : 0);
    }
    return share(difference);
}

static double gelu(void) {
    int count;
    if (scanf("%d", &count) != 1) exit(2);
    struct ggml_context *context = new_context();
    struct ggml_tensor *input = ggml_new_tensor_1d(context, GGML_TYPE_F32, count), *result = ggml_gelu(context, input);
    ggml_backend_alloc_ctx_tensors(context, backend);
    float *xs = input->data;
    for (int i = 0; i < count; i++) xs[i] = ldexp(2 * drand48() - 1, i % 3 ? 2 : i % 50);
    const float *got = computed(context, result);
    struct difference difference = {0};
    for (int i = 0; i < count; i++) {
        const double x = xs[i], size = fmax(fabs(x), 1);
        compare(&difference, got[i] / size, x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / size);
    }
    return share(difference);
}

// How many of the 65,536 halves change when they are multiplied by one.
static double halves(void) {
    enum { COUNT = 1 << 16, WIDTH = 16 };
    int columns;
    if (scanf("%d", &columns) != 1) exit(2);
    struct ggml_context *context = new_context();
    struct ggml_tensor *weights = ggml_new_tensor_2d(context, GGML_TYPE_F16, WIDTH, COUNT);
    struct ggml_tensor *batch = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, columns);
    struct ggml_tensor *result = ggml_mul_mat(context, weights, batch);
    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(context, backend), 0);
    for (int i = 0; i < COUNT; i++) ((ggml_fp16_t *)weights->data)[i * WIDTH + i % WIDTH] = i;
    for (int i = 0; i < WIDTH * columns; i++) ((float *)batch->data)[i] = 1;
    const float *got = computed(context, result);
    int changed = 0;
    for (int i = 0; i < COUNT; i++)
        changed += isnan(ggml_fp16_to_fp32(i)) ? !isnan(got[i]) : got[i] != ggml_fp16_to_fp32(i);
    return changed;
}

int main(void) {
    ggml_backend_load_all();
    device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    backend = ggml_backend_dev_init(device, NULL);
    char kind[16];
    for (int threads; scanf("%15s %d", kind, &threads) == 2; fflush(stdout)) {
        ((ggml_backend_set_n_threads_t)proc("ggml_backend_set_n_threads"))(backend, threads);
        srand48(1);
        double (*const compute)(void) = strcmp(kind, "product") == 0     ? product
                                        : strcmp(kind, "attention") == 0 ? attention
                                        : strcmp(kind, "gelu") == 0      ? gelu
                                                                         : halves;
        printf("%g\n", compute());
    }
}
