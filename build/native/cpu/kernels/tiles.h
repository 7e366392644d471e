// The inner loops that products and attention share. Each keeps a tile of sums in registers, so that a
// value which it has loaded and converted is used several times.
#pragma once

#include <algorithm>
#include <cstddef>

#include "vectors.h"

namespace variantkit {

constexpr int TILE_VECTORS = LANES == 16 ? 4 : 2;  // AVX-512 has twice the registers
constexpr int TILE_COLUMNS = 6;
constexpr int TILE_ROWS = TILE_VECTORS * LANES;
constexpr int PANEL_ROWS = 64;

// One float for each row of a panel. A panel is an array of these, one for each step of its depth.
using Slice = float[PANEL_ROWS];

constexpr int64_t pieces_in(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t rounded_up(int64_t count, int64_t size) { return pieces_in(count, size) * size; }

// The right-hand side of a product.
struct Columns {
    const float *data;
    int count;
    ptrdiff_t column_step, depth_step;
};

// Writes elements `start` to `start + depth` of each row. `panel` has room for a depth rounded up to LANES.
template <class Element>
void fill_panel(Slice *panel, const Element *const (&rows)[PANEL_ROWS], int64_t start, int depth);

// What the words of a panel and of its columns hold.
struct Floats {
    static INLINE floats add_product(floats sum, floats left, floats right) { return sum + left * right; }
};
#ifdef __AVX512BF16__
struct BfloatPairs {
    static INLINE floats add_product(floats sum, floats left, floats right) {
        return _mm512_dpbf16_ps(sum, (__m512bh)left, (__m512bh)right);
    }
};
#endif

// sums[c][r] += the product of row r and column c. `sums` has room for a count rounded up to TILE_COLUMNS.
template <class Words = Floats>
void add_panel_products(Slice *sums, const Slice *panel, int depth, const Columns &columns);

// Rows of halves, read in place when there are too few columns to pay for a panel. `width` is a multiple of LANES.
struct HalfRows {
    const half *data;
    int count, width;
    ptrdiff_t step;
    const int32_t *places = nullptr;  // which rows they are, if not the first ones; a negative place stands for any

    const half *row(int number) const { return data + (places ? std::max(places[number], 0) : number) * step; }
};

// For up to TILE_COLUMNS columns: out[c * out_step + r] = the product of row r and columns[c].
void dot_products(float *out, ptrdiff_t out_step, const HalfRows &rows, const float *const *columns, int count);

// For up to TILE_COLUMNS columns: out[c * out_step + i] = the sum over r of shares[c][r] * rows[r][i].
void weighted_sums(float *out, ptrdiff_t out_step, const HalfRows &rows, const float *const *shares, int count);

void widen(float *to, const half *from, int64_t count);

}  // namespace variantkit
