// The operators of the engines' graphs, at sizes that reach each backend's paths. docs/self-test.md gives the thresholds.
#include "selftest.h"

#define F32 GGML_TYPE_F32
#define F16 GGML_TYPE_F16
#define Q4_0 GGML_TYPE_Q4_0
#define Q5_0 GGML_TYPE_Q5_0
#define Q8_0 GGML_TYPE_Q8_0
#define Q4_K GGML_TYPE_Q4_K
#define Q6_K GGML_TYPE_Q6_K
#define SHAPE(...) ((struct shape){__VA_ARGS__})
#define CASE(name) static Value name(struct trial *trial, const struct operator_case *test)

static Value rows_input(struct trial *trial, const struct operator_case *test) {
    return random_input(trial, F32, SHAPE(test->width, test->columns, 1));
}

static Value row_input(struct trial *trial, int width) { return random_input(trial, F32, SHAPE(width, 1, 1)); }

// ---- Weights

CASE(product) {
    Value weights = random_weights(trial, test->type, SHAPE(test->width, test->rows, 1));
    return mul_mat(trial, weights, batch_input(trial, SHAPE(test->width, test->columns, 1)));
}

// GPUs fuse the two products, the bias and the gate into one kernel.
CASE(feed_forward) {
    Value batch = stretched(batch_input(trial, SHAPE(test->width, test->columns, 1)), 0.25f, 0), halves[2];
    for (int i = 0; i < 2; i++) {
        Value weights = random_weights(trial, test->type, SHAPE(test->width, test->rows, 1));
        Value projected = mul_mat(trial, weights, batch);
        halves[i] = combine(trial, ADD, projected, row_input(trial, test->rows));
    }
    return gate(trial, SILU, halves[0], halves[1]);
}

enum { EXPERTS = 8, EXPERTS_USED = 2 };

// The variant is 1 if a token's experts share their input, and EXPERTS_USED if each has its own.
CASE(expert_product) {
    Value experts = random_weights(trial, test->type, SHAPE(test->width, test->rows, EXPERTS));
    Value batch = random_input(trial, F32, SHAPE(test->width, test->variant, test->columns));
    return mul_mat_id(trial, experts, batch, index_input(trial, GGML_TYPE_I32, EXPERTS_USED, test->columns, EXPERTS));
}

CASE(embedding) {
    Value table = random_weights(trial, test->type, SHAPE(test->width, test->rows, 1));
    return get_rows(trial, table, index_input(trial, GGML_TYPE_I32, test->columns, 1, test->rows));
}

// ---- Convolutions. The variant is the stride, `rows` counts the channels, and `columns` the filters.

enum { TAPS = 3 };

CASE(unfold) {
    Value kernel = random_input(trial, F16, SHAPE(TAPS, test->rows, test->columns));
    return im2col(trial, kernel, random_input(trial, F32, SHAPE(test->width, test->rows, 1)), test->variant, test->type);
}

CASE(convolution) {
    Value kernel = random_input(trial, F16, SHAPE(TAPS, test->rows, test->columns));
    Value windows = im2col(trial, kernel, random_input(trial, F32, SHAPE(test->width, test->rows, 1)), test->variant, F16);
    return mul_mat(trial, windows, reshape(trial, kernel, SHAPE(TAPS * test->rows, test->columns, 1)));
}

// ---- Attention. `width` is a head's, `rows` counts the keys, and `columns` the queries.

enum { ONE_HEAD, MASKED, WITH_SINKS };  // the last two have several heads that share keys
enum { HEADS = 8, KEY_HEADS = 2, MASK_PADDING = 64 };  // an older ggml wants a mask's rows padded

// As in a cache, the heads of one token lie together.
static Value cached(struct trial *trial, const struct operator_case *test) {
    return swap_rows_and_planes(trial, random_input(trial, test->type, SHAPE(test->width, test->variant ? KEY_HEADS : 1, test->rows)));
}

