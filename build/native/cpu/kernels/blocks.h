// ggml's quantised blocks of 32 weights, and products of their bytes. It needs AVX2.
#pragma once

#define GGML_COMMON_DECL_CPP
#include "ggml-common.h"
#include "vectors.h"

namespace variantkit {

constexpr int BLOCK_SIZE = 32;
using ints = int32_t __attribute__((vector_size(VECTOR_BYTES)));
using bytes = decltype(WIDEST(set1_epi32)(0));

#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && VECTOR_BYTES == 32)
constexpr bool HAS_VNNI = true;
#else
constexpr bool HAS_VNNI = false;
#endif

// A weight is scale * (quant - ZERO) - offset, and a block has a scale for each of its PARTS.
template <int MOST_BITS, int ZERO_QUANT, bool OFFSETS = false, int SCALES = 1>
struct Arithmetic {
    static constexpr int BITS = MOST_BITS, ZERO = ZERO_QUANT, PARTS = SCALES;
    static constexpr bool HAS_OFFSETS = OFFSETS, IS_SUPER = false, IS_REPACKED = false;
    // Only what matters once the weights are in a panel, so that formats share that code.
    using InTiles = Arithmetic<HAS_VNNI ? 8 : BITS, 0, OFFSETS, SCALES>;
};

// Without VNNI, products of whole unsigned bytes would overflow, so the quants stay signed.
using WholeBytes = Arithmetic<8, HAS_VNNI ? 128 : 0>;

// Each format that lies in rows says how to read a block.
struct Unpacked {
    __m256i quants;
    half scale;
};

INLINE __m256i nibbles_of(__m128i packed) {
    return _mm256_and_si256(_mm256_set_m128i(_mm_srli_epi16(packed, 4), packed), _mm256_set1_epi8(15));
}

struct Q8_0 : WholeBytes {
    using Block = block_q8_0;
    static INLINE Unpacked read(const Block &block) {
        return {_mm256_xor_si256(_mm256_loadu_si256((const __m256i *)block.qs), _mm256_set1_epi8(char(ZERO))), block.d};
    }
};

struct Q5_0 : Arithmetic<5, 16> {
    using Block = block_q5_0;
    static INLINE Unpacked read(const Block &block) {
        const __m256i low = nibbles_of(_mm_loadu_si128((const __m128i *)block.qs)), sixteen = _mm256_set1_epi8(16);
        uint32_t fifth_bits;
        memcpy(&fifth_bits, block.qh, sizeof fifth_bits);
#if VECTOR_BYTES == 64
        return {_mm256_mask_add_epi8(low, fifth_bits, low, sixteen), block.d};
#else
        constexpr int64_t EVERY_BYTE = 0x0101010101010101;
        const __m256i own_byte = _mm256_setr_epi64x(0, EVERY_BYTE, 2 * EVERY_BYTE, 3 * EVERY_BYTE);
        const __m256i own_bit = _mm256_set1_epi64x(int64_t(0x8040201008040201));
        const __m256i spread = _mm256_shuffle_epi8(_mm256_set1_epi32(fifth_bits), own_byte);
        return {low | (_mm256_cmpeq_epi8(spread & own_bit, own_bit) & sixteen), block.d};
#endif
    }
};

struct Q4_0 : Arithmetic<4, 8> {
    using Block = block_q4_0;
    static INLINE Unpacked read(const Block &block) {
        return {nibbles_of(_mm_loadu_si128((const __m128i *)block.qs)), block.d};
    }
};

// As it loads a model, ggml rearranges some formats so that eight rows lie side by side, eight bytes at a time.
// The self-test fails if that layout changes.
constexpr int GROUP_ROWS = 8;
using SideBySide = int64_t[GROUP_ROWS];

INLINE bytes nibbles_at(bytes packed, int shift) { return WIDEST(srli_epi16)(packed, shift) & WIDEST(set1_epi8)(15); }

template <class Scale, int BITS, int ZERO>
struct RepackedNibbles : Arithmetic<BITS, ZERO> {
    static constexpr bool IS_REPACKED = true;
    struct Block {
        Scale scales[GROUP_ROWS];
        SideBySide nibbles[2];  // the low ones are the first 16 weights
    };
};

struct RepackedQ4_0 : RepackedNibbles<half, 4, 8> {
    static INLINE bytes quants(bytes packed, int shift) {
        return nibbles_at(packed ^ WIDEST(set1_epi8)(char(0x88)), shift);
    }
};

// A scale is 2 to the power of (its byte - 128). The two that would be subnormal count as 0.
enum class Exponent : uint8_t {};
INLINE floats powers_of_two(__m128i exponents) {
    return (floats)WIDEST(slli_epi32)(WIDEST(cvtepu8_epi32)(_mm_subs_epu8(exponents, _mm_set1_epi8(1))), 23);
}

struct RepackedMXFP4 : RepackedNibbles<Exponent, 5, 12> {
    static INLINE bytes quants(bytes packed, int shift) {
        constexpr int64_t POSITIVE = 0x181412100F0E0D0C, NEGATIVE = 0x00040608090A0B0C;  // 12 +- (0 1 2 3 4 6 8 12)
        bytes levels = {};
        UNROLLED for (int i = 0; i < LANES / 2; i++) levels[i] = i % 2 ? NEGATIVE : POSITIVE;
        return WIDEST(shuffle_epi8)(levels, nibbles_at(packed, shift));
    }
};

// Eight bytes, from 6-bit numbers whose low and high bits are packed apart.
INLINE uint64_t six_bits(uint32_t first, uint32_t rest) {
    return (first & 0x3F3F3F3F) | uint64_t((rest & 0x0F0F0F0F) | (first >> 2 & 0x30303030)) << 32;
}

// Eight blocks share two halves.
struct RepackedQ4_K : Arithmetic<4, 0, true> {
    static constexpr bool IS_REPACKED = true;
    static constexpr int BLOCKS = 8;
    struct Block {
        half scale_units[GROUP_ROWS], offset_units[GROUP_ROWS];
        uint32_t counts[BLOCKS][3];
        SideBySide nibbles[BLOCKS / 2][4];  // an even block has the low ones

