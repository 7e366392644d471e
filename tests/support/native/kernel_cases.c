// Computes the cases named on stdin with the CPU backend, and measures them against a double-precision answer.
//   product   THREADS WEIGHT_TYPE BATCH_TYPE IS_REPACKED WIDTH ROWS COLUMNS
//   attention THREADS KEY_WIDTH VALUE_WIDTH QUERIES KEYS KEY_HEADS SHARING_HEADS SEQUENCES MASK SOFT_CAP
//   gelu      THREADS COUNT
//   halves    THREADS COLUMNS
// Inputs are random numbers near 1. Before a case, these change one: weights, batch, queries, keys, values, mask or x.
//   scale INPUT FACTOR    multiplies it
//   plant INPUT VALUE     puts VALUE in one place, just past the middle
//   litter INPUT VALUE    puts VALUE in each cell of the keys or values that every query masks
// These change the operator:
//   with experts COUNT    a product takes 2 of so many matrices for each column; if negative, each has its own input
//   with skips STEP       every so many of those choices is of no expert
//   with cache TYPE       keys and values have the type with that number
//   with sinks 1          each head has one
//   with cells 1          sequences share one cache, in which their rows lie scattered
// The first line printed is the module's file. Then each case has three errors: the kernels', the kernels' over only
// those results that ggml's reference code gets finite when it should, and that code's over the same results.
// The line ends with a checksum of every bit of the kernels' results.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ggml-alloc.h"
#include "ggml-backend.h"

enum { NO_MASK, CAUSAL, WINDOW, SCATTERED };

static ggml_backend_dev_t device;
static ggml_backend_t backend;

static struct change {
    char how[16], input[16];
    float number;
} changes[8];
static int change_count;

static const float *change_to(const char *input, const char *how) {
    for (const struct change *change = changes; change < changes + change_count; change++)
        if (!strcmp(change->input, input) && !strcmp(change->how, how)) return &change->number;
    return NULL;
}

static double scale_of(const char *input) { return change_to(input, "scale") ? *change_to(input, "scale") : 1; }

static int option(const char *name, int usual) { return change_to(name, "with") ? *change_to(name, "with") : usual; }

static bool are_inputs_changed(void) {
    for (int i = 0; i < change_count; i++)
        if (strcmp(changes[i].how, "with")) return true;
    return false;
}

struct problem {
    struct ggml_tensor *result;
    double *answers;
    double *slack;      // how far from each answer single precision alone may put a result
    double usual_size;  // of an answer, in case these few happen to be small
    bool ggml_cannot;
    bool is_quantised;  // an infinity then has no way to be told from NaN
};

static struct problem problem_for(struct ggml_tensor *result, double usual_size) {
    const size_t count = ggml_nelements(result);
    return (struct problem){result, calloc(count, sizeof(double)), calloc(count, sizeof(double)), usual_size, false,
                            false};
}

static struct ggml_context *new_context(void) { return ggml_init((struct ggml_init_params){1 << 15, NULL, true}); }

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

// Numbers that rounding to Q8_0 or BF16 leaves as they are.
static float *whole_values(const struct ggml_tensor *tensor) {
    float *values = random_values(tensor), unit = 0;
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) {
        if (i % 32 == 0) unit = ldexpf(1, -7 - lrand48() % 3);
        values[i] = unit * (i % 32 == 5 ? copysignf(127, values[i]) : roundf(127 * values[i]));
    }
    return values;
}

// Leaves in `values` what the tensor then holds.
static float *upload(const char *input, struct ggml_tensor *tensor, float *values) {
    const double scale = scale_of(input);
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) values[i] *= scale;
    if (change_to(input, "plant")) values[ggml_nelements(tensor) * 51 / 100] = *change_to(input, "plant");
    void *bytes = malloc(ggml_nbytes(tensor));
    ggml_quantize_chunk(tensor->type, values, bytes, 0, ggml_nrows(tensor), tensor->ne[0], NULL);
    ggml_backend_tensor_set(tensor, bytes, 0, ggml_nbytes(tensor));
    if (tensor->type != GGML_TYPE_F32)
        ggml_get_type_traits(tensor->type)->to_float(bytes, values, ggml_nelements(tensor));
    free(bytes);
    return values;
}

