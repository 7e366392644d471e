// Quantised weights, rearranged so that each lane of a vector holds four bytes of its own row.
#pragma once

#include "batch.h"
#include "product.h"

namespace variantkit {

constexpr int PANEL_BLOCKS = 32;
constexpr int PANEL_VECTORS = PANEL_ROWS / LANES;

struct PanelBlock {
    bytes words[WORDS][PANEL_VECTORS];
    floats scales[2][PANEL_VECTORS], offsets[PANEL_VECTORS];  // an offset is that of all 32 weights together
};

// Which of the weights go into a panel, and at which of its vectors.
struct Filling {
    const PanelJob &job;
    int64_t start;
    int blocks, v;

    template <class Block>
    const Block *row(int lane) const {
        return job.product.row<Block>(job.row(v * LANES + lane));
    }
    template <class Block>
    const Block *group(int lane) const {
        return job.product.row<Block>(job.row(v * LANES + lane) / GROUP_ROWS * GROUP_ROWS);
    }
};

using QuantsOfLanes = __m256i[LANES];

inline void put_quants(PanelBlock *panel, int v, const QuantsOfLanes *quants, int blocks) {
    for (int b = 0; b < blocks; b++) {
        floats words[WORDS];
        UNROLLED for (int w = 0; w < WORDS; w++) words[w] = load((const float *)quants[b] + w * LANES);
        transpose(words);
        UNROLLED for (int w = 0; w < WORDS; w++) panel[b].words[w][v] = (bytes)words[w];
    }
}

template <class Format>
void fill_from_blocks(PanelBlock *panel, const Filling &from) {
    half scales[PANEL_BLOCKS][LANES];
    QuantsOfLanes quants[PANEL_BLOCKS];
    for (int lane = 0; lane < LANES; lane++) {
        const auto *const row = from.row<typename Format::Block>(lane) + from.start;
        for (int b = 0; b < from.blocks; b++) {
            const Unpacked block = Format::read(row[b]);
            quants[b][lane] = block.quants;
            scales[b][lane] = block.scale;
        }
    }
    put_quants(panel, from.v, quants, from.blocks);
    for (int b = 0; b < from.blocks; b++) panel[b].scales[0][from.v] = load(scales[b]);
}

__attribute__((noinline)) inline void transpose_scales(floats (&scales)[SUPER_SCALES]) { transpose(scales); }

template <class Format>
void fill_from_super_blocks(PanelBlock *panel, const Filling &from) {
    constexpr int SUPERS = PANEL_BLOCKS / SUPER_BLOCKS;
    floats scales[SUPERS][SUPER_SCALES], offsets[SUPERS][SUPER_SCALES];
    QuantsOfLanes quants[PANEL_BLOCKS];
    const int supers = from.blocks / SUPER_BLOCKS;
    for (int lane = 0; lane < LANES; lane++) {
        const auto *const row = from.row<typename Format::Block>(lane) + from.start / SUPER_BLOCKS;
        for (int s = 0; s < supers; s++) {
            UNROLLED for (int b = 0; b < SUPER_BLOCKS; b += BLOCKS_PER_VECTOR) {
                const bytes read = Format::quants(row[s], b);
                UNROLLED for (int i = 0; i < BLOCKS_PER_VECTOR; i++) {
                    memcpy(&quants[s * SUPER_BLOCKS + b + i][lane], (const char *)&read + i * BLOCK_SIZE, BLOCK_SIZE);
                }
            }
            UNROLLED for (int v = 0; v < SCALE_VECTORS; v++) {
                scales[s][lane * SCALE_VECTORS + v] = Format::scales(row[s], v);
                if constexpr (Format::HAS_OFFSETS) offsets[s][lane * SCALE_VECTORS + v] = Format::offsets(row[s], v);
            }
        }
    }
    put_quants(panel, from.v, quants, from.blocks);
    for (int s = 0; s < supers; s++) {
        transpose_scales(scales[s]);
        if (Format::HAS_OFFSETS) transpose_scales(offsets[s]);
        for (int b = 0; b < SUPER_BLOCKS; b++, panel++) {
            for (int part = 0; part < Format::PARTS; part++) panel->scales[part][from.v] = scales[s][2 * b + part];
            if (Format::HAS_OFFSETS) panel->offsets[from.v] = offsets[s][2 * b] * float(BLOCK_SIZE);
        }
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

INLINE floats joined(uint64_t first_bytes, uint64_t last_bytes) {
    return WIDEST(cvtepi32_ps)(WIDEST(cvtepu8_epi32)(_mm_set_epi64x(last_bytes, first_bytes)));
}

INLINE floats joined(const Exponent (&first)[GROUP_ROWS], const Exponent (&last)[GROUP_ROWS]) {
    return powers_of_two(
        _mm_unpacklo_epi64(_mm_loadl_epi64((const __m128i *)first), _mm_loadl_epi64((const __m128i *)last)));
}

template <class Format>
void fill_from_groups(Format, PanelBlock *panel, const Filling &from) {
    const auto *first = from.group<typename Format::Block>(0) + from.start;
    const auto *last = from.group<typename Format::Block>(LANES - 1) + from.start;
    for (int b = 0; b < from.blocks; b++) {
        UNROLLED for (int part = 0; part < 2; part++) {
            floats words[2];
            split_words(words, first[b].nibbles[part], last[b].nibbles[part]);
            UNROLLED for (int w = 0; w < 2; w++) {
                panel[b].words[2 * part + w][from.v] = Format::quants((bytes)words[w], 0);
                panel[b].words[2 * part + w + WORDS / 2][from.v] = Format::quants((bytes)words[w], 4);
            }
        }
        panel[b].scales[0][from.v] = joined(first[b].scales, last[b].scales);
    }
}

inline void fill_from_groups(RepackedQ4_K, PanelBlock *panel, const Filling &from) {
    constexpr int BLOCKS = RepackedQ4_K::BLOCKS;
    static_assert(PANEL_BLOCKS % BLOCKS == 0);
    const auto *first = from.group<RepackedQ4_K::Block>(0) + from.start / BLOCKS;
    const auto *last = from.group<RepackedQ4_K::Block>(LANES - 1) + from.start / BLOCKS;
    for (PanelBlock *const end = panel + from.blocks; panel < end; panel += BLOCKS, first++, last++) {
        const floats scale_units = joined(first->scale_units, last->scale_units);
        const floats offset_units = joined(first->offset_units, last->offset_units) * float(BLOCK_SIZE);
        for (int b = 0; b < BLOCKS; b++) {
            panel[b].scales[0][from.v] = joined(first->scales(b), last->scales(b)) * scale_units;
            panel[b].offsets[from.v] = joined(first->offsets(b), last->offsets(b)) * offset_units;
        }
        for (int b = 0; b < BLOCKS; b += 2) {
            UNROLLED for (int part = 0; part < 4; part++) {
                floats words[2];
                split_words(words, first->nibbles[b / 2][part], last->nibbles[b / 2][part]);
                UNROLLED for (int w = 0; w < 2; w++) {
                    panel[b].words[2 * part + w][from.v] = nibbles_at((bytes)words[w], 0);
                    panel[b + 1].words[2 * part + w][from.v] = nibbles_at((bytes)words[w], 4);
                }
            }
        }
    }
}

template <class Format>
void fill(PanelBlock *panel, const Filling &from) {
    if constexpr (Format::IS_REPACKED) {
        fill_from_groups(Format{}, panel, from);
    } else if constexpr (Format::IS_SUPER) {
        fill_from_super_blocks<Format>(panel, from);
    } else {
        fill_from_blocks<Format>(panel, from);
    }
}

}  // namespace variantkit
