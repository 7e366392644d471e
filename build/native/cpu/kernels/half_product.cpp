// Products with F16 or BF16 weights. ggml converts both sides again for each dot product, by table where it has no F16C.
#include "product.h"

namespace variantkit {
namespace {

constexpr int FEWEST_PANEL_COLUMNS = 3 * TILE_COLUMNS + 1;
constexpr int PANEL_DEPTH = 384;  // 96 KB, which stays in any L2 cache

struct HalfPanelMemory {
    JobSums sums;
    Slice panel[PANEL_DEPTH];
};

bool is_half_product(const ggml_tensor &op, ggml_type type = GGML_TYPE_F16) {
    return is_plain_product(op) && op.src[0]->type == type && !op.src[0]->extra;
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

const float *widened(const ggml_tensor &batch, const Team &team) {
    if (batch.type == GGML_TYPE_F32) return (const float *)batch.data;
    float *const wide = team.shared<float>();
    team.divide(ggml_nrows(&batch), [&](int64_t c) {
        widen(wide + c * batch.ne[0], (const half *)batch.data + c * batch.ne[0], batch.ne[0]);
    });
    return wide;
}

// Each `Weight` meets one word of the batch.
template <class Weight, class Words = Floats>
void multiply_panels(const ggml_tensor &op, const Team &team, const float *batch) {
    const ggml_tensor &weights = *op.src[0];
    const int64_t width = weights.ne[0] * sizeof(half) / sizeof(Weight);
    HalfPanelMemory &memory = *team.own<HalfPanelMemory>();
    multiply_by_panels(Products(op, team, &memory + 1), team, memory.sums, [&](const PanelJob &job, const PanelJob &) {
        const Weight *rows[PANEL_ROWS];
        for (int r = 0; r < PANEL_ROWS; r++) rows[r] = row_of<Weight>(weights, job.row(r));
        for (int64_t start = 0; start < width; start += PANEL_DEPTH) {
            const int depth = std::min<int64_t>(PANEL_DEPTH, width - start);
            fill_panel(memory.panel, rows, start, depth);
            add_panel_products<Words>(memory.sums, memory.panel, depth,
                                      {batch + job.first_column * width + start, job.columns, width, 1});
        }
    });
}

void multiply_half_panels(const ggml_tensor &op, const Team &team) {
    multiply_panels<half>(op, team, widened(*op.src[1], team));
}

bool suits_bfloat_panels(const ggml_tensor &op) {
    return is_half_product(op, GGML_TYPE_BF16) && columns_in(op) >= FEWEST_PANEL_COLUMNS &&
           op.src[1]->type == GGML_TYPE_F32 && op.src[0]->ne[0] % (2 * LANES) == 0;
}

Scratch bfloat_panel_scratch(const ggml_tensor &op) {
    return {ggml_nelements(op.src[1]) * sizeof(bfloat), panel_scratch(op).per_thread};
}

void multiply_bfloat_panels(const ggml_tensor &op, const Team &team) {
    const float *const batch = (const float *)op.src[1]->data;
#ifdef __AVX512BF16__
    // Pairs are multiplied twice as fast as floats, so the batch is rounded as ggml rounds it.
    float *const pairs = team.shared<float>();
    team.divide(ggml_nelements(op.src[1]) / (2 * LANES), [&](int64_t v) {
        const float *const from = batch + 2 * v * LANES;
        store(pairs + v * LANES, (floats)_mm512_cvtne2ps_pbh(load(from + LANES), load(from)));
    });
    multiply_panels<float, BfloatPairs>(op, team, pairs);
#else
    multiply_panels<bfloat>(op, team, batch);
#endif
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
const Kernel BFLOAT_PANEL_PRODUCT = {"panels", suits_bfloat_panels, bfloat_panel_scratch, multiply_bfloat_panels};
const Kernel HALF_ROW_PRODUCT = {
    "rows",
    suits_rows,
    [](const ggml_tensor &op) { return Scratch{0, Products::bytes_for(op)}; },
    multiply_half_rows,
};

}  // namespace variantkit
