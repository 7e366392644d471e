// The batch of a product with quantised weights, rounded to bytes.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernel.h"
#include "super_blocks.h"

namespace variantkit {

struct BatchBlock {
    int32_t words[WORDS];
    float scale, mean;       // the sum could overflow
    int32_t corrections[2];  // for the weights' zero, in each part of the block
};

// Magnitudes are compared by their bits, which keeps their order and makes NaN the largest.
INLINE float largest_magnitude(const float *block) {
    __m256i eight = {};
    UNROLLED for (int i = 0; i < BLOCK_SIZE; i += 8) {
        eight = _mm256_max_epi32(eight, (__m256i)_mm256_loadu_ps(block + i) & _mm256_set1_epi32(INT32_MAX));
    }
    const __m128i four = _mm_max_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
    const __m128i two = _mm_max_epi32(four, _mm_unpackhi_epi64(four, four));
    return _mm_cvtss_f32((__m128)_mm_max_epi32(two, _mm_srli_epi64(two, 32)));
}

INLINE __m256i nearest_bytes(const float *block, float factor) {
    __m256i whole[4];
    UNROLLED for (int i = 0; i < 4; i++) whole[i] = _mm256_cvtps_epi32(_mm256_loadu_ps(block + 8 * i) * factor);
    const __m256i shuffled =
        _mm256_packs_epi16(_mm256_packs_epi32(whole[0], whole[1]), _mm256_packs_epi32(whole[2], whole[3]));
    return _mm256_permutevar8x32_epi32(shuffled, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

// The bytes are those of Q8_0. Its scale is a half, which would lose small activations and overflow on large ones.
__attribute__((noinline)) inline void round_block(BatchBlock &rounded, const float *block, int zero, int parts) {
    constexpr float NARROWEST_RANGE = 0x1p-121f;  // 127 over anything less overflows
    const float largest = largest_magnitude(block), range = std::max(largest, NARROWEST_RANGE);
    const __m256i quants = nearest_bytes(block, 127 / range);
    const __m256i raised = _mm256_sad_epu8(quants ^ _mm256_set1_epi8(char(128)), __m256i{});
    const int sum = raised[0] + raised[1] + raised[2] + raised[3] - 128 * BLOCK_SIZE;
    memcpy(rounded.words, &quants, sizeof quants);
    // Zeros are common, and a subnormal scale would slow their products.
    rounded.scale = largest == 0 ? 0 : std::isfinite(largest) ? range / 127 : NAN;
    rounded.mean = rounded.scale * (float(sum) / BLOCK_SIZE);
    rounded.corrections[1] = -zero * int(raised[2] + raised[3] - 128 * BLOCK_SIZE / 2);
    rounded.corrections[0] = -zero * sum - (parts > 1 ? rounded.corrections[1] : 0);
}

template <class Format>
void round_blocks(void *to, const float *values, int64_t count) {
    for (int64_t b = 0; b < count; b++) {
        round_block(((BatchBlock *)to)[b], values + b * BLOCK_SIZE, Format::ZERO, Format::PARTS);
    }
}

// The same numbers for a format of 256 weights, lined up with its lanes.
struct BatchSpan {
    ints words[RUN_WORDS], corrections;
    floats scales, means;
};

__attribute__((noinline)) inline void line_up(BatchSpan &span, const BatchBlock *blocks, ints runs) {
    for (int lane = 0; lane < LANES; lane++) {
        const BatchBlock &block = blocks[runs[lane] / 2];
        const int part = runs[lane] % 2;
        UNROLLED for (int w = 0; w < RUN_WORDS; w++) span.words[w][lane] = block.words[part * RUN_WORDS + w];
        span.corrections[lane] = block.corrections[part];
        span.scales[lane] = block.scale;
        span.means[lane] = part ? block.mean : 0;
    }
}

template <class Format>
void round_super_blocks(void *to, const float *values, int64_t count) {
    for (BatchSpan *span = (BatchSpan *)to; count--; values += SUPER_SIZE) {
        BatchBlock blocks[SUPER_BLOCKS];
        for (int b = 0; b < SUPER_BLOCKS; b++) round_block(blocks[b], values + b * BLOCK_SIZE, Format::ZERO, 2);
        for (int number = 0; number < SPANS; number++, span++) line_up(*span, blocks, runs_in<Format>(number));
    }
}

struct Rounding {
    void (*round)(void *to, const float *values, int64_t count);
    int size, bytes;  // of a block

    size_t bytes_for(int64_t values) const { return values / size * bytes; }

    // The result may be read only after all threads have passed a barrier.
    const char *of(const ggml_tensor &batch, const Team &team) const {
        const int64_t count = ggml_nelements(&batch) / size;
        team.divide(team.size(), [&](int64_t share) {
            const int64_t first = count * share / team.size(), end = count * (share + 1) / team.size();
            round(team.shared<char>() + first * bytes, (const float *)batch.data + first * size, end - first);
        });
        return team.shared<char>();
    }
};

template <class Format>
constexpr Rounding as_blocks() {
    return {round_blocks<Format>, BLOCK_SIZE, sizeof(BatchBlock)};
}

template <class Format>
constexpr Rounding for_rows() {
    if constexpr (Format::IS_SUPER) return {round_super_blocks<Format>, SUPER_SIZE, SPANS * sizeof(BatchSpan)};
    return as_blocks<Format>();
}

}  // namespace variantkit
