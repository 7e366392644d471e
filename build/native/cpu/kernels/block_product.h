// What the two kernels for quantised weights share: which weights they take, and the batch as bytes.
#pragma once

#include <cmath>

#include "blocks.h"
#include "product.h"

namespace variantkit {

constexpr int FEWEST_BLOCK_PANEL_COLUMNS = TILE_COLUMNS;
constexpr int WORDS = BLOCK_SIZE / 4;

// Calls `use` with the weights' format, if they have one of ours.
template <class Use>
bool with_format_of(const ggml_tensor &weights, const Use &use) {
    const auto used = [&](auto format) { return use(format), true; };
    const bool is_as_stored = !weights.extra;
    const bool is_repacked = !is_as_stored && strcmp(ggml_backend_buffer_name(weights.buffer), "CPU_REPACK") == 0;
    switch (weights.type) {
        case GGML_TYPE_Q8_0: return is_as_stored && used(Q8_0{});
        case GGML_TYPE_Q5_0: return is_as_stored && used(Q5_0{});
        case GGML_TYPE_Q4_0: return is_repacked ? used(RepackedQ4_0{}) : is_as_stored && used(Q4_0{});
        case GGML_TYPE_Q4_K: return is_repacked && used(RepackedQ4_K{});
        default: return false;
    }
}

inline bool is_block_product(const ggml_tensor &op) {
    return is_plain_product(op) && op.src[1]->type == GGML_TYPE_F32 && with_format_of(*op.src[0], [](auto) {});
}

struct BatchBlock {
    int32_t words[WORDS];
    float scale, mean;   // the sum could overflow
    int32_t correction;  // for the weights' zero
};

inline size_t quantised_bytes(const ggml_tensor &batch) {
    return ggml_nelements(&batch) / BLOCK_SIZE * sizeof(BatchBlock);
}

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
INLINE void round_block(BatchBlock &rounded, const float *block, int zero) {
    constexpr float NARROWEST_RANGE = 0x1p-121f;  // 127 over anything less overflows
    const float largest = largest_magnitude(block), range = std::max(largest, NARROWEST_RANGE);
    const __m256i quants = nearest_bytes(block, 127 / range);
    const __m256i raised = _mm256_sad_epu8(quants ^ _mm256_set1_epi8(char(128)), __m256i{});
    const int sum = raised[0] + raised[1] + raised[2] + raised[3] - 128 * BLOCK_SIZE;
    memcpy(rounded.words, &quants, sizeof quants);
    // Zeros are common, and a subnormal scale would slow their products.
    rounded.scale = largest == 0 ? 0 : std::isfinite(largest) ? range / 127 : NAN;
    rounded.mean = rounded.scale * (float(sum) / BLOCK_SIZE);
    rounded.correction = -zero * sum;
}

// The result may be read only after all threads have passed a barrier.
inline const BatchBlock *quantised(const ggml_tensor &batch, int zero, const Team &team) {
    BatchBlock *const blocks = team.shared<BatchBlock>();
    const float *const values = (const float *)batch.data;
    team.divide(ggml_nelements(&batch) / BLOCK_SIZE,
                [=](int64_t b) { round_block(blocks[b], values + b * BLOCK_SIZE, zero); });
    return blocks;
}

}  // namespace variantkit
