// ggml's formats of 256 weights, in which each 16 or 32 have a small whole number that multiplies a common unit.
#pragma once

#include "blocks.h"

namespace variantkit {

constexpr int SUPER_SIZE = 256, SUPER_BLOCKS = SUPER_SIZE / BLOCK_SIZE;
constexpr int BLOCKS_PER_VECTOR = VECTOR_BYTES / BLOCK_SIZE;
// Whatever the format, there is a scale for each 16 weights.
constexpr int SUPER_SCALES = 16, SCALE_VECTORS = SUPER_SCALES / LANES;

INLINE ints lane_numbers() {
    constexpr int32_t NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ints)load((const float *)NUMBERS);
}

INLINE bytes each_byte(int value) { return WIDEST(set1_epi8)(char(value)); }

// 32 bytes, shifted right, or left if `shift` is negative. A wider vector has them again, shifted by `more` besides.
INLINE bytes shifted(const uint8_t *from, int shift, [[maybe_unused]] int more) {
    const __m256i once = _mm256_loadu_si256((const __m256i *)from);
#if VECTOR_BYTES == 64
    const int64_t first = shift & 63, second = (shift + more) & 63;
    return _mm512_rorv_epi64(_mm512_broadcast_i64x4(once),
                             bytes{first, first, first, first, second, second, second, second});
#else
    return shift < 0 ? _mm256_slli_epi16(once, -shift) : _mm256_srli_epi16(once, shift);
#endif
}

INLINE floats times_unit(ints counts, half unit) {
    return WIDEST(cvtepi32_ps)((bytes)counts) * WIDEST(broadcastss_ps)(_mm_cvtph_ps(_mm_cvtsi32_si128(unit)));
}

INLINE floats twice_each(uint64_t eight_counts, int v, half unit) {
    const __m128i once = _mm_cvtsi64_si128(eight_counts >> 4 * LANES * v);
    return times_unit((ints)WIDEST(cvtepu8_epi32)(_mm_unpacklo_epi8(once, once)), unit);
}

// `quants(block, b)` gives a vector's worth, from block `b` of the eight on. `scales(block, v)` gives vector `v` of
// them.
template <int QUANT_BITS>
struct WithOffsets : Arithmetic<5, 0, true> {
    static constexpr bool IS_SUPER = true;
    struct Block {
        half scale_unit, offset_unit;
        uint32_t counts[3];
        uint8_t bits[QUANT_BITS * SUPER_SIZE / 8];  // any fifth ones, and then the nibbles
    };
    static INLINE bytes quants(const Block &block, int b) {
        const uint8_t *const nibbles = block.bits + sizeof block.bits - SUPER_SIZE / 2;
        const bytes low = shifted(nibbles + b / 2 * BLOCK_SIZE, b % 2 * 4, 4) & each_byte(15);
        return QUANT_BITS == 4 ? low : low | (shifted(block.bits, b - 4, 1) & each_byte(16));
    }
    static INLINE floats scales(const Block &block, int v) {
        return twice_each(six_bits(block.counts[0], block.counts[2]), v, block.scale_unit);
    }
    static INLINE floats offsets(const Block &block, int v) {
        return twice_each(six_bits(block.counts[1], block.counts[2] >> 4), v, block.offset_unit);
    }
};
using Q4_K = WithOffsets<4>;
using Q5_K = WithOffsets<5>;
static_assert(sizeof(Q4_K::Block) == sizeof(block_q4_K) && sizeof(Q5_K::Block) == sizeof(block_q5_K));

struct Q6_K : Arithmetic<6, 32, false, 2> {
    static constexpr bool IS_SUPER = true;
    using Block = block_q6_K;
    static INLINE bytes quants(const Block &block, int b) {
        const bytes low = (bytes)load((const float *)(block.ql + (b / 4 * 2 + b % 2) * BLOCK_SIZE));
        return nibbles_at(low, b % 4 / 2 * 4) |
               (shifted(block.qh + b / 4 * BLOCK_SIZE, b % 4 * 2 - 4, 2) & each_byte(48));
    }
    static INLINE floats scales(const Block &block, int v) {
        __m128i counts = {};
        memcpy(&counts, block.scales + v * LANES, LANES);
        return times_unit((ints)WIDEST(cvtepi8_epi32)(counts), block.d);
    }
};

struct IQ4_XS : WholeBytes {
    static constexpr bool IS_SUPER = true;
    using Block = block_iq4_xs;
    static INLINE bytes quants(const Block &block, int b) {
        const __m128i levels = _mm_setr_epi8(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113) ^
                               _mm_set1_epi8(char(ZERO));
        const uint8_t *const nibbles = block.qs + b * BLOCK_SIZE / 2;
#if VECTOR_BYTES == 64
        const bytes both = _mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)nibbles));
        const bytes places =
            _mm512_permutexvar_epi64(bytes{0, 1, 0, 1, 2, 3, 2, 3}, both) >> bytes{0, 0, 4, 4, 0, 0, 4, 4};
        return _mm512_shuffle_epi8(_mm512_broadcast_i32x4(levels), places & each_byte(15));
#else
        return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(levels),
                                   nibbles_of(_mm_loadu_si128((const __m128i *)nibbles)));
#endif
    }
    static INLINE floats scales(const Block &block, int v) {
        int32_t low;
        memcpy(&low, block.scales_l, sizeof low);
        const ints b = (lane_numbers() + v * LANES) >> 1;
        const ints high = (ints{} + int32_t(block.scales_h << 4)) >> 2 * b & 48;
        return times_unit((((ints{} + low) >> 4 * b & 15) | high) - 32, block.d);
    }
};

}  // namespace variantkit
