#include "tiles.h"

namespace variantkit {
namespace {

constexpr int ROWS_AHEAD = 16;  // to prefetch, where rows lie apart

template <class Words = Floats, int COLUMNS, int VECTORS, class SliceAt>
INLINE void add_outer_products(floats (&tile)[COLUMNS][VECTORS], const SliceAt &slice_at, const float *const *columns,
                               ptrdiff_t depth_step, int depth) {
    for (ptrdiff_t step = 0; step < depth; step++) {
        const auto *const from = slice_at(step);
        floats slice[VECTORS];
        UNROLLED for (int v = 0; v < VECTORS; v++) slice[v] = load(from + v * LANES);
        UNROLLED for (int c = 0; c < COLUMNS; c++) {
            const floats factor = broadcast(columns[c][step * depth_step]);
            UNROLLED for (int v = 0; v < VECTORS; v++) tile[c][v] = Words::add_product(tile[c][v], slice[v], factor);
        }
    }
}

template <int COLUMNS>
void dot_products_of(float *out, ptrdiff_t out_step, const HalfRows &rows, const float *const *columns) {
    // Rows that lie end to end are prefetched in address order, which the CPU's own prefetcher can follow.
    const bool is_dense = rows.step == rows.width;
    const ptrdiff_t next_tile = TILE_VECTORS * rows.step + PREFETCH_BYTES / sizeof(half);
    for (int first = 0; first < rows.count; first += TILE_VECTORS) {
        const int count = std::min(TILE_VECTORS, rows.count - first);
        const half *row[TILE_VECTORS];
        UNROLLED for (int r = 0; r < TILE_VECTORS; r++) { row[r] = rows.row(first + std::min(r, count - 1)); }
        floats tile[COLUMNS][TILE_VECTORS] = {};
        for (int i = 0; i < rows.width; i += LANES) {
            floats values[TILE_VECTORS];
            UNROLLED for (int r = 0; r < TILE_VECTORS; r++) {
                ask_for(is_dense ? row[0] + next_tile + i * TILE_VECTORS + r * LANES
                                 : row[r] + ROWS_AHEAD * rows.step + i);
                values[r] = load(row[r] + i);
            }
            UNROLLED for (int c = 0; c < COLUMNS; c++) {
                const floats factors = load(columns[c] + i);
                UNROLLED for (int r = 0; r < TILE_VECTORS; r++) tile[c][r] += values[r] * factors;
            }
        }
        UNROLLED for (int c = 0; c < COLUMNS; c++) {
            const __m128 sums = sums_of(tile[c]);
            UNROLLED for (int r = 0; r < TILE_VECTORS; r++) {
                if (r < count) out[c * out_step + first + r] = sums[r];
            }
        }
    }
}

template <int COLUMNS, int VECTORS>
INLINE int weighted_sums_from(int start, float *out, ptrdiff_t out_step, const HalfRows &rows,
                              const float *const *shares) {
    for (; start + VECTORS * LANES <= rows.width; start += VECTORS * LANES) {
        floats tile[COLUMNS][VECTORS] = {};
        const auto slice_at = [&](int r) {
            const half *const from = rows.row(r) + start;
            UNROLLED for (int v = 0; v < VECTORS; v += 2) ask_for(from + ROWS_AHEAD * rows.step + v * LANES);
            return from;
        };
        add_outer_products(tile, slice_at, shares, 1, rows.count);
        UNROLLED for (int c = 0; c < COLUMNS; c++) {
            UNROLLED for (int v = 0; v < VECTORS; v++) store(out + c * out_step + start + v * LANES, tile[c][v]);
        }
    }
    return start;
}

template <int COLUMNS>
void weighted_sums_of(float *out, ptrdiff_t out_step, const HalfRows &rows, const float *const *shares) {
    const int done = weighted_sums_from<COLUMNS, TILE_VECTORS>(0, out, out_step, rows, shares);
    weighted_sums_from<COLUMNS, 1>(done, out, out_step, rows, shares);
}

using RowKernel = void (*)(float *, ptrdiff_t, const HalfRows &, const float *const *);

}  // namespace

template <class Element>
void fill_panel(Slice *panel, const Element *const (&rows)[PANEL_ROWS], int64_t start, int depth) {
    for (int first = 0; first < PANEL_ROWS; first += LANES) {
        for (int step = 0; step < depth; step += LANES) {
            floats square[LANES];
            UNROLLED for (int r = 0; r < LANES; r++) {
                square[r] = load_at_most(rows[first + r] + start + step, depth - step);
            }
            transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++) store(panel[step + i] + first, square[i]);
        }
    }
}

template <class Words>
void add_panel_products(Slice *sums, const Slice *panel, int depth, const Columns &columns) {
    for (int first = 0; first < columns.count; first += TILE_COLUMNS) {
        const float *column[TILE_COLUMNS];
        UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
            column[c] = columns.data + std::min(first + c, columns.count - 1) * columns.column_step;
        }
        for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS) {
            floats tile[TILE_COLUMNS][TILE_VECTORS] = {};
            add_outer_products<Words>(
                tile, [=](ptrdiff_t step) { return panel[step] + row; }, column, columns.depth_step, depth);
            UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
                float *const out = sums[first + c] + row;
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                    store(out + v * LANES, load(out + v * LANES) + tile[c][v]);
                }
            }
        }
    }
}

void dot_products(float *out, ptrdiff_t out_step, const HalfRows &rows, const float *const *columns, int count) {
    static constexpr RowKernel BY_COUNT[TILE_COLUMNS] = {dot_products_of<1>, dot_products_of<2>, dot_products_of<3>,
                                                         dot_products_of<4>, dot_products_of<5>, dot_products_of<6>};
    BY_COUNT[count - 1](out, out_step, rows, columns);
}

void weighted_sums(float *out, ptrdiff_t out_step, const HalfRows &rows, const float *const *shares, int count) {
    static constexpr RowKernel BY_COUNT[TILE_COLUMNS] = {weighted_sums_of<1>, weighted_sums_of<2>, weighted_sums_of<3>,
                                                         weighted_sums_of<4>, weighted_sums_of<5>, weighted_sums_of<6>};
    BY_COUNT[count - 1](out, out_step, rows, shares);
}

void widen(float *to, const half *from, int64_t count) {
    int64_t done = 0;
    for (; done + LANES <= count; done += LANES) store(to + done, load(from + done));
    if (done == count) return;
    const floats last = load_at_most(from + done, count - done);
    memcpy(to + done, &last, (count - done) * sizeof(float));
}

}  // namespace variantkit
