// Products with F16 weights. ggml converts both sides again for each dot product, by table where it has no F16C.
#include "product.h"

namespace variantkit {
namespace {

constexpr int FEWEST_PANEL_COLUMNS = 3 * TILE_COLUMNS + 1;
constexpr int PANEL_DEPTH = 384;  // 96 KB, which stays in any L2 cache

struct HalfPanelMemory {
    JobSums sums;
    Slice panel[PANEL_DEPTH];
};

bool is_half_product(const ggml_tensor &op) {
    return is_plain_product(op) && op.src[0]->type == GGML_TYPE_F16 && !op.src[0]->extra;
}

bool suits_panels(const ggml_tensor &op) {
    return is_half_product(op) && columns_in(op) >= FEWEST_PANEL_COLUMNS &&
           (op.src[1]->type == GGML_TYPE_F32 || op.src[1]->type == GGML_TYPE_F16);
}

Scratch panel_scratch(const ggml_tensor &op) {
    const ggml_tensor &batch = *op.src[1];
    return {batch.type == GGML_TYPE_F16 ? ggml_nelements(&batch) * sizeof(float) : 0,
            sizeof(HalfPanelMemory) + Products::bytes_for(op)};
}

const float *as_floats(const ggml_tensor &batch, const Team &team) {
    if (batch.type == GGML_TYPE_F32) return (const float *)batch.data;
    float *const wide = team.shared<float>();
    team.divide(ggml_nrows(&batch), [&](int64_t c) {
        widen(wide + c * batch.ne[0], (const half *)batch.data + c * batch.ne[0], batch.ne[0]);
    });
    return wide;
}

void multiply_half_panels(const ggml_tensor &op, const Team &team) {
    const ggml_tensor &weights = *op.src[0];
    const int64_t width = weights.ne[0];
    const float *const batch = as_floats(*op.src[1], team);
    HalfPanelMemory &memory = *team.own<HalfPanelMemory>();
    multiply_by_panels(Products(op, team, &memory + 1), team, memory.sums, [&](const PanelJob &job, const PanelJob &) {
        const half *rows[PANEL_ROWS];
        for (int r = 0; r < PANEL_ROWS; r++) rows[r] = row_of<half>(weights, job.row(r));
        for (int64_t start = 0; start < width; start += PANEL_DEPTH) {
            const int depth = std::min<int64_t>(PANEL_DEPTH, width - start);
            fill_panel(memory.panel, rows, start, depth);
            add_panel_products(memory.sums, memory.panel, depth,
                               {batch + job.first_column * width + start, job.columns, width, 1});
        }
    });
}

bool suits_rows(const ggml_tensor &op) {
    return is_half_product(op) && columns_in(op) < FEWEST_PANEL_COLUMNS && op.src[1]->type == GGML_TYPE_F32 &&
           op.src[0]->ne[0] % LANES == 0;
}

void multiply_half_rows(const ggml_tensor &op, const Team &team) {
    constexpr int CACHED_ROWS = 16;
    const ggml_tensor &weights = *op.src[0];
    const int columns = columns_in(op);
    const float *column[FEWEST_PANEL_COLUMNS];
    for (int c = 0; c < columns; c++) column[c] = (const float *)op.src[1]->data + c * weights.ne[0];
    for_groups_of_rows(Products(op, team, team.own<void>()), team, CACHED_ROWS,
                       [&](const Product &product, int64_t first, int count) {
                           const HalfRows rows{row_of<half>(weights, first), count, int(weights.ne[0]),
                                               ptrdiff_t(weights.nb[1] / sizeof(half))};
                           for (int c = 0; c < columns; c += TILE_COLUMNS) {
                               dot_products(product.result(c) + first, op.ne[0], rows, column + c,
                                            std::min(TILE_COLUMNS, columns - c));
                           }
                       });
}

}  // namespace

const Kernel HALF_PANEL_PRODUCT = {"panels", suits_panels, panel_scratch, multiply_half_panels};
const Kernel HALF_ROW_PRODUCT = {
    "rows",
    suits_rows,
    [](const ggml_tensor &op) { return Scratch{0, Products::bytes_for(op)}; },
    multiply_half_rows,
};

}  // namespace variantkit
