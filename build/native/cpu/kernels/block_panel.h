// Quantised weights, rearranged so that each lane of a vector holds four bytes of its own row.
#pragma once

#include "batch.h"
#include "product.h"

namespace variantkit {

// A panel is filled and used one strip of its rows at a time.
constexpr int STRIP_BLOCKS = 32, STRIP_VECTORS = 2, STRIP_ROWS = STRIP_VECTORS * LANES;

struct StripBlock {
    bytes words[WORDS][STRIP_VECTORS];
    // One for each part. A format with offsets has one part, and then the offset of all 32 weights together.
    floats scales[2][STRIP_VECTORS];
};
using Strip = StripBlock[STRIP_BLOCKS];

// Which of the weights go into a strip, and at which of its vectors.
struct Filling {
    const PanelJob &job;
    int64_t start;
    int blocks, first_row, v;

    template <class Block>
    const Block *row(int lane) const {
        return job.product.row<Block>(job.row(first_row + v * LANES + lane));
    }
    template <class Block>
    const Block *group(int lane) const {
        return job.product.row<Block>(job.row(first_row + v * LANES + lane) / GROUP_ROWS * GROUP_ROWS);
    }
};

inline void put_blocks(StripBlock *strip, const Filling &from, const __m256i (*quants)[LANES],
                       const half (*scales)[LANES]) {
    for (int b = 0; b < from.blocks; b++) {
        floats words[WORDS];
        UNROLLED for (int w = 0; w < WORDS; w++) words[w] = load((const float *)quants[b] + w * LANES);
        transpose(words);
        UNROLLED for (int w = 0; w < WORDS; w++) strip[b].words[w][from.v] = (bytes)words[w];
        strip[b].scales[0][from.v] = load(scales[b]);
    }
}

template <class Format>
void fill_from_blocks(StripBlock *strip, const Filling &from) {
    half scales[STRIP_BLOCKS][LANES];
    __m256i quants[STRIP_BLOCKS][LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const auto *const row = from.row<typename Format::Block>(lane) + from.start;
        for (int b = 0; b < from.blocks; b++) {
            const Unpacked block = Format::read(row[b]);
            quants[b][lane] = block.quants;
            scales[b][lane] = block.scale;
        }
    }
    put_blocks(strip, from, quants, scales);
}

// Turns a vector for each row into a vector for each run. `place` is where the first run goes, and a block's second run
// goes `second_part` vectors after its first.
__attribute__((noinline)) inline void put_runs(floats *place, int second_part, const floats (&rows)[LANES], ints runs) {
    floats turned[LANES];
    UNROLLED for (int lane = 0; lane < LANES; lane++) turned[lane] = rows[lane];
    transpose(turned);
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        place[runs[lane] / 2 * (sizeof(StripBlock) / sizeof(floats)) + runs[lane] % 2 * second_part] = turned[lane];
    }
}

template <class Format>
void fill_from_super_blocks(StripBlock *strip, const Filling &from) {
    const typename Format::Block *rows[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        rows[lane] = from.row<typename Format::Block>(lane) + from.start / SUPER_BLOCKS;
    }
    for (int s = 0; s < from.blocks / SUPER_BLOCKS; s++, strip += SUPER_BLOCKS) {
        UNROLLED for (int number = 0; number < SPANS; number++) {
            floats words[RUN_WORDS][LANES], scales[LANES];
            for (int lane = 0; lane < LANES; lane++) {
                const Span span = read_span<Format>(rows[lane][s], number);
                UNROLLED for (int w = 0; w < RUN_WORDS; w++) words[w][lane] = (floats)span.words[w];
                scales[lane] = Format::HAS_OFFSETS ? span.offsets : span.scales;
            }
            const ints runs = runs_in<Format>(number);
            for (int w = 0; w < RUN_WORDS; w++) {
                put_runs((floats *)&strip->words[w][from.v], RUN_WORDS * STRIP_VECTORS, words[w], runs);
            }
            put_runs(&strip->scales[0][from.v], STRIP_VECTORS, scales, runs);
        }
        for (int b = 0; Format::HAS_OFFSETS && b < SUPER_BLOCKS; b++) strip[b].scales[1][from.v] *= float(BLOCK_SIZE);
    }
}

