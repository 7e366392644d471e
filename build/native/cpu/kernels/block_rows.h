// Products of a few columns with quantised weights, as in generation. Memory limits their speed, so several
// rows are read together, and later ones are prefetched.
#pragma once

#include "batch.h"
#include "product.h"

namespace variantkit {

constexpr int ROWS = GROUP_ROWS;

struct Spread {
    bytes quants;
    floats scales;
};

// One block of each of as many rows as a vector holds.
template <class Format>
INLINE Spread read_across(const typename Format::Block *const *rows, int64_t place) {
    const Unpacked first = Format::read(rows[0][place]);
#if VECTOR_BYTES == 64
    const Unpacked second = Format::read(rows[1][place]);
    return {_mm512_inserti64x4(_mm512_castsi256_si512(first.quants), second.quants, 1),
            _mm512_cvtph_ps(_mm256_set_m128i(_mm_set1_epi16(second.scale), _mm_set1_epi16(first.scale)))};
#else
    return {first.quants, _mm256_cvtph_ps(_mm_set1_epi16(first.scale))};
#endif
}

INLINE bytes repeated(const BatchBlock &block) {
    const __m256i once = _mm256_loadu_si256((const __m256i *)block.words);
#if VECTOR_BYTES == 64
    return _mm512_broadcast_i64x4(once);
#else
    return once;
#endif
}

// For a loop that reads BYTES in each step. It prefetches that many bytes in each step, in address order.
template <int BYTES>
INLINE void prefetch(const void *start, int64_t place) {
    constexpr int CACHE_LINE = 64;
    UNROLLED for (int line = 0; line < BYTES; line += CACHE_LINE) {
        ask_for((const char *)start + PREFETCH_BYTES + place * BYTES + line);
    }
}

// The columns that meet some rows together, so that their weights are unpacked once.
template <int COLUMNS>
struct Meeting {
    const Product &product;
    int64_t first;
    int rows;
    float *const *outs;
    const void *const *columns;

