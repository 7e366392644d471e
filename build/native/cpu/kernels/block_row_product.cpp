// Products of a few columns with quantised weights, as in generation. Memory limits their speed, so several
// rows are read together, and later ones are prefetched.
#include "block_product.h"

namespace variantkit {
namespace {

constexpr int ROWS = GROUP_ROWS;
constexpr int BLOCKS_PER_VECTOR = VECTOR_BYTES / BLOCK_SIZE;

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

template <class Format>
void multiply_rows(Format, float *out, const ggml_tensor &weights, int64_t first, int count, const BatchBlock *column) {
    constexpr int VECTORS = ROWS / BLOCKS_PER_VECTOR;
    const typename Format::Block *rows[ROWS];
    UNROLLED for (int r = 0; r < ROWS; r++) {
        rows[r] = row_of<typename Format::Block>(weights, first + std::min(r, count - 1));
    }
    const char *const next_rows = (const char *)rows[0] + ROWS * weights.nb[1];
    floats sums[VECTORS] = {};
    for (int64_t place = 0, blocks = weights.ne[0] / BLOCK_SIZE; place < blocks; place++) {
        prefetch<ROWS * sizeof *rows[0]>(next_rows, place);
        const bytes factors = repeated(column[place]);
        const int32_t correction = column[place].correction / WORDS;  // exact, since every zero is a multiple of 8
        UNROLLED for (int v = 0; v < VECTORS; v++) {
            const Spread block = read_across<Format>(rows + v * BLOCKS_PER_VECTOR, place);
            const ints products = add_byte_products<Format>(first_sums<Format>(correction), block.quants, factors);
            sums[v] += final_sums<Format>(products, correction) * (block.scales * column[place].scale);
        }
    }
    float lanes[ROWS][WORDS];
    memcpy(lanes, sums, sizeof sums);
    for (int r = 0; r < count; r++) {
        const __m128 four = _mm_loadu_ps(lanes[r]) + _mm_loadu_ps(lanes[r] + 4);
        out[r] = (four[0] + four[2]) + (four[1] + four[3]);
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

INLINE __m256 each_once(const half (&rows)[ROWS]) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)rows)); }
INLINE __m256 each_once(uint64_t byte_of_each_row) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(byte_of_each_row)));
}

INLINE void store_pair_sums(float *out, const floats (&sums)[REPACKED_VECTORS]) {
    float lanes[ROWS][2];
    memcpy(lanes, sums, sizeof sums);
    for (int r = 0; r < ROWS; r++) out[r] = lanes[r][0] + lanes[r][1];
}

void multiply_rows(RepackedQ4_0, float *out, const ggml_tensor &weights, int64_t first, int, const BatchBlock *column) {
    const auto *const blocks = row_of<RepackedQ4_0::Block>(weights, first);
    floats sums[REPACKED_VECTORS] = {};
    for (int64_t place = 0, count = weights.ne[0] / BLOCK_SIZE; place < count; place++) {
        prefetch<sizeof *blocks>((const char *)blocks + PREFETCH_BYTES, place);
        const int32_t correction = column[place].correction / 2;
        UNROLLED for (int v = 0; v < REPACKED_VECTORS; v++) {
            ints products = first_sums<Q4_0>(correction);
            UNROLLED for (int part = 0; part < 2; part++) {
                const bytes packed =
                    RepackedQ4_0::unsigned_nibbles(side_by_side(blocks[place].signed_nibbles[part], v));
                products = add_byte_products<Q4_0>(products, nibbles_at(packed, 0), eight_factors(column[place], part));
                products =
                    add_byte_products<Q4_0>(products, nibbles_at(packed, 4), eight_factors(column[place], 2 + part));
            }
            sums[v] +=
                final_sums<Q4_0>(products, correction) * (each_twice(blocks[place].scales, v) * column[place].scale);
        }
    }
    store_pair_sums(out, sums);
}

void multiply_rows(RepackedQ4_K, float *out, const ggml_tensor &weights, int64_t first, int, const BatchBlock *column) {
    using Format = RepackedQ4_K;
    const auto *whole = row_of<Format::Block>(weights, first);
    floats sums[REPACKED_VECTORS] = {};
    __m256 offsets = {};
    for (const BatchBlock *const end = column + weights.ne[0] / BLOCK_SIZE; column < end;
         column += Format::BLOCKS, whole++) {
        // The units are applied first. Without them, a sum would overflow long before the result does.
        floats scale_units[REPACKED_VECTORS];
        UNROLLED for (int v = 0; v < REPACKED_VECTORS; v++) scale_units[v] = each_twice(whole->scale_units, v);
        const __m256 offset_units = each_once(whole->offset_units) * float(BLOCK_SIZE);
        UNROLLED for (int b = 0; b < Format::BLOCKS; b++) {
            prefetch<sizeof *whole / Format::BLOCKS>(whole + 2, b);
            UNROLLED for (int v = 0; v < REPACKED_VECTORS; v++) {
                ints products = {};
                UNROLLED for (int part = 0; part < 4; part++) {
                    const bytes quants = nibbles_at(side_by_side(whole->nibbles[b / 2][part], v), b % 2 * 4);
                    products = add_byte_products<Format>(products, quants, eight_factors(column[b], part));
                }
                const floats scales = each_twice(whole->scales(b), v) * scale_units[v];
                sums[v] += final_sums<Format>(products, 0) * (scales * column[b].scale);
            }
            offsets += each_once(whole->offsets(b)) * offset_units * column[b].mean;
        }
    }
    store_pair_sums(out, sums);
    _mm256_storeu_ps(out, _mm256_loadu_ps(out) - offsets);
}

template <class Format>
void multiply_block_rows(const ggml_tensor &op, const Team &team) {
    const ggml_tensor &weights = *op.src[0];
    const BatchBlock *const batch = quantised(*op.src[1], Format::ZERO, team);
    const int64_t columns = columns_in(op), width = weights.ne[0] / BLOCK_SIZE;
    for_groups_of_rows(op, team, ROWS, [&](int64_t first, int count) {
        for (int c = 0; c < columns; c++) {
            multiply_rows(Format{}, result_column(op, c) + first, weights, first, count, batch + c * width);
        }
    });
}

}  // namespace

const Kernel BLOCK_ROW_PRODUCT = {
    [](const ggml_tensor &op) { return is_block_product(op) && columns_in(op) < FEWEST_BLOCK_PANEL_COLUMNS; },
    [](const ggml_tensor &op) { return Scratch{quantised_bytes(*op.src[1]), 0}; },
    [](const ggml_tensor &op, const Team &team) {
        with_format_of(*op.src[0], [&](auto format) { multiply_block_rows<decltype(format)>(op, team); });
    },
};

}  // namespace variantkit