// A few keys get most of the weight, as in a real model. The answer is then not a mere average.
static float sharpness(const struct operator_case *test) { return test->width > 100 ? 0.4f : 0.6f; }

CASE(fused_attention) {
    Value queries = batch_input(trial, SHAPE(test->width, test->columns, test->variant ? HEADS : 1));
    Value keys = cached(trial, test), values = cached(trial, test);
    const int padded = (test->columns + MASK_PADDING - 1) / MASK_PADDING * MASK_PADDING;
    Value mask = test->variant ? mask_input(trial, F16, test->rows, padded) : NULL;
    Value sinks = test->variant == WITH_SINKS ? stretched(row_input(trial, HEADS), 1, 6) : NULL;
    return flash_attention(trial, queries, keys, values, mask, sinks, sharpness(test));
}

CASE(plain_attention) {
    Value queries = batch_input(trial, SHAPE(test->width, test->columns, test->variant ? HEADS : 1));
    Value scores = mul_mat(trial, cached(trial, test), queries);
    Value mask = test->variant ? mask_input(trial, F32, test->rows, test->columns) : NULL;
    Value values = random_input(trial, test->type, SHAPE(test->rows, test->width, test->variant ? KEY_HEADS : 1));
    return mul_mat(trial, values, soft_max(trial, scores, mask, sharpness(test)));
}

// The variant is true for a mask, which has the case's type.
CASE(shares) {
    Value mask = test->variant ? mask_input(trial, test->type, test->width, test->columns) : NULL;
    return soft_max(trial, rows_input(trial, test), mask, 3);
}

// `rows` counts the heads. HALVES also gets the divisors with which models stretch their context.
CASE(rotation) {
    Value heads = random_input(trial, F32, SHAPE(test->width, test->rows, test->columns));
    Value divisors = test->variant == HALVES ? stretched(row_input(trial, test->width / 2), 0.5f, 1.5f) : NULL;
    return rope(trial, heads, index_input(trial, GGML_TYPE_I32, test->columns, 1, 1024), divisors, (enum pairing)test->variant);
}

CASE(cache_update) {
    Value cache = random_input(trial, test->type, SHAPE(test->width, test->rows, 1));
    Value cells = index_input(trial, GGML_TYPE_I64, test->columns, 1, test->rows);
    return set_rows(trial, cache, rows_input(trial, test), cells);
}

// ---- Numbers and rows

// The variant is true if the mean is taken away first.
CASE(norm) { return normalise(trial, stretched(rows_input(trial, test), 2, 1), test->variant); }

// Backends fuse a norm with its weight and its bias.
CASE(weighted_norm) {
    Value normal = norm(trial, test);
    Value weighted = combine(trial, MULTIPLY, normal, row_input(trial, test->width));
    return combine(trial, ADD, weighted, row_input(trial, test->width));
}

CASE(function) { return apply(trial, (enum function)test->variant, stretched(rows_input(trial, test), 4, test->variant == ROOT ? 4 : 0)); }

CASE(gated) {
    Value gates = stretched(rows_input(trial, test), 4, 0);
    return gate(trial, (enum function)test->variant, gates, rows_input(trial, test));
}

// The right side is in turn a whole tensor, one row, and one number for each row.
CASE(arithmetic) {
    const struct shape shapes[] = {{test->width, test->columns, 1}, {test->width, 1, 1}, {1, test->columns, 1}};
    Value result = rows_input(trial, test);
    for (int i = 0; i < 3; i++) {
        result = combine(trial, (enum arithmetic)test->variant, result, stretched(random_input(trial, F32, shapes[i]), 0.5f, 1));
    }
    return result;
}