    int64_t width() const { return product.op->src[0]->ne[0]; }
    const BatchBlock &column(int c, int64_t place) const { return ((const BatchBlock *)columns[c])[place]; }
};

template <class Format, int COLUMNS>
void multiply_blocks(const Meeting<COLUMNS> &meeting) {
    constexpr int AT_ONCE = COLUMNS == 1 || LANES == 16 ? ROWS : 2, VECTORS = AT_ONCE / BLOCKS_PER_VECTOR;
    using Sums = ByteSums<Format, 1>;
    for (int first = 0; first < meeting.rows; first += AT_ONCE) {
        const typename Format::Block *rows[AT_ONCE];
        UNROLLED for (int r = 0; r < AT_ONCE; r++) {
            rows[r] = meeting.product.template row<typename Format::Block>(meeting.first +
                                                                           std::min(first + r, meeting.rows - 1));
        }
        const char *const next_rows = (const char *)rows[0] + ROWS * meeting.product.op->src[0]->nb[1];
        floats sums[COLUMNS][VECTORS] = {};
        for (int64_t place = 0, blocks = meeting.width() / BLOCK_SIZE; place < blocks; place++) {
            prefetch<AT_ONCE * sizeof *rows[0]>(next_rows, place);
            UNROLLED for (int v = 0; v < VECTORS; v++) {
                const Spread block = read_across<Format>(rows + v * BLOCKS_PER_VECTOR, place);
                UNROLLED for (int c = 0; c < COLUMNS; c++) {
                    const BatchBlock &column = meeting.column(c, place);
                    // For each of the eight lanes; every zero is a multiple of 8.
                    const ints correction = ints{} + (column.corrections[0] >> 3);
                    const ints products = Sums::add(Sums::first(correction), block.quants, repeated(column));
                    sums[c][v] += Sums::last(products, correction) * (block.scales * column.scale);
                }
            }
        }
        float lanes[COLUMNS][AT_ONCE][WORDS];
        memcpy(lanes, sums, sizeof sums);
        for (int c = 0; c < COLUMNS; c++) {
            for (int r = 0; r < std::min(AT_ONCE, meeting.rows - first); r++) {
                const __m128 four = _mm_loadu_ps(lanes[c][r]) + _mm_loadu_ps(lanes[c][r] + 4);
                meeting.outs[c][first + r] = (four[0] + four[2]) + (four[1] + four[3]);
            }
        }
    }
}

// In the repacked formats rows already lie side by side, with two lanes for each.
INLINE bytes side_by_side(const SideBySide &rows, int v) {
    return (bytes)load((const float *)(rows + v * ROWS_PER_VECTOR));
}

INLINE floats each_twice(const half (&rows)[ROWS], int v) {
    const __m128i once = _mm_loadu_si128((const __m128i *)rows);
    const __m256i twice = _mm256_set_m128i(_mm_unpackhi_epi16(once, once), _mm_unpacklo_epi16(once, once));
    return load((const half *)&twice + v * LANES);
}

INLINE floats each_twice(const Exponent (&rows)[ROWS], int v) {
    const __m128i once = _mm_srli_epi64(_mm_loadl_epi64((const __m128i *)rows), 8 * v * ROWS_PER_VECTOR);
    return powers_of_two(_mm_unpacklo_epi8(once, once));
}

template <class Format, class Words>
INLINE floats four_products(const bytes (&quants)[4], const Words (&factors)[4], ints correction) {
    using Sums = ByteSums<Format, 4>;
    ints sums = Sums::first(correction);
    UNROLLED for (int i = 0; i < 4; i++) sums = Sums::add(sums, quants[i], (bytes)factors[i]);
    return Sums::last(sums, correction);
}

template <class Format>
INLINE floats side_products(const bytes (&quants)[4], const BatchBlock &column) {
    bytes factors[4];
    UNROLLED for (int i = 0; i < 4; i++) factors[i] = bytes{} + ((const int64_t *)column.words)[i];
    return four_products<Format>(quants, factors, ints{} + (Format::ZERO ? column.corrections[0] / 2 : 0));
}

INLINE void store_pair_sums(float *out, const floats (&sums)[GROUP_VECTORS]) {
    float lanes[ROWS][2];
    memcpy(lanes, sums, sizeof sums);
    for (int r = 0; r < ROWS; r++) out[r] = lanes[r][0] + lanes[r][1];
}

template <class Format, int COLUMNS>
void multiply_group(Format, const Meeting<COLUMNS> &meeting) {
    const auto *const blocks = meeting.product.template row<typename Format::Block>(meeting.first);
    floats sums[COLUMNS][GROUP_VECTORS] = {};
    for (int64_t place = 0, count = meeting.width() / BLOCK_SIZE; place < count; place++) {
        prefetch<sizeof *blocks>((const char *)blocks + PREFETCH_BYTES, place);
        UNROLLED for (int v = 0; v < GROUP_VECTORS; v++) {
            bytes quants[4];
            UNROLLED for (int part = 0; part < 4; part++) {
                quants[part] = Format::quants(side_by_side(blocks[place].nibbles[part % 2], v), part / 2 * 4);
            }
            const floats scales = each_twice(blocks[place].scales, v);
            UNROLLED for (int c = 0; c < COLUMNS; c++) {
                const BatchBlock &column = meeting.column(c, place);
                sums[c][v] += side_products<Format>(quants, column) * (scales * column.scale);
            }
        }
    }
    for (int c = 0; c < COLUMNS; c++) store_pair_sums(meeting.outs[c], sums[c]);
}

template <int COLUMNS>
void multiply_group(RepackedQ4_K, const Meeting<COLUMNS> &meeting) {
    constexpr int BLOCKS = RepackedQ4_K::BLOCKS;
    const auto *whole = meeting.product.template row<RepackedQ4_K::Block>(meeting.first);
    floats sums[COLUMNS][GROUP_VECTORS] = {}, offsets[COLUMNS][GROUP_VECTORS] = {};
    for (int64_t start = 0, count = meeting.width() / BLOCK_SIZE; start < count; start += BLOCKS, whole++) {
        // The units are applied first. Without them, a sum would overflow long before the result does.
        floats units[GROUP_VECTORS];
        UNROLLED for (int v = 0; v < GROUP_VECTORS; v++) units[v] = whole->units(v);
        for (int pair = 0; pair < BLOCKS / 2; pair++) {
            prefetch<sizeof *whole / (BLOCKS / 2)>(whole + 2, pair);
            UNROLLED for (int each = 0; each < 2 * GROUP_VECTORS; each++) {
                const int v = each / 2, b = 2 * pair + each % 2;
                bytes quants[4];
                UNROLLED for (int part = 0; part < 4; part++) {
                    quants[part] = nibbles_at(side_by_side(whole->nibbles[pair][part], v), each % 2 * 4);
                }
                const floats both = whole->counts_of(b, v) * units[v], scales = WIDEST(moveldup_ps)(both);
                UNROLLED for (int c = 0; c < COLUMNS; c++) {
                    const BatchBlock &column = meeting.column(c, start + b);
                    sums[c][v] += side_products<RepackedQ4_K>(quants, column) * (scales * column.scale);
                    offsets[c][v] += both * column.mean;
                }
            }
        }
    }
    for (int c = 0; c < COLUMNS; c++) {
        // Only the odd lanes hold offsets. Each is taken from both lanes of its row, so half as often.
        for (int v = 0; v < GROUP_VECTORS; v++)
            sums[c][v] -= WIDEST(movehdup_ps)(offsets[c][v]) * float(BLOCK_SIZE / 2);
        store_pair_sums(meeting.outs[c], sums[c]);
    }
}

// One row at a time. Its blocks are long enough for that.
template <class Format, int COLUMNS>
void multiply_super_blocks(const Meeting<COLUMNS> &meeting) {
    const BatchSpan *columns[COLUMNS];
    memcpy(columns, meeting.columns, sizeof columns);
    for (int r = 0; r < meeting.rows; r++) {
        const auto *row = meeting.product.template row<typename Format::Block>(meeting.first + r);
        floats sums[COLUMNS] = {}, offsets[COLUMNS] = {};
        for (int64_t place = 0, count = meeting.width() / SUPER_SIZE; place < count; place++, row++) {
            prefetch<sizeof *row>((const char *)row + PREFETCH_BYTES, 0);
            UNROLLED for (int number = 0; number < SPANS; number++) {
                const Span span = read_span<Format>(*row, number);
                UNROLLED for (int c = 0; c < COLUMNS; c++) {
                    const BatchSpan &column = columns[c][place * SPANS + number];
                    const ints correction = Format::ZERO ? column.corrections : ints{};
                    sums[c] +=
                        four_products<Format>(span.words, column.words, correction) * (span.scales * column.scales);
                    if (Format::HAS_OFFSETS) offsets[c] += span.offsets * column.means;
                }
            }
        }
        UNROLLED for (int c = 0; c < COLUMNS; c++) meeting.outs[c][r] =
            sum_of(sums[c] - offsets[c] * float(BLOCK_SIZE));
    }
}

template <class Format, int COLUMNS>
void multiply_rows(const Meeting<COLUMNS> &meeting) {
    if constexpr (Format::IS_REPACKED) {
        multiply_group(Format{}, meeting);
    } else if constexpr (Format::IS_SUPER) {
        multiply_super_blocks<Format>(meeting);
    } else {
        multiply_blocks<Format>(meeting);
    }
}

}  // namespace variantkit
