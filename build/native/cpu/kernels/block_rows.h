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
    template <class Block = BatchBlock>
    const Block &column(int c, int64_t place) const {
        return ((const Block *)columns[c])[place];
    }
};

template <class Format, int COLUMNS>
void multiply_blocks(const Meeting<COLUMNS> &meeting) {
    constexpr int AT_ONCE = COLUMNS == 1 || LANES == 16 ? ROWS : 2, VECTORS = AT_ONCE / BLOCKS_PER_VECTOR;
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
                    const int32_t correction =
                        column.corrections[0] >> 3;  // for each of the eight lanes; every zero is a multiple of 8
                    const ints products =
                        add_byte_products<Format>(first_sums<Format>(correction), block.quants, repeated(column));
                    sums[c][v] += final_sums<Format>(products, correction) * (block.scales * column.scale);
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
constexpr int ROWS_PER_VECTOR = LANES / 2, REPACKED_VECTORS = ROWS / ROWS_PER_VECTOR;

INLINE bytes side_by_side(const SideBySide &rows, int v) {
    return (bytes)load((const float *)(rows + v * ROWS_PER_VECTOR));
}
INLINE bytes eight_factors(const BatchBlock &block, int part) { return bytes{} + ((const int64_t *)block.words)[part]; }

INLINE floats each_twice(const half (&rows)[ROWS], int v) {
    const __m128i once = _mm_loadu_si128((const __m128i *)rows);
    const __m256i twice = _mm256_set_m128i(_mm_unpackhi_epi16(once, once), _mm_unpacklo_epi16(once, once));
    return load((const half *)&twice + v * LANES);
}

INLINE floats each_twice(uint64_t byte_of_each_row, int v) {
    const __m128i once = _mm_cvtsi64_si128(byte_of_each_row >> 8 * v * ROWS_PER_VECTOR);
    return WIDEST(cvtepi32_ps)(WIDEST(cvtepu8_epi32)(_mm_unpacklo_epi8(once, once)));
}

INLINE floats each_twice(const Exponent (&rows)[ROWS], int v) {
    const __m128i once = _mm_srli_epi64(_mm_loadl_epi64((const __m128i *)rows), 8 * v * ROWS_PER_VECTOR);
    return powers_of_two(_mm_unpacklo_epi8(once, once));
}

INLINE __m256 each_once(const half (&rows)[ROWS]) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)rows)); }
INLINE __m256 each_once(uint64_t byte_of_each_row) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(byte_of_each_row)));
}

template <class Format>
INLINE floats side_products(const bytes (&quants)[4], const BatchBlock &column) {
    const int32_t correction = Format::ZERO ? column.corrections[0] / 2 : 0;
    ints sums = first_sums<Format>(correction);
    UNROLLED for (int i = 0; i < 4; i++) sums = add_byte_products<Format>(sums, quants[i], eight_factors(column, i));
    return final_sums<Format>(sums, correction);
}

INLINE void store_pair_sums(float *out, const floats (&sums)[REPACKED_VECTORS], __m256 offsets) {
    float lanes[ROWS][2];
    memcpy(lanes, sums, sizeof sums);
    for (int r = 0; r < ROWS; r++) out[r] = lanes[r][0] + lanes[r][1] - offsets[r];
}

