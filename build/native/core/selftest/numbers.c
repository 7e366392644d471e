// Encoding is slow, so each type gets one small pool of blocks, and tensors are pieced together from it.
// ggml-base decodes them. That is plain code, compiled apart from the modules under test.
#include "numbers.h"

#include <stdlib.h>
#include <string.h>

enum { PIECE = 256, POOL = 48 * PIECE, GROUP = 16 };  // every type's block divides a PIECE

struct pool { float values[POOL]; uint8_t bytes[POOL * sizeof(float)]; };

uint32_t random_below(uint64_t *seed, uint32_t bound) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((*seed >> 32) * bound >> 32);
}

static float random_fraction(uint64_t *seed) { return (float)random_below(seed, 1 << 24) / (1 << 24); }

bool is_weight_type(enum ggml_type type) {
    const struct ggml_type_traits *traits = ggml_get_type_traits(type);
    return type == GGML_TYPE_F32 || (traits->to_float && traits->blck_size > 0 && PIECE % traits->blck_size == 0);
}

void decode(enum ggml_type type, size_t count, const void *bytes, float *values) {
    if (type == GGML_TYPE_F32) {
        memcpy(values, bytes, count * sizeof *values);
    } else if (type == GGML_TYPE_I32) {
        for (size_t i = 0; i < count; i++) values[i] = (float)((const int32_t *)bytes)[i];
    } else {
        ggml_get_type_traits(type)->to_float(bytes, values, (int64_t)count);
    }
}

void encode(enum ggml_type type, size_t count, const float *values, void *bytes) {
    if (type == GGML_TYPE_F32) {
        memmove(bytes, values, count * sizeof *values);
    } else if (type == GGML_TYPE_I32) {
        for (size_t i = 0; i < count; i++) ((int32_t *)bytes)[i] = (int32_t)values[i];
    } else if (type == GGML_TYPE_I64) {
        for (size_t i = 0; i < count; i++) ((int64_t *)bytes)[i] = (int64_t)values[i];
    } else {
        ggml_get_type_traits(type)->from_float_ref(values, bytes, (int64_t)count);
    }
}

// Groups differ in size, so that the scales inside a quantised block do.
static void encode_random(uint64_t *seed, enum ggml_type type, struct pool *pool) {
    const bool has_scales = ggml_get_type_traits(type)->is_quantized;
    for (float *group = pool->values; group < pool->values + POOL; group += GROUP) {
        const float size = has_scales ? 0.2f + random_fraction(seed) : 1;
        for (int i = 0; i < GROUP; i++) group[i] = size * (2 * random_fraction(seed) - 1);
    }
    encode(type, POOL, pool->values, pool->bytes);
}

// The IQ encoders take seconds to start. Any bytes are a valid block, so this draws until the scale is a usual one.
static void draw_blocks(uint64_t *seed, const struct ggml_type_traits *traits, struct pool *pool) {
    enum { MOST_DRAWS = 10000 };
    for (int block = 0; block < POOL / traits->blck_size; block++) {
        uint8_t *bytes = pool->bytes + block * traits->type_size;
        float values[PIECE], mean_square = 0;
        for (int draw = 0; draw < MOST_DRAWS && !(mean_square > 0.08f && mean_square < 0.5f); draw++) {
            for (size_t i = 0; i < traits->type_size; i++) bytes[i] = (uint8_t)random_below(seed, 256);
            traits->to_float(bytes, values, traits->blck_size);
            mean_square = 0;
            for (int i = 0; i < traits->blck_size; i++) mean_square += values[i] * values[i] / (float)traits->blck_size;
        }
    }
}

static const struct pool *pool_of(enum ggml_type type) {
    static struct pool **pools;
    if (!pools) pools = calloc((size_t)count_types(), sizeof *pools);
    if (pools[type]) return pools[type];
    struct pool *pool = pools[type] = malloc(sizeof *pool);
    const struct ggml_type_traits *traits = ggml_get_type_traits(type);
    uint64_t seed = type;
    if (type != GGML_TYPE_F32 && (!traits->from_float_ref || strncmp(traits->type_name, "iq", 2) == 0)) {
        draw_blocks(&seed, traits, pool);
    } else {
        encode_random(&seed, type, pool);
    }
    decode(type, POOL, pool->bytes, pool->values);
    return pool;
}

void fill_random(uint64_t *seed, enum ggml_type type, size_t count, void *bytes, float *values) {
    const struct pool *pool = pool_of(type);
    const size_t block = (size_t)ggml_get_type_traits(type)->blck_size, block_bytes = ggml_get_type_traits(type)->type_size;
    for (size_t done = 0; done < count; done += PIECE) {
        const size_t length = count - done < PIECE ? count - done : PIECE;
        const size_t first = random_below(seed, (uint32_t)((POOL - PIECE) / block + 1));
        memcpy((uint8_t *)bytes + done / block * block_bytes, pool->bytes + first * block_bytes, length / block * block_bytes);
        memcpy(values + done, pool->values + first * block, length * sizeof *values);
    }
}