// A vector's rows come from two repacked groups with AVX-512. Otherwise `first` and `last` are the same group.
INLINE void split_words(floats (&words)[2], const SideBySide &first, const SideBySide &last) {
    words[0] = load((const float *)first);
    words[1] = load((const float *)(last + GROUP_ROWS) - LANES);
    transpose(words);
}

INLINE floats joined(const half (&first)[GROUP_ROWS], const half (&last)[GROUP_ROWS]) {
    const __m256i both = _mm256_loadu2_m128i((const __m128i *)last, (const __m128i *)first);
    return load((const half *)&both);
}

INLINE floats joined(const Exponent (&first)[GROUP_ROWS], const Exponent (&last)[GROUP_ROWS]) {
    return powers_of_two(
        _mm_unpacklo_epi64(_mm_loadl_epi64((const __m128i *)first), _mm_loadl_epi64((const __m128i *)last)));
}

template <class Format>
void fill_from_groups(Format, StripBlock *strip, const Filling &from) {
    const auto *first = from.group<typename Format::Block>(0) + from.start;
    const auto *last = from.group<typename Format::Block>(LANES - 1) + from.start;
    for (int b = 0; b < from.blocks; b++) {
        UNROLLED for (int part = 0; part < 2; part++) {
            floats words[2];
            split_words(words, first[b].nibbles[part], last[b].nibbles[part]);
            UNROLLED for (int w = 0; w < 2; w++) {
                strip[b].words[2 * part + w][from.v] = Format::quants((bytes)words[w], 0);
                strip[b].words[2 * part + w + WORDS / 2][from.v] = Format::quants((bytes)words[w], 4);
            }
        }
        strip[b].scales[0][from.v] = joined(first[b].scales, last[b].scales);
    }
}

inline void fill_from_groups(RepackedQ4_K, StripBlock *strip, const Filling &from) {
    constexpr int BLOCKS = RepackedQ4_K::BLOCKS;
    static_assert(STRIP_BLOCKS % BLOCKS == 0);
    const auto *first = from.group<RepackedQ4_K::Block>(0) + from.start / BLOCKS;
    const auto *last = from.group<RepackedQ4_K::Block>(LANES - 1) + from.start / BLOCKS;
    for (StripBlock *const end = strip + from.blocks; strip < end; strip += BLOCKS, first++, last++) {
        const floats first_units = first->units(0), last_units = last->units(GROUP_VECTORS - 1);
        for (int b = 0; b < BLOCKS; b++) {
            floats both[] = {first->counts_of(b, 0) * first_units, last->counts_of(b, GROUP_VECTORS - 1) * last_units};
            transpose(both);
            strip[b].scales[0][from.v] = both[0];
            strip[b].scales[1][from.v] = both[1] * float(BLOCK_SIZE);
        }
        for (int b = 0; b < BLOCKS; b += 2) {
            UNROLLED for (int part = 0; part < 4; part++) {
                floats words[2];
                split_words(words, first->nibbles[b / 2][part], last->nibbles[b / 2][part]);
                UNROLLED for (int w = 0; w < 2; w++) {
                    strip[b].words[2 * part + w][from.v] = nibbles_at((bytes)words[w], 0);
                    strip[b + 1].words[2 * part + w][from.v] = nibbles_at((bytes)words[w], 4);
                }
            }
        }
    }
}

template <class Format>
void fill(StripBlock *strip, const Filling &from) {
    if constexpr (Format::IS_REPACKED) {
        fill_from_groups(Format{}, strip, from);
    } else if constexpr (Format::IS_SUPER) {
        fill_from_super_blocks<Format>(strip, from);
    } else {
        fill_from_blocks<Format>(strip, from);
    }
}

}  // namespace variantkit
