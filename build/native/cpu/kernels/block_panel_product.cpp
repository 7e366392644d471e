// Products of many columns with quantised weights. With one row in each lane, a block's scale
// is applied once for all its 32 products, where ggml applies it once for every 4.
#include "block_panel.h"

namespace variantkit {
namespace {

struct BlockPanelMemory {
    JobSums sums;
    PanelBlock panel[PANEL_BLOCKS];
};

template <class Format>
INLINE void add_tile(Slice *sums, const PanelBlock &block, int first, const BatchBlock *const *columns, int place) {
    ints tile[TILE_COLUMNS][TILE_VECTORS];
    UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
        const ints start = first_sums<Format>(columns[c][place].correction);
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) tile[c][v] = start;
    }
    for (int w = 0; w < WORDS; w++) {
        UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
            const bytes factors = WIDEST(set1_epi32)(columns[c][place].words[w]);
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                tile[c][v] = add_byte_products<Format>(tile[c][v], block.words[w][first + v], factors);
            }
        }
    }
    UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
        const BatchBlock &column = columns[c][place];
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
            const floats whole = final_sums<Format>(tile[c][v], column.correction);
            float *const out = sums[c] + (first + v) * LANES;
            const floats before = HAS_OFFSETS<Format> ? load(out) - block.offsets[first + v] * column.mean : load(out);
            store(out, before + whole * (block.scales[first + v] * column.scale));
        }
    }
}

template <class Format>
void multiply_block_panels(const ggml_tensor &op, const Team &team) {
    const ggml_tensor &weights = *op.src[0];
    const int64_t width = weights.ne[0] / BLOCK_SIZE;
    const BatchBlock *const batch = quantised(*op.src[1], Format::ZERO, team);
    BlockPanelMemory &memory = *team.own<BlockPanelMemory>();
    multiply_by_panels(op, team, memory.sums, [&](const PanelJob &job) {
        for (int64_t start = 0; start < width; start += PANEL_BLOCKS) {
            const int blocks = std::min<int64_t>(PANEL_BLOCKS, width - start);
            for (int v = 0; v < PANEL_VECTORS; v++) fill(Format{}, memory.panel, {weights, job, start, blocks, v});
            for (int first = 0; first < job.columns; first += TILE_COLUMNS) {
                const BatchBlock *columns[TILE_COLUMNS];
                for (int c = 0; c < TILE_COLUMNS; c++) {
                    columns[c] = batch + (job.first_column + std::min(first + c, job.columns - 1)) * width + start;
                }
                for (int b = 0; b < blocks; b++) {
                    for (int v = 0; v < PANEL_VECTORS; v += TILE_VECTORS) {
                        add_tile<Format>(memory.sums + first, memory.panel[b], v, columns, b);
                    }
                }
            }
        }
    });
}

}  // namespace

const Kernel BLOCK_PANEL_PRODUCT = {
    [](const ggml_tensor &op) { return is_block_product(op) && columns_in(op) >= FEWEST_BLOCK_PANEL_COLUMNS; },
    [](const ggml_tensor &op) { return Scratch{quantised_bytes(*op.src[1]), sizeof(BlockPanelMemory)}; },
    [](const ggml_tensor &op, const Team &team) {
        with_format_of(*op.src[0], [&](auto format) { multiply_block_panels<decltype(format)>(op, team); });
    },
};

}  // namespace variantkit