static float *computed(struct ggml_tensor *result, bool by_reference_code) {
    ((void (*)(ggml_backend_t, bool))proc("ggml_backend_cpu_set_use_ref"))(backend, by_reference_code);
    struct ggml_cgraph *graph = ggml_new_graph_custom(new_context(), 32, false);
    ggml_build_forward_expand(graph, result);
    memset(result->data, 0x7F, ggml_nbytes(result));  // huge, so that no result can be left unwritten
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) exit(1);
    return memcpy(malloc(ggml_nbytes(result)), result->data, ggml_nbytes(result));
}

// Infinite if a result is the wrong kind of thing, such as a number for NaN, or NaN for a number.
static double distance(const struct problem *problem, const float *results, int64_t i) {
    const double got = results[i], answer = problem->answers[i];
    if (isfinite((float)answer)) return isfinite(got) ? fmax(fabs(got - answer) - problem->slack[i], 0) : INFINITY;
    if (isnan(answer) || problem->is_quantised) return isfinite(got) ? INFINITY : 0;
    return got == (float)answer ? 0 : INFINITY;
}

// FNV-1a.
static unsigned long checksum(const void *bytes, size_t size) {
    unsigned long sum = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++) sum = (sum ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return sum;
}

// Each error is the largest distance from an answer, as a share of the largest answer.
static void print_errors(struct problem problem) {
    const float *ours = computed(problem.result, false), *ggmls = computed(problem.result, !problem.ggml_cannot);
    double size = problem.usual_size, worst = 0, worst_beside_ggml = 0, ggmls_worst = 0;
    for (int64_t i = 0; i < ggml_nelements(problem.result); i++) {
        const double answer = problem.answers[i];
        const double our_distance = distance(&problem, ours, i), ggmls_distance = distance(&problem, ggmls, i);
        if (isfinite((float)answer)) size = fmax(size, fabs(answer));
        worst = fmax(worst, our_distance);
        if (isinf(ggmls_distance)) continue;
        worst_beside_ggml = fmax(worst_beside_ggml, our_distance);
        ggmls_worst = fmax(ggmls_worst, ggmls_distance);
    }
    size = fmax(size, FLT_MIN);  // below which floats have fewer digits
    printf("%g %g %g %lx\n", worst / size, worst_beside_ggml / size, ggmls_worst / size,
           checksum(ours, ggml_nbytes(problem.result)));
}

static double dot(const float *left, const float *right, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += (double)left[i] * right[i];
    return sum;
}

