// Products with quantised weights: which formats are taken, and how the work is cut up.
#include "block_panel.h"
#include "block_rows.h"
#include "block_tiles.h"

namespace variantkit {
namespace {

constexpr int FEWEST_BLOCK_PANEL_COLUMNS = TILE_COLUMNS, SEVERAL = 4;

struct BlockPanelMemory {
    JobSums sums;
    Strip strip;
};

// The code for one format.
struct Reader {
    Rounding for_panels, for_rows;
    void (*fill)(StripBlock *, const Filling &);
    void (*add_tile)(Slice *, int, const Strip &, int, const BatchBlock *const *, Readahead &);
    void (*multiply_one)(const Meeting<1> &);
    void (*multiply_several)(const Meeting<SEVERAL> &);
};

template <class Format>
constexpr Reader READER = {
    as_blocks<Format>(),
    for_rows<Format>(),
    fill<Format>,
    add_tile<typename Format::InTiles>,
    multiply_rows<Format, 1>,
    multiply_rows<Format, SEVERAL>,
};

const Reader *reader_of(const ggml_tensor &weights) {
    if (weights.extra) {
        if (strcmp(ggml_backend_buffer_name(weights.buffer), "CPU_REPACK") != 0) return nullptr;
        if (weights.type == GGML_TYPE_Q4_0) return &READER<RepackedQ4_0>;
        // By its name, which an older ggml lacks.
        if (strcmp(ggml_type_name(weights.type), "mxfp4") == 0) return &READER<RepackedMXFP4>;
        return weights.type == GGML_TYPE_Q4_K ? &READER<RepackedQ4_K> : nullptr;
    }
    switch (weights.type) {
        case GGML_TYPE_Q8_0: return &READER<Q8_0>;
        case GGML_TYPE_Q5_0: return &READER<Q5_0>;
        case GGML_TYPE_Q4_0: return &READER<Q4_0>;
        case GGML_TYPE_Q4_K: return &READER<Q4_K>;
        case GGML_TYPE_Q5_K: return &READER<Q5_K>;
        case GGML_TYPE_Q6_K: return &READER<Q6_K>;
        case GGML_TYPE_IQ4_XS: return &READER<IQ4_XS>;
        default: return nullptr;
    }
}

bool is_block_product(const ggml_tensor &op) {
    return (is_plain_product(op) || is_product_of_experts(op)) && op.src[1]->type == GGML_TYPE_F32 &&
           reader_of(*op.src[0]);
}

void multiply_block_panels(const ggml_tensor &op, const Team &team) {
    const Reader &reader = *reader_of(*op.src[0]);
    const int64_t width = op.src[0]->ne[0] / BLOCK_SIZE;
    const auto *const batch = (const BatchBlock *)reader.for_panels.of(*op.src[1], team);
    BlockPanelMemory &memory = *team.own<BlockPanelMemory>();
    multiply_by_panels(
        Products(op, team, &memory + 1), team, memory.sums, [&](const PanelJob &job, const PanelJob &later) {
            const BatchBlock *columns[MOST_JOB_COLUMNS];
            const int count = rounded_up(job.columns, TILE_COLUMNS);
            for (int c = 0; c < count; c++) {
                columns[c] = batch + job.product.input(job.first_column + std::min(c, job.columns - 1)) * width;
            }
            for (int64_t start = 0; start < width; start += STRIP_BLOCKS) {
                const int blocks = std::min<int64_t>(STRIP_BLOCKS, width - start);
                const bool is_last = start + blocks == width;
                Readahead readahead(is_last ? later : job, is_last ? 0 : (start + blocks) * BLOCK_SIZE,
                                    STRIP_BLOCKS * BLOCK_SIZE, op.src[0]->extra ? GROUP_ROWS : 1,
                                    pieces_in(job.rows, STRIP_ROWS) * count / TILE_COLUMNS * blocks);
                for (int row = 0; row < job.rows; row += STRIP_ROWS) {
                    for (int v = 0; v < STRIP_VECTORS; v++) reader.fill(memory.strip, {job, start, blocks, row, v});
                    for (int c = 0; c < count; c += TILE_COLUMNS) {
                        reader.add_tile(memory.sums + c, row, memory.strip, blocks, columns + c, readahead);
                    }
                }
                for (int c = 0; c < count; c++) columns[c] += blocks;
            }
        });
}

void multiply_block_rows(const ggml_tensor &op, const Team &team) {
    const Reader &reader = *reader_of(*op.src[0]);
    const char *const batch = reader.for_rows.of(*op.src[1], team);
    const size_t column_bytes = reader.for_rows.bytes_for(op.src[0]->ne[0]);
    const auto multiply = [&](const Product &product, int64_t first, int count) {
        for (int64_t done = 0; done < product.columns;) {
            // Three columns are quicker as four, with the last one twice.
            const int together = product.columns - done < SEVERAL - 1 ? 1 : SEVERAL;
            float *outs[SEVERAL];
            const void *columns[SEVERAL];
            for (int c = 0; c < together; c++, done++) {
                const int64_t column = std::min(done, product.columns - 1);
                outs[c] = product.result(column) + first;
                columns[c] = batch + product.input(column) * column_bytes;
            }
            together == 1 ? reader.multiply_one({product, first, count, outs, columns})
                          : reader.multiply_several({product, first, count, outs, columns});
        }
    };
    for_groups_of_rows(Products(op, team, team.own<void>()), team, GROUP_ROWS, multiply);
}

}  // namespace

const Kernel BLOCK_PANEL_PRODUCT = {
    "panels",
    [](const ggml_tensor &op) { return is_block_product(op) && columns_in(op) >= FEWEST_BLOCK_PANEL_COLUMNS; },
    [](const ggml_tensor &op) {
        const size_t batch = reader_of(*op.src[0])->for_panels.bytes_for(ggml_nelements(op.src[1]));
        return Scratch{batch, sizeof(BlockPanelMemory) + Products::bytes_for(op)};
    },
    multiply_block_panels,
};

const Kernel BLOCK_ROW_PRODUCT = {
    "rows",
    [](const ggml_tensor &op) { return is_block_product(op) && columns_in(op) < FEWEST_BLOCK_PANEL_COLUMNS; },
    [](const ggml_tensor &op) {
        return Scratch{reader_of(*op.src[0])->for_rows.bytes_for(ggml_nelements(op.src[1])), Products::bytes_for(op)};
    },
    multiply_block_rows,
};

}  // namespace variantkit
