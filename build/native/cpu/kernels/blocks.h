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

constexpr int WORDS = BLOCK_SIZE / 4, BLOCKS_PER_VECTOR = VECTOR_BYTES / BLOCK_SIZE;

INLINE floats as_floats(ints whole) { return WIDEST(cvtepi32_ps)((bytes)whole); }
INLINE bytes each_byte(int value) { return WIDEST(set1_epi8)(char(value)); }
INLINE bytes nibbles_at(bytes packed, int shift) { return WIDEST(srli_epi16)(packed, shift) & each_byte(15); }

// `looked_up` gives a byte of the table's 16 for each byte of `places`, and `picked` a lane for each lane.
#if VECTOR_BYTES == 64
INLINE ints lane_numbers() { return ints{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}; }
INLINE floats picked(floats from, ints places) { return _mm512_permutexvar_ps((bytes)places, from); }
INLINE bytes looked_up(const void *table, bytes places) {
    return _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table)), places);
}
#else
INLINE ints lane_numbers() { return ints{0, 1, 2, 3, 4, 5, 6, 7}; }
INLINE floats picked(floats from, ints places) { return _mm256_permutevar8x32_ps(from, (bytes)places); }
INLINE bytes looked_up(const void *table, bytes places) {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table)), places);
}
#endif

INLINE bytes looked_up_by_nibbles(const void *table, bytes packed, int shift) {
#ifdef __AVX512VBMI__
    // With the table four times over, the bits above a nibble do no harm.
    const bytes tables = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
    return _mm512_permutexvar_epi8(_mm512_srli_epi16(packed, shift), tables);
#else
    return looked_up(table, nibbles_at(packed, shift));
#endif
}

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

constexpr int ROWS_PER_VECTOR = LANES / 2, GROUP_VECTORS = GROUP_ROWS / ROWS_PER_VECTOR;

template <class Scale, int BITS, int ZERO>
struct RepackedNibbles : Arithmetic<BITS, ZERO> {
    static constexpr bool IS_REPACKED = true;
    struct Block {
        Scale scales[GROUP_ROWS];
        SideBySide nibbles[2];  // the low ones are the first 16 weights
    };
};

struct RepackedQ4_0 : RepackedNibbles<half, 4, 8> {
    static INLINE bytes quants(bytes packed, int shift) { return nibbles_at(packed ^ each_byte(0x88), shift); }
};

// A scale is 2 to the power of (its byte - 128). The two that would be subnormal count as 0.
enum class Exponent : uint8_t {};
INLINE floats powers_of_two(__m128i exponents) {
    return (floats)WIDEST(slli_epi32)(WIDEST(cvtepu8_epi32)(_mm_subs_epu8(exponents, _mm_set1_epi8(1))), 23);
}

struct RepackedMXFP4 : RepackedNibbles<Exponent, 5, 12> {
    static INLINE bytes quants(bytes packed, int shift) {
        static constexpr uint8_t LEVELS[] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
        return looked_up_by_nibbles(LEVELS, packed, shift);
    }
};

// Eight scales and eight offsets, as 6-bit counts of a unit. The last four of each have their bits packed apart.
struct PackedCounts {
    uint8_t packed[12];  // always followed by more of the block

    // Each lane names one of the eight.
    INLINE floats unpacked(ints number, ints is_offset) const {
        const ints is_apart = number >> 2, high = (number & 3) + 4 * is_offset;
        const ints low = is_apart ? number + 4 : high;
        const ints both = (ints)looked_up(packed, (bytes)(low | high << 8));
        return as_floats((both >> 4 * is_apart * is_offset & 15) | (both >> (8 + 2 * is_apart) & 48));
    }
};

// Eight blocks share two halves.
struct RepackedQ4_K : Arithmetic<4, 0, true> {
    static constexpr bool IS_REPACKED = true;
    static constexpr int BLOCKS = 8;
    struct Block {
        half scale_units[GROUP_ROWS], offset_units[GROUP_ROWS];
        PackedCounts counts[BLOCKS];
        SideBySide nibbles[BLOCKS / 2][4];  // an even block has the low ones

        // Each row of vector `v` has two lanes: one for its scale, and one for its offset.
        INLINE floats units(int v) const {
            const __m128i left = _mm_loadu_si128((const __m128i *)scale_units);
            const __m128i right = _mm_loadu_si128((const __m128i *)offset_units);
            const __m256i pairs = _mm256_set_m128i(_mm_unpackhi_epi16(left, right), _mm_unpacklo_epi16(left, right));
            return load((const half *)&pairs + v * LANES);
        }
        INLINE floats counts_of(int block, int v) const {
            return counts[block].unpacked((lane_numbers() >> 1) + v * ROWS_PER_VECTOR, lane_numbers() & 1);
        }
    };
};

// Sums of `STEPS` words in each lane. `first` and `last` are given the same correction, which one of them adds.
template <class Format, int STEPS>
struct ByteSums {
    // Products with few bits can be summed in 16, which saves a step for each.
    static constexpr bool IN_SHORTS = !HAS_VNNI && STEPS > 1 && STEPS << Format::BITS <= 128;

    static INLINE ints first(ints correction) { return IN_SHORTS ? ints{} : correction; }
    static INLINE floats last(ints sums, ints correction) {
        return as_floats(IN_SHORTS ? pair_sums((bytes)sums) + correction : sums);
    }

    // Adds four products of bytes to each lane. `factors` are signed, and never -128.
    static INLINE ints add(ints sums, bytes quants, bytes factors) {
#if defined(__AVX512VNNI__)
        return (ints)_mm512_dpbusd_epi32((bytes)sums, quants, factors);
#elif defined(__AVXVNNI__) && VECTOR_BYTES == 32
        return (ints)_mm256_dpbusd_avx_epi32((bytes)sums, quants, factors);
#else
        if (IN_SHORTS) return (ints)WIDEST(add_epi16)((bytes)sums, WIDEST(maddubs_epi16)(quants, factors));
        if (Format::BITS < 8) return sums + pair_sums(WIDEST(maddubs_epi16)(quants, factors));
#if VECTOR_BYTES == 64
        const bytes signed_factors = _mm512_mask_sub_epi8(factors, _mm512_movepi8_mask(quants), bytes{}, factors);
#else
        const bytes signed_factors = _mm256_sign_epi8(factors, quants);
#endif
        return sums + pair_sums(WIDEST(maddubs_epi16)(WIDEST(abs_epi8)(quants), signed_factors));
#endif
    }

private:
    static INLINE ints pair_sums(bytes shorts) { return (ints)WIDEST(madd_epi16)(shorts, WIDEST(set1_epi16)(1)); }
};

}  // namespace variantkit