template <class Format, int COLUMNS>
void multiply_group(Format, const Meeting<COLUMNS> &meeting) {
    const auto *const blocks = meeting.product.template row<typename Format::Block>(meeting.first);
    floats sums[COLUMNS][REPACKED_VECTORS] = {};
    for (int64_t place = 0, count = meeting.width() / BLOCK_SIZE; place < count; place++) {
        prefetch<sizeof *blocks>((const char *)blocks + PREFETCH_BYTES, place);
        UNROLLED for (int v = 0; v < REPACKED_VECTORS; v++) {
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
    for (int c = 0; c < COLUMNS; c++) store_pair_sums(meeting.outs[c], sums[c], __m256{});
}

template <int COLUMNS>
void multiply_group(RepackedQ4_K, const Meeting<COLUMNS> &meeting) {
    constexpr int BLOCKS = RepackedQ4_K::BLOCKS;
    const auto *whole = meeting.product.template row<RepackedQ4_K::Block>(meeting.first);
    floats sums[COLUMNS][REPACKED_VECTORS] = {};
    __m256 offsets[COLUMNS] = {};
    for (int64_t start = 0, count = meeting.width() / BLOCK_SIZE; start < count; start += BLOCKS, whole++) {
        // The units are applied first. Without them, a sum would overflow long before the result does.
        floats scale_units[REPACKED_VECTORS];
        UNROLLED for (int v = 0; v < REPACKED_VECTORS; v++) scale_units[v] = each_twice(whole->scale_units, v);
        const __m256 offset_units = each_once(whole->offset_units) * float(BLOCK_SIZE);
        UNROLLED for (int b = 0; b < BLOCKS; b++) {
            prefetch<sizeof *whole / BLOCKS>(whole + 2, b);
            UNROLLED for (int v = 0; v < REPACKED_VECTORS; v++) {
                bytes quants[4];
                UNROLLED for (int part = 0; part < 4; part++) {
                    quants[part] = nibbles_at(side_by_side(whole->nibbles[b / 2][part], v), b % 2 * 4);
                }
                const floats scales = each_twice(whole->scales(b), v) * scale_units[v];
                UNROLLED for (int c = 0; c < COLUMNS; c++) {
                    const BatchBlock &column = meeting.column(c, start + b);
                    sums[c][v] += side_products<RepackedQ4_K>(quants, column) * (scales * column.scale);
                }
            }
            const __m256 own_offsets = each_once(whole->offsets(b)) * offset_units;
            UNROLLED for (int c = 0; c < COLUMNS; c++) offsets[c] += own_offsets * meeting.column(c, start + b).mean;
        }
    }
    for (int c = 0; c < COLUMNS; c++) store_pair_sums(meeting.outs[c], sums[c], offsets[c]);
}

// Each scale fills the four lanes of its 16 weights.
INLINE floats scales_from(const floats (&scales)[SCALE_VECTORS], int b) {
    const bytes places = (bytes)((lane_numbers() >> 2) + 2 * b % LANES);
#if VECTOR_BYTES == 64
    return _mm512_permutexvar_ps(places, scales[0]);
#else
    return _mm256_permutevar8x32_ps(scales[2 * b / LANES], places);
#endif
}

// One row at a time. Its blocks are long enough for that.
template <class Format, int COLUMNS>
void multiply_super_blocks(const Meeting<COLUMNS> &meeting) {
    for (int r = 0; r < meeting.rows; r++) {
        const auto *row = meeting.product.template row<typename Format::Block>(meeting.first + r);
        floats sums[COLUMNS][2] = {}, offsets[COLUMNS] = {};
        for (int64_t place = 0, count = meeting.width() / SUPER_SIZE; place < count; place++, row++) {
            prefetch<sizeof *row>((const char *)row + PREFETCH_BYTES, 0);
            bytes quants[SUPER_SIZE / VECTOR_BYTES];
            floats own_scales[SCALE_VECTORS], own_offsets[SCALE_VECTORS];
            UNROLLED for (int v = 0; v < SUPER_SIZE / VECTOR_BYTES; v++) quants[v] =
                Format::quants(*row, v * BLOCKS_PER_VECTOR);
            UNROLLED for (int v = 0; v < SCALE_VECTORS; v++) {
                own_scales[v] = Format::scales(*row, v);
                if constexpr (Format::HAS_OFFSETS) own_offsets[v] = Format::offsets(*row, v);
            }
            UNROLLED for (int c = 0; c < COLUMNS; c++) {
                const BatchSuperBlock &column = meeting.template column<BatchSuperBlock>(c, place);
                floats scales[SCALE_VECTORS];
                UNROLLED for (int v = 0; v < SCALE_VECTORS; v++) {
                    scales[v] = own_scales[v] * column.scales[v];
                    if constexpr (Format::HAS_OFFSETS) offsets[c] += own_offsets[v] * column.means[v];
                }
                UNROLLED for (int v = 0; v < SUPER_SIZE / VECTOR_BYTES; v++) {
                    const ints start = Format::ZERO ? column.corrections[v] : ints{};
                    const floats products =
                        final_sums<Format>(add_byte_products<Format>(start, quants[v], column.factors[v]), 0);
                    sums[c][v % 2] += products * scales_from(scales, v * BLOCKS_PER_VECTOR);
                }
            }
        }
        UNROLLED for (int c = 0; c < COLUMNS; c++) {
            meeting.outs[c][r] = sum_of(sums[c][0] + sums[c][1] - offsets[c] * float(SUPER_SIZE / SUPER_SCALES));
        }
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