static struct problem product(void) {
    char weight_type[9], batch_type[9];
    int is_repacked, width, rows, columns;
    if (scanf("%8s %8s %d %d %d %d", weight_type, batch_type, &is_repacked, &width, &rows, &columns) != 6) exit(2);
    struct ggml_context *model = new_context(), *context = new_context();
    const int experts = abs(option("experts", 1)), used = experts > 1 ? 2 : 1,
              inputs = option("experts", 1) < 0 ? used : 1;
    struct ggml_tensor *weights = ggml_new_tensor_3d(model, type_named(weight_type), width, rows, experts);
    struct ggml_tensor *batch = ggml_new_tensor_3d(context, type_named(batch_type), width,
                                                   experts > 1 ? inputs : columns, experts > 1 ? columns : 1);
    // As in llama, the choices are the first of a ranking.
    struct ggml_tensor *ranking = ggml_new_tensor_2d(context, GGML_TYPE_I32, experts, columns);
    struct ggml_tensor *choices = ggml_view_2d(context, ranking, used, columns, ranking->nb[1], 0);
    struct ggml_tensor *result =
        experts > 1 ? ggml_mul_mat_id(context, weights, batch, choices) : ggml_mul_mat(context, weights, batch);
    ggml_backend_alloc_ctx_tensors_from_buft(model,
                                             is_repacked ? repacking_buffer() : ggml_backend_dev_buffer_type(device));
    ggml_backend_alloc_ctx_tensors(context, backend);
    const bool is_quantised = ggml_is_quantized(weights->type);
    const bool is_batch_rounded = is_quantised || weights->type == GGML_TYPE_BF16;
    const float *left = upload("weights", weights, random_values(weights));
    // A case that changes nothing is about shapes, and an exact answer shows the most there.
    const float *right =
        upload("batch", batch, (is_batch_rounded && !are_inputs_changed() ? whole_values : random_values)(batch));
    struct problem problem = problem_for(result, scale_of("weights") * scale_of("batch"));
    problem.is_quantised = is_quantised;
    problem.ggml_cannot = option("skips", 0);  // whisper's
    for (int column = 0; column < columns; column++) {
        const int first = drand48() * drand48() * experts;  // so that some are seldom used
        for (int place = 0; place < used; place++) {
            const bool is_skipped = option("skips", 0) && (column * used + place) % option("skips", 0) == 0;
            const int expert = is_skipped ? -1 : (first + place) % experts;
            ((int32_t *)ranking->data)[column * experts + place] = expert;
            for (int row = 0; !is_skipped && row < rows; row++)
                problem.answers[(column * used + place) * rows + row] = dot(
                    left + (expert * rows + row) * width, right + (column * inputs + place % inputs) * width, width);
        }
    }
    return problem;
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

static float *cache_values(const char *input, const struct ggml_tensor *cache, const float *biases, int queries) {
    float *values = random_values(cache);
    const int64_t cell_size = cache->ne[0] * cache->ne[1], keys = cache->ne[2];
    for (int64_t cell = 0; change_to(input, "litter") && cell < keys * cache->ne[3]; cell++) {
        bool is_seen = false;
        for (int query = 0; query < queries; query++)
            is_seen |= biases[(cell / keys * queries + query) * keys + cell % keys] != -INFINITY;
        for (int i = 0; !is_seen && i < cell_size; i++) values[cell * cell_size + i] = *change_to(input, "litter");
    }
    return values;
}

static struct problem attention(void) {
    int key_width, value_width, queries, keys, key_heads, sharing, sequences, kind, cap;
    if (scanf("%d %d %d %d %d %d %d %d %d", &key_width, &value_width, &queries, &keys, &key_heads, &sharing, &sequences,
              &kind, &cap) != 9)
        exit(2);
    const int heads = key_heads * sharing;
    const float scale = 1.5;
    const enum ggml_type cache_type = option("cache", GGML_TYPE_F16);
    // Heads lie within tokens, as they do in the engines' caches.
    struct ggml_context *context = new_context();
    struct ggml_tensor *q = ggml_new_tensor_4d(context, GGML_TYPE_F32, key_width, heads, queries, sequences);
    struct ggml_tensor *k = ggml_new_tensor_4d(context, cache_type, key_width, key_heads, keys, sequences);
    struct ggml_tensor *v = ggml_new_tensor_4d(context, cache_type, value_width, key_heads, keys, sequences);
    struct ggml_tensor *mask = ggml_new_tensor_4d(context, GGML_TYPE_F16, keys, queries, 1, sequences);
    struct ggml_tensor *result =
        ggml_flash_attn_ext(context, ggml_permute(context, q, 0, 2, 1, 3), ggml_permute(context, k, 0, 2, 1, 3),
                            ggml_permute(context, v, 0, 2, 1, 3), kind == NO_MASK ? NULL : mask, scale, 0, cap);
    struct ggml_tensor *sinks = ggml_new_tensor_1d(context, GGML_TYPE_F32, heads);
    struct ggml_tensor *places = ggml_new_tensor_2d(context, GGML_TYPE_I32, keys, sequences);
    if (option("sinks", 0)) result->src[4] = sinks;
    // By hand, since whisper's ggml has no function for this.
    for (int i = 1; option("cells", 0) && i <= 2; i++) {
        struct ggml_tensor *cache = i == 1 ? k : v;
        cache = ggml_reshape_3d(context, cache, cache->ne[0], key_heads, keys * sequences);
        result->src[i] = ggml_permute(context, cache, 0, 2, 1, 3);
        result->src[5] = places;
    }
    ggml_backend_alloc_ctx_tensors(context, backend);
    const float *biases = upload("mask", mask, mask_values(mask, kind)), *qs = upload("queries", q, random_values(q));
    const float *ks = upload("keys", k, cache_values("keys", k, biases, queries));
    const float *vs = upload("values", v, cache_values("values", v, biases, queries));
    const float *sunk = upload("sinks", sinks, random_values(sinks));
    int32_t *const place_of = places->data;
    for (int i = 0; i < keys * sequences; i++) {
        const int other = option("cells", 0) ? lrand48() % (i + 1) : i;
        place_of[i] = place_of[other];
        place_of[other] = i;
    }
    for (int i = 0; kind == CAUSAL && i < keys * sequences; i++)
        if (i % keys > keys / 2 + queries) place_of[i] = -1;
    struct problem problem = problem_for(result, scale_of("values"));
    problem.ggml_cannot = option("cells", 0) && !dlsym(RTLD_DEFAULT, "ggml_flash_attn_ext_rows");
    for (int row = 0; row < sequences * queries * heads; row++) {
        const int head = row % heads, query = row / heads % queries, sequence = row / heads / queries;
        const double sink = option("sinks", 0) ? sunk[head] : -INFINITY;
        double scores[keys], highest = sink, total = 0, *const answers = problem.answers + row * value_width;
        int cells[keys], seen = 0;
        for (int key = 0; key < keys; key++) {
            const double bias = kind == NO_MASK ? 0 : biases[(sequence * queries + query) * keys + key];
            if (bias == -INFINITY) continue;
            cells[seen] = place_of[sequence * keys + key] * key_heads + head / sharing;
            const double score = scale * dot(qs + row * key_width, ks + cells[seen] * key_width, key_width);
            scores[seen] = (cap ? cap * tanh(score / cap) : score) + bias;
            highest = fmax(highest, scores[seen++]);
        }
        // One infinite score takes the whole share. Between two there is no answer.
        for (int key = 0, infinite = 0; key < seen; key++) {
            const double share = scores[key] == INFINITY && !infinite++ ? 1 : exp(scores[key] - highest);
            for (int i = 0; i < value_width; i++) answers[i] += share * vs[cells[key] * value_width + i];
            total += share;
        }
        if (sink != -INFINITY) total += exp(sink - highest);
        for (int i = 0; seen && i < value_width; i++) answers[i] /= total;
        // When large scores nearly tie, their last bits move the answer, and those depend on the order of a sum.
        const double slack = sqrt(key_width) * FLT_EPSILON * fabs(highest) * (1 - 1 / total) * problem.usual_size;
        if (!isfinite(slack) || scale_of("queries") * scale_of("keys") * scale_of("mask") <= 1) continue;
        for (int i = 0; i < value_width; i++) problem.slack[row * value_width + i] = slack;
    }
    return problem;
}

static struct problem gelu(void) {
    int count;
    if (scanf("%d", &count) != 1) exit(2);
    struct ggml_context *context = new_context();
    struct ggml_tensor *input = ggml_new_tensor_1d(context, GGML_TYPE_F32, count), *result = ggml_gelu(context, input);
    ggml_backend_alloc_ctx_tensors(context, backend);
    const float *xs = upload("x", input, random_values(input));
    struct problem problem = problem_for(result, 0);
    for (int i = 0; i < count; i++) {
        const double x = xs[i];
        problem.answers[i] = x == -INFINITY ? 0 : x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    }
    return problem;
}

// Each of the 65,536 halves, multiplied by one.
static struct problem halves(void) {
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
    struct problem problem = problem_for(result, 0);
    for (int i = 0; i < COUNT * columns; i++) problem.answers[i] = ggml_fp16_to_fp32(i % COUNT);
    return problem;
}

int main(void) {
    ggml_backend_load_all();
    device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    backend = ggml_backend_dev_init(device, NULL);
    const ggml_backend_set_n_threads_t set_threads = proc("ggml_backend_set_n_threads");
    Dl_info module;
    if (!dladdr(set_threads, &module)) exit(1);
    puts(module.dli_fname);
    for (char word[16]; scanf("%15s", word) == 1; fflush(stdout)) {
        struct problem (*const pose)(void) = !strcmp(word, "product")     ? product
                                             : !strcmp(word, "attention") ? attention
                                             : !strcmp(word, "gelu")      ? gelu
                                             : !strcmp(word, "halves")    ? halves
                                                                          : NULL;
        if (!pose) {
            struct change *const change = &changes[change_count++];
            strcpy(change->how, word);
            if (scanf("%15s %f", change->input, &change->number) != 2) exit(2);
            continue;
        }
        int threads;
        if (scanf("%d", &threads) != 1) exit(2);
        set_threads(backend, threads);
        srand48(1);
        print_errors(pose());
        change_count = 0;
    }
}