        // A byte for each row.
        INLINE uint64_t scales(int block) const { return six_bits(counts[block][0], counts[block][2]); }
        INLINE uint64_t offsets(int block) const { return six_bits(counts[block][1], counts[block][2] >> 4); }
    };
};

// A block's products with 4-bit quants fit in 16 bits, which saves a step for each.
template <class Format>
constexpr bool SUMS_IN_SHORTS = !HAS_VNNI && Format::BITS == 4;

INLINE ints pair_sums(bytes shorts) { return (ints)WIDEST(madd_epi16)(shorts, WIDEST(set1_epi16)(1)); }

// Sums begin and end with these two, which add `correction` to each lane on the way.
template <class Format>
INLINE ints first_sums(int32_t correction) {
    return ints{} + (SUMS_IN_SHORTS<Format> ? 0 : correction);
}

template <class Format>
INLINE floats final_sums(ints sums, int32_t correction) {
    return WIDEST(cvtepi32_ps)((bytes)(SUMS_IN_SHORTS<Format> ? pair_sums((bytes)sums) + correction : sums));
}

// Adds four products of bytes to each lane. `factors` are signed, and never -128.
template <class Format>
INLINE ints add_byte_products(ints sums, bytes quants, bytes factors) {
#if defined(__AVX512VNNI__)
    return (ints)_mm512_dpbusd_epi32((bytes)sums, quants, factors);
#elif defined(__AVXVNNI__) && VECTOR_BYTES == 32
    return (ints)_mm256_dpbusd_avx_epi32((bytes)sums, quants, factors);
#else
    if (SUMS_IN_SHORTS<Format>) return (ints)WIDEST(add_epi16)((bytes)sums, WIDEST(maddubs_epi16)(quants, factors));
    if (Format::BITS < 8) return sums + pair_sums(WIDEST(maddubs_epi16)(quants, factors));
#if VECTOR_BYTES == 64
    const bytes signed_factors = _mm512_mask_sub_epi8(factors, _mm512_movepi8_mask(quants), bytes{}, factors);
#else
    const bytes signed_factors = _mm256_sign_epi8(factors, quants);
#endif
    return sums + pair_sums(WIDEST(maddubs_epi16)(WIDEST(abs_epi8)(quants), signed_factors));
#endif
}

}  // namespace variantkit
