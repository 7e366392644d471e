// ggml's formats of 256 weights, in which each 16 or 32 have a small whole number that multiplies a common unit.
#pragma once

#include <iterator>

#include "blocks.h"

namespace variantkit {

constexpr int SUPER_SIZE = 256, SUPER_BLOCKS = SUPER_SIZE / BLOCK_SIZE;

// They are read a span at a time. A span has 16 weights in each lane, so that one vector holds all of its scales.
// A run is those 16 weights, and runs are numbered from the start of their super-block.
constexpr int RUN_SIZE = 16, RUN_WORDS = RUN_SIZE / 4, SPANS = SUPER_SIZE / RUN_SIZE / LANES;

struct Span {
    bytes words[RUN_WORDS];
    floats scales;
    floats offsets;  // in the lane of a block's second run; that of its first has the scale again
};

// 32 bytes, shifted right, or left if `shift` is negative. A wider vector has them again, shifted by 2 more.
INLINE bytes shifted(const uint8_t *from, int shift) {
    const __m256i once = _mm256_loadu_si256((const __m256i *)from);
#if VECTOR_BYTES == 64
    const int64_t first = shift & 63, second = (shift + 2) & 63;
    return _mm512_rorv_epi64(_mm512_broadcast_i64x4(once),
                             bytes{first, first, first, first, second, second, second, second});
#else
    return shift < 0 ? _mm256_slli_epi16(once, -shift) : _mm256_srli_epi16(once, shift);
#endif
}

// Each format has 128 bytes of nibbles, which are 8 pieces of 16 bytes.
//   run_of(piece, is_high)                  the run that those nibbles belong to
//   quants(block, packed, byte, is_high)    whole quants, for those nibbles of the vector from that byte on
//   add_scales(span, block, runs)           fills in the scales of the lanes' runs
template <int QUANT_BITS>
struct WithOffsets : Arithmetic<QUANT_BITS, 0, true> {
    static constexpr bool IS_SUPER = true;
    struct Block {
        half units[2];  // of scales and of offsets
        PackedCounts counts;
        uint8_t bits[QUANT_BITS * SUPER_SIZE / 8];  // any fifth ones, and then the nibbles
    };
    static INLINE const uint8_t *nibbles(const Block &block) { return std::end(block.bits) - SUPER_SIZE / 2; }
    static INLINE ints run_of(ints piece, ints is_high) { return 2 * (piece & 6) + 2 * is_high + (piece & 1); }
    static INLINE bytes quants(const Block &block, bytes packed, int byte, int is_high) {
        const bytes low = nibbles_at(packed, 4 * is_high);
        return QUANT_BITS == 4 ? low : low | (shifted(block.bits, byte / 16 + is_high - 4) & each_byte(16));
    }
    // Scales and offsets are unpacked together. A block's second run lies four lanes after its first.
    static INLINE void add_scales(Span &span, const Block &block, ints runs) {
        const floats units = picked(load((const half *)&block), runs & 1);
        span.offsets = block.counts.unpacked(runs >> 1, runs & 1) * units;
        span.scales = picked(span.offsets, lane_numbers() & ~4);
    }
};
using Q4_K = WithOffsets<4>;
using Q5_K = WithOffsets<5>;
static_assert(sizeof(Q4_K::Block) == sizeof(block_q4_K) && sizeof(Q5_K::Block) == sizeof(block_q5_K));

struct Q6_K : Arithmetic<6, 32, false, 2> {
    static constexpr bool IS_SUPER = true;
    using Block = block_q6_K;
    static INLINE const uint8_t *nibbles(const Block &block) { return block.ql; }
    static INLINE ints run_of(ints piece, ints is_high) { return 2 * (piece & 4) + 4 * is_high + (piece & 3); }
    static INLINE bytes quants(const Block &block, bytes packed, int byte, int is_high) {
        return nibbles_at(packed, 4 * is_high) |
               (shifted(block.qh + byte / 64 * 32, byte % 64 / 16 + 4 * is_high - 4) & each_byte(48));
    }
    static INLINE void add_scales(Span &span, const Block &block, ints runs) {
        span.scales = as_floats((ints)looked_up(block.scales, (bytes)(runs << 24)) >> 24) * broadcast_half(block.d);
    }
};

struct IQ4_XS : WholeBytes {
    static constexpr bool IS_SUPER = true;
    using Block = block_iq4_xs;
    static INLINE const uint8_t *nibbles(const Block &block) { return block.qs; }
    static INLINE ints run_of(ints piece, ints is_high) { return 2 * piece + is_high; }
    static INLINE bytes quants(const Block &, bytes packed, int, int is_high) {
        const __m128i levels = _mm_setr_epi8(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113) ^
                               _mm_set1_epi8(char(ZERO));
        return looked_up_by_nibbles(&levels, packed, 4 * is_high);
    }
    static INLINE void add_scales(Span &span, const Block &block, ints runs) {
        int32_t words[2];  // the unit and the counts' high bits, and then their low bits
        memcpy(words, &block, sizeof words);
        const ints b = runs >> 1, high = (ints{} + words[0]) >> (12 + 2 * b), low = (ints{} + words[1]) >> 4 * b;
        span.scales = as_floats(((low & 15) | (high & 48)) - 32) * broadcast_half(block.d);
    }
};

// The run in each lane of a span. The order is the one that costs least to unpack.
template <class Format>
INLINE ints runs_in(int span) {
    constexpr int PIECES = VECTOR_BYTES / RUN_SIZE;
    const ints lane = lane_numbers();
    return Format::run_of((2 * span + (lane >> 1 & 1)) * PIECES + (lane >> 2), lane & 1);
}

template <class Format>
INLINE Span read_span(const typename Format::Block &block, int number) {
    Span span;
    UNROLLED for (int i = 0; i < RUN_WORDS; i++) {
        const int byte = (2 * number + i / 2) * VECTOR_BYTES;
        const bytes packed = (bytes)load((const float *)(Format::nibbles(block) + byte));
        span.words[i] = Format::quants(block, packed, byte, i % 2);
    }
    // Within each 16 bytes, four words of one run become one word of four runs.
    bytes(&w)[RUN_WORDS] = span.words;
    const bytes first[] = {WIDEST(unpacklo_epi32)(w[0], w[1]), WIDEST(unpackhi_epi32)(w[0], w[1])};
    const bytes last[] = {WIDEST(unpacklo_epi32)(w[2], w[3]), WIDEST(unpackhi_epi32)(w[2], w[3])};
    UNROLLED for (int i = 0; i < 2; i++) {
        w[2 * i] = WIDEST(unpacklo_epi64)(first[i], last[i]);
        w[2 * i + 1] = WIDEST(unpackhi_epi64)(first[i], last[i]);
    }
    Format::add_scales(span, block, runs_in<Format>(number));
    return span;
}

}  // namespace variantkit