CASE(scaled) { return scale(trial, rows_input(trial, test), 0.35f); }
CASE(clamped) { return clamp(trial, rows_input(trial, test), -0.5f, 0.7f); }
CASE(summed) { return sum_rows(trial, rows_input(trial, test)); }
CASE(sorted) { return argsort(trial, index_input(trial, F32, test->width, test->columns, 4 * test->width)); }
CASE(duplicated) { return duplicate(trial, rows_input(trial, test)); }
CASE(converted) { return convert(trial, rows_input(trial, test), test->type); }
CASE(transposed_copy) { return convert(trial, transpose(trial, rows_input(trial, test)), test->type); }
CASE(transposed) { return contiguous(trial, transpose(trial, random_input(trial, test->type, SHAPE(test->width, test->columns, 1)))); }

CASE(merged_heads) {
    return contiguous(trial, swap_rows_and_planes(trial, random_input(trial, F32, SHAPE(test->width, test->columns, HEADS))));
}

CASE(appended) {
    Value first = rows_input(trial, test);
    return append_rows(trial, first, rows_input(trial, test));
}

CASE(expert_weights) {
    Value shares = random_input(trial, F32, SHAPE(1, EXPERTS, test->columns));
    return get_rows(trial, shares, index_input(trial, GGML_TYPE_I32, EXPERTS_USED, test->columns, EXPERTS));
}

CASE(expert_biases) {
    Value input = random_input(trial, F32, SHAPE(test->width, EXPERTS_USED, test->columns));
    Value biases = random_input(trial, F32, SHAPE(test->width, EXPERTS, 1));
    return add_id(trial, input, biases, index_input(trial, GGML_TYPE_I32, EXPERTS_USED, test->columns, EXPERTS));
}

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

