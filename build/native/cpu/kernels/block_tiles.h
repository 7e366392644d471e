// Products of many columns with a panel of quantised weights. With one row in each lane, a block's scale
// is applied once for all its 32 products, where ggml applies it once for every 4.
#pragma once

#include "block_panel.h"

namespace variantkit {

using Tile = floats[TILE_COLUMNS][STRIP_VECTORS];

// For the words of a block that share a scale.
template <class Format>
INLINE void add_part(Tile &tile, const StripBlock &block, int part, const BatchBlock *const *columns, int place) {
    constexpr int PART_WORDS = WORDS / Format::PARTS;
    using Sums = ByteSums<Format, PART_WORDS>;
    const auto correction = [&](int c) {
        return ints{} + (Format::HAS_OFFSETS ? 0 : columns[c][place].corrections[part]);
    };
    ints sums[TILE_COLUMNS][STRIP_VECTORS];
    UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
        UNROLLED for (int v = 0; v < STRIP_VECTORS; v++) sums[c][v] = Sums::first(correction(c));
    }
    _Pragma("GCC unroll 4") for (int w = part * PART_WORDS; w < (part + 1) * PART_WORDS; w++) {
        UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
            const bytes factors = WIDEST(set1_epi32)(columns[c][place].words[w]);
            UNROLLED for (int v = 0; v < STRIP_VECTORS; v++) {
                sums[c][v] = Sums::add(sums[c][v], block.words[w][v], factors);
            }
        }
    }
    UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
        const BatchBlock &column = columns[c][place];
        UNROLLED for (int v = 0; v < STRIP_VECTORS; v++) {
            if (Format::HAS_OFFSETS) tile[c][v] -= block.scales[1][v] * column.mean;
            tile[c][v] += Sums::last(sums[c][v], correction(c)) * (block.scales[part][v] * column.scale);
        }
    }
}

// With AVX-512 the tile stays in registers, beside its whole numbers. Storing a vector costs four products.
template <class Format>
void add_tile(Slice *sums, int first_row, const Strip &strip, int blocks, const BatchBlock *const *from,
              Readahead &readahead) {
    const BatchBlock *columns[TILE_COLUMNS];
    Tile tile;
    UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
        columns[c] = from[c];
        UNROLLED for (int v = 0; v < STRIP_VECTORS; v++) tile[c][v] = load(sums[c] + first_row + v * LANES);
    }
    for (int b = 0; b < blocks; b++) {
        readahead.ask_for_share();
        for (int part = 0; part < Format::PARTS; part++) add_part<Format>(tile, strip[b], part, columns, b);
    }
    UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
        UNROLLED for (int v = 0; v < STRIP_VECTORS; v++) store(sums[c] + first_row + v * LANES, tile[c][v]);
    }
}

}  // namespace variantkit
