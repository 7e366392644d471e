// Products of many columns with a panel of quantised weights. With one row in each lane, a block's scale
// is applied once for all its 32 products, where ggml applies it once for every 4.
#pragma once

#include "block_panel.h"

namespace variantkit {

// For the words of a block that share a scale.
template <class Format>
INLINE void add_tile(Slice *sums, const PanelBlock &block, int part, int first, const BatchBlock *const *columns,
                     int place) {
    constexpr int PART_WORDS = WORDS / Format::PARTS;
    ints tile[TILE_COLUMNS][TILE_VECTORS];
    UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
        const ints start = first_sums<Format>(Format::HAS_OFFSETS ? 0 : columns[c][place].corrections[part]);
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) tile[c][v] = start;
    }
    for (int w = part * PART_WORDS; w < (part + 1) * PART_WORDS; w++) {
        UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
            const bytes factors = WIDEST(set1_epi32)(columns[c][place].words[w]);
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                tile[c][v] = add_byte_products<Format>(tile[c][v], block.words[w][first + v], factors);
            }
        }
    }
    UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
        const float scale = columns[c][place].scale, mean = columns[c][place].mean;
        const int32_t correction = columns[c][place].corrections[part];
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
            const floats whole = final_sums<Format>(tile[c][v], correction);
            float *const out = sums[c] + (first + v) * LANES;
            const floats before = Format::HAS_OFFSETS ? load(out) - block.offsets[first + v] * mean : load(out);
            store(out, before + whole * (block.scales[part][first + v] * scale));
        }
    }
}

template <class Format>
void add_tiles(Slice *sums, const PanelBlock *panel, int blocks, const BatchBlock *const *from, Readahead &readahead) {
    const BatchBlock *columns[TILE_COLUMNS];
    std::copy_n(from, TILE_COLUMNS, columns);
    for (int b = 0; b < blocks; b++) {
        readahead.ask_for_share();
        UNROLLED for (int part = 0; part < Format::PARTS; part++) {
            for (int v = 0; v < PANEL_VECTORS; v += TILE_VECTORS) add_tile<Format>(sums, panel[b], part, v, columns, b);
        }
    }
}

}  // namespace variantkit