// A product's name holds its type, then its size as width x rows x columns.
#define PRODUCT(name, type, width, rows, columns, limit, flags) \
    {"mul_mat " name " " #width "x" #rows "x" #columns, product, type, width, rows, columns, limit, WEIGHTS | (flags)}

// Vulkan and CUDA compile a kernel for each batch of up to 8, and then choose by the size of the batch.
#define BATCH_SIZES(name, type)                                                                                        \
    PRODUCT(name, type, 512, 72, 2, ROUNDED, 0), PRODUCT(name, type, 1280, 72, 3, ROUNDED, 0),                         \
    PRODUCT(name, type, 512, 72, 8, ROUNDED, LARGE), PRODUCT(name, type, 1280, 72, 24, ROUNDED, 0),                    \
    PRODUCT(name, type, 256, 136, 100, ROUNDED, LARGE), PRODUCT(name, type, 256, 136, 200, ROUNDED, LARGE),            \
    PRODUCT(name, type, 14336, 40, 1, LONG_SUM, LARGE), PRODUCT(name, type, 14336, 40, 24, LONG_SUM, LARGE)

const struct operator_case OPERATOR_CASES[] = {
    {"mul_mat_vec f16", product, F16, 512, 64, 1, ROUNDED, REQUIRED | WEIGHTS | HOST_MEMORY},
    {"mul_mat_vec q4_0", product, Q4_0, 512, 64, 1, ROUNDED, REQUIRED | WEIGHTS},
    {"mul_mat_vec q8_0", product, Q8_0, 512, 64, 1, ROUNDED, REQUIRED | WEIGHTS},
    {"mul_mat_vec q4_K", product, Q4_K, 512, 64, 1, ROUNDED, REQUIRED | WEIGHTS | HOST_MEMORY},
    {"mul_mat f16", product, F16, 512, 64, 35, ROUNDED, REQUIRED | WEIGHTS | HOST_MEMORY},
    {"mul_mat q4_0", product, Q4_0, 512, 64, 35, ROUNDED, REQUIRED | WEIGHTS},
    {"mul_mat q8_0", product, Q8_0, 512, 64, 35, ROUNDED, REQUIRED | WEIGHTS},
    {"mul_mat q4_K", product, Q4_K, 512, 64, 35, ROUNDED, REQUIRED | WEIGHTS | HOST_MEMORY},
    {"im2col", unfold, F32, 50, 8, 4, PRECISE, REQUIRED, 1},
    {"rms_norm", norm, F32, 200, 0, 5, PRECISE, REQUIRED, false},
    {"soft_max", shares, F32, 200, 0, 5, PRECISE, REQUIRED, false},
    {"rope", rotation, F32, 64, 4, 5, ROUNDED, REQUIRED, ADJACENT},
    {"attention", plain_attention, F16, 64, 256, 8, ROUNDED, REQUIRED, ONE_HEAD},
    {"flash_attn_ext", fused_attention, F16, 64, 256, 8, ROUNDED, WANTED, ONE_HEAD},

    // A large tile whose last columns are partly outside the batch. Lavapipe loses half of their rows.
    PRODUCT("f16", F16, 384, 128, 130, ROUNDED, 0),

    {"add", arithmetic, F32, 200, 0, 5, PRECISE, 0, ADD},
    {"mul", arithmetic, F32, 200, 0, 5, PRECISE, 0, MULTIPLY},
    {"div", arithmetic, F32, 200, 0, 5, PRECISE, ANY_BATCH, DIVIDE},
    {"scale", scaled, F32, 200, 0, 5, PRECISE, ANY_BATCH},
    {"clamp", clamped, F32, 200, 0, 5, PRECISE, ANY_BATCH},
    {"gelu", function, F32, 208, 0, 5, PRECISE, 0, GELU},
    {"gelu, odd length", function, F32, 201, 0, 5, PRECISE, 0, GELU},
    {"silu", function, F32, 201, 0, 5, PRECISE, 0, SILU},
    {"relu", function, F32, 201, 0, 5, PRECISE, 0, RELU},
    {"sigmoid", function, F32, 201, 0, 5, PRECISE, 0, SIGMOID},
    {"tanh", function, F32, 201, 0, 5, PRECISE, 0, TANH},
    {"sqr", function, F32, 201, 0, 5, PRECISE, 0, SQUARE},
    {"sqrt", function, F32, 201, 0, 5, PRECISE, 0, ROOT},
    {"swiglu", gated, F32, 200, 0, 5, PRECISE, ANY_BATCH, SILU},
    {"geglu", gated, F32, 200, 0, 5, PRECISE, ANY_BATCH, GELU},
    {"norm", norm, F32, 200, 0, 5, PRECISE, 0, true},
    {"norm, weighted", weighted_norm, F32, 1280, 0, 5, PRECISE, 0, true},
    {"rms_norm, weighted", weighted_norm, F32, 4096, 0, 3, PRECISE, 0, false},
    {"soft_max, f32 mask", shares, F32, 256, 0, 5, PRECISE, ANY_BATCH, true},
    {"soft_max, f16 mask", shares, F16, 1500, 0, 5, PRECISE, 0, true},
    {"rope, neox", rotation, F32, 128, 4, 5, ROUNDED, 0, HALVES},
    {"sum_rows", summed, F32, 200, 0, 35, PRECISE, ANY_BATCH},
    {"argsort of 8", sorted, F32, 8, 0, 35, EXACT, ANY_BATCH},
    {"argsort of 160", sorted, F32, 160, 0, 3, EXACT},
    {"get_rows of expert weights", expert_weights, F32, 0, 0, 35, PRECISE, ANY_BATCH},
    {"add_id", expert_biases, F32, 200, 0, 5, PRECISE, .needs = "ggml_add_id"},
    {"set_rows f32", cache_update, F32, 128, 600, 5, PRECISE, ANY_BATCH, .needs = "ggml_set_rows"},
    {"set_rows f16", cache_update, F16, 128, 600, 5, PRECISE, ANY_BATCH, .needs = "ggml_set_rows"},
    {"set_rows f16, transposed cache", cache_update, F16, 1, 4096, 640, PRECISE, .needs = "ggml_set_rows"},
    {"set_rows q8_0", cache_update, Q8_0, 256, 40, 5, ROUNDED, .needs = "ggml_set_rows"},
    {"dup", duplicated, F32, 200, 0, 5, PRECISE, ANY_BATCH},
    {"cpy f32", converted, F32, 200, 0, 5, PRECISE},
    {"cpy f16", converted, F16, 200, 0, 5, PRECISE},
    {"cpy f16, transposed", transposed_copy, F16, 200, 0, 35, PRECISE},
    {"cont f32, transposed", transposed, F32, 200, 0, 35, PRECISE},
    {"cont f16, transposed", transposed, F16, 200, 0, 35, PRECISE},
    {"cont of heads", merged_heads, F32, 64, 0, 5, PRECISE, ANY_BATCH},
    {"concat", appended, F32, 200, 0, 5, PRECISE},
    {"im2col f16", unfold, F16, 100, 80, 4, PRECISE, 0, 2},
    {"convolution", convolution, F16, 100, 80, 40, ROUNDED, 0, 2},
    {"feed-forward f16", feed_forward, F16, 512, 256, 1, ROUNDED},
    {"feed-forward q4_K", feed_forward, Q4_K, 512, 256, 1, LONG_SUM},

    {"attention, 1 query", plain_attention, F16, 128, 256, 1, ROUNDED, 0, MASKED},
    {"attention, 35 queries", plain_attention, F16, 64, 256, 35, ROUNDED, 0, MASKED},
    {"flash_attn_ext 64, 1 query", fused_attention, F16, 64, 512, 1, ROUNDED, 0, MASKED},
    {"flash_attn_ext 128, 1 query", fused_attention, F16, 128, 256, 1, ROUNDED, 0, MASKED},
    {"flash_attn_ext 128, 5 queries", fused_attention, F16, 128, 256, 5, ROUNDED, 0, MASKED},
    {"flash_attn_ext 64, 70 queries", fused_attention, F16, 64, 256, 70, ROUNDED, 0, MASKED},
    {"flash_attn_ext unpadded, 1 query", fused_attention, F16, 64, 220, 1, ROUNDED, CPU_ONLY, ONE_HEAD},
    {"flash_attn_ext unpadded, 70 queries", fused_attention, F16, 64, 220, 70, ROUNDED, CPU_ONLY, ONE_HEAD},
    {"flash_attn_ext q8_0, 1 query", fused_attention, Q8_0, 128, 256, 1, ROUNDED, 0, MASKED},
    {"flash_attn_ext q4_0, 1 query", fused_attention, Q4_0, 128, 256, 1, LONG_SUM, 0, MASKED},
    {"flash_attn_ext with sinks", fused_attention, F16, 64, 256, 5, ROUNDED, 0, WITH_SINKS, "ggml_flash_attn_ext_add_sinks"},

    BATCH_SIZES("f16", F16),
    BATCH_SIZES("q4_0", Q4_0),
    BATCH_SIZES("q8_0", Q8_0),
    BATCH_SIZES("q4_K", Q4_K),
    PRODUCT("q5_0", Q5_0, 1280, 72, 24, ROUNDED, 0),
    // Sizes that fill no tile, and a batch that the CPU's threads divide.
    PRODUCT("f16", F16, 250, 67, 1, ROUNDED, 0),
    PRODUCT("f16", F16, 250, 67, 300, ROUNDED, 0),
    PRODUCT("q8_0", Q8_0, 96, 67, 1, ROUNDED, 0),
    PRODUCT("q8_0", Q8_0, 96, 67, 300, ROUNDED, 0),
    {"mul_mat_id q4_K, 4 tokens", expert_product, Q4_K, 256, 32, 4, ROUNDED, WEIGHTS, 1},
    {"mul_mat_id f16", expert_product, F16, 256, 32, 4, ROUNDED, WEIGHTS | ANY_BATCH, 1},
    {"mul_mat_id q8_0, 12 tokens", expert_product, Q8_0, 256, 32, 12, ROUNDED, WEIGHTS, 1},

    // Real sizes: whisper's 1500 frames, llama's batch of 512, a long context and a vocabulary.
    {"flash_attn_ext, whisper's encoder", fused_attention, F16, 64, 1536, 1500, LONG_SUM, LARGE, ONE_HEAD},
    {"flash_attn_ext, whisper's decoder", fused_attention, F16, 64, 1536, 1, LONG_SUM, LARGE, ONE_HEAD},
    {"flash_attn_ext 64, 8192 keys", fused_attention, F16, 64, 8192, 1, LONG_SUM, LARGE, MASKED},
    {"flash_attn_ext 128, 260 queries", fused_attention, F16, 128, 256, 260, ROUNDED, LARGE, MASKED},
    {"flash_attn_ext 80, 2 queries", fused_attention, F16, 80, 256, 2, ROUNDED, LARGE, MASKED},
    {"flash_attn_ext 96, 12 queries", fused_attention, F16, 96, 256, 12, ROUNDED, LARGE, MASKED},
    {"flash_attn_ext 256, 24 queries", fused_attention, F16, 256, 256, 24, ROUNDED, LARGE, MASKED},
    {"flash_attn_ext q8_0, 35 queries", fused_attention, Q8_0, 128, 256, 35, ROUNDED, LARGE, MASKED},
    {"attention, whisper's encoder", plain_attention, F16, 64, 1500, 260, LONG_SUM, LARGE, ONE_HEAD},
    {"convolution, whisper's encoder", convolution, F16, 3000, 16, 384, ROUNDED, LARGE, 1},
    {"norm, whisper's encoder", weighted_norm, F32, 384, 0, 1500, PRECISE, LARGE, true},
    {"gelu, whisper's encoder", function, F32, 512, 0, 1500, PRECISE, LARGE, GELU},
    {"cpy f16, whisper's encoder", transposed_copy, F16, 384, 0, 1500, PRECISE, LARGE},
    {"rms_norm, 512 tokens", weighted_norm, F32, 576, 0, 512, PRECISE, LARGE, false},
    {"rope, 512 tokens", rotation, F32, 64, 3, 512, ROUNDED, LARGE, ADJACENT},
    {"soft_max of 20000", shares, F16, 20000, 0, 2, PRECISE, LARGE, true},
    {"get_rows f16 of a vocabulary", embedding, F16, 32, 70000, 512, PRECISE, LARGE | WEIGHTS},
    {"mul_mat_id q4_K, 512 tokens", expert_product, Q4_K, 256, 72, 512, ROUNDED, LARGE | WEIGHTS, 1},
    PRODUCT("f16", F16, 32, 70000, 1, ROUNDED, LARGE),
    PRODUCT("q8_0", Q8_0, 32, 70000, 1, ROUNDED, LARGE),
    PRODUCT("f16", F16, 384, 136, 1500, ROUNDED, LARGE),
    PRODUCT("f16", F16, 5120, 136, 130, LONG_SUM, LARGE),
    PRODUCT("q6_K", Q6_K, 256, 4104, 1, ROUNDED, LARGE),
    PRODUCT("q4_K", Q4_K, 256, 136, 512, ROUNDED, LARGE),
    {0},
};

const struct operator_case CASES_FOR_EACH_TYPE[] = {
    {"get_rows", embedding, 0, 512, 20, 7, PRECISE, WEIGHTS},
    {"mul_mat, 1 token", product, 0, 768, 64, 1, ROUNDED, WEIGHTS},
    {"mul_mat, 5 tokens", product, 0, 512, 32, 5, ROUNDED, WEIGHTS},
    {"mul_mat, 19 tokens", product, 0, 512, 32, 19, ROUNDED, WEIGHTS},
    {"mul_mat, 260 tokens", product, 0, 256, 72, 260, ROUNDED, WEIGHTS | LARGE},
    {"mul_mat_id, 1 token", expert_product, 0, 256, 32, 1, ROUNDED, WEIGHTS, 1},
    {"mul_mat_id, 33 tokens", expert_product, 0, 256, 16, 33, ROUNDED, WEIGHTS, EXPERTS_USED},
    {0},
};
