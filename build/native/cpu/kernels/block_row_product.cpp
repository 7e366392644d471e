// Products of a few columns with quantised weights, as in generation. Memory sets the pace, so several rows
// are read together, and later ones are asked for before they are needed.
#if defined(__AVX2__) && defined(__F16C__)
#include "block_product.h"

namespace variantkit {
namespace {

constexpr int ROWS = RepackedQ4_0::ROWS;
constexpr int BLOCKS_PER_VECTOR = VECTOR_BYTES / BLOCK_SIZE;

struct Spread {
    bytes quants;
    floats scales;
};

// One block of each of as many rows as a vector holds.
template <class Format>
INLINE Spread read_across(const typename Format::Row *rows, int64_t place) {
    const Unpacked first = Format::read(rows[0], place);
#if VECTOR_BYTES == 64
    const Unpacked second = Format::read(rows[1], place);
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

// Asks for the share of a later group of rows that matches one block of this group.
template <class Format>
INLINE void prefetch(const void *group, int64_t place) {
    constexpr int AHEAD = 4096, CACHE_LINE = 64, BYTES = ROWS * Format::BLOCK_BYTES;
    UNROLLED for (int line = 0; line < BYTES; line += CACHE_LINE) {
        __builtin_prefetch((const char *)group + AHEAD + place * BYTES + line);
    }
}

template <class Format>
void multiply_rows(Format, float *out, const ggml_tensor &weights, int64_t first, int count, const BatchBlock *column) {
    constexpr int VECTORS = ROWS / BLOCKS_PER_VECTOR;
    typename Format::Row rows[ROWS];
    UNROLLED for (int r = 0; r < ROWS; r++) rows[r] = Format::row(weights, first + std::min(r, count - 1));
    floats sums[VECTORS] = {};
    for (int64_t place = 0, blocks = weights.ne[0] / BLOCK_SIZE; place < blocks; place++) {
        prefetch<Format>(rows[0], place);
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

// Here rows already lie side by side, two lanes to each.
void multiply_rows(RepackedQ4_0, float *out, const ggml_tensor &weights, int64_t first, int, const BatchBlock *column) {
    constexpr int ROWS_PER_VECTOR = LANES / 2, VECTORS = ROWS / ROWS_PER_VECTOR;
    const auto *const blocks = row_of<RepackedQ4_0::Block>(weights, first);
    const bytes low_nibble = WIDEST(set1_epi8)(15), signs = WIDEST(set1_epi8)(char(0x88));
    floats sums[VECTORS] = {};
    for (int64_t place = 0, count = weights.ne[0] / BLOCK_SIZE; place < count; place++) {
        prefetch<Q4_0>(blocks, place);
        const int64_t *const factors = (const int64_t *)column[place].words;
        const int32_t correction = column[place].correction / 2;
        const __m128i once = _mm_loadu_si128((const __m128i *)blocks[place].scales);
        const __m256i twice = _mm256_set_m128i(_mm_unpackhi_epi16(once, once), _mm_unpacklo_epi16(once, once));
        UNROLLED for (int v = 0; v < VECTORS; v++) {
            ints products = first_sums<Q4_0>(correction);
            UNROLLED for (int part = 0; part < 2; part++) {
                const bytes packed = (bytes)load((const float *)&blocks[place].signed_nibbles[part][v * ROWS_PER_VECTOR]) ^ signs;
                products = add_byte_products<Q4_0>(products, packed & low_nibble, bytes{} + factors[part]);
                products = add_byte_products<Q4_0>(products, WIDEST(srli_epi16)(packed, 4) & low_nibble, bytes{} + factors[2 + part]);
            }
            sums[v] += final_sums<Q4_0>(products, correction) * (load((const half *)&twice + v * LANES) * column[place].scale);
        }
    }
    float lanes[ROWS][2];
    memcpy(lanes, sums, sizeof sums);
    for (int r = 0; r < ROWS; r++) out[r] = lanes[r][0] + lanes[r][1];
}

template <class Format>
void multiply(const ggml_tensor &op, const Team &team) {
    const ggml_tensor &weights = *op.src[0];
    const BatchBlock *const batch = quantised(*op.src[1], Format::ZERO, team);
    const int64_t columns = columns_in(op), width = weights.ne[0] / BLOCK_SIZE;
    for_groups_of_rows(op, team, ROWS, [&](int64_t first, int count) {
        for (int c = 0; c < columns; c++) multiply_rows(Format{}, result_column(op, c) + first, weights, first, count, batch + c * width);
    });
}

}  // namespace

const Kernel BLOCK_ROW_PRODUCT = {
    [](const ggml_tensor &op) { return is_block_product(op) && columns_in(op) < FEWEST_BLOCK_PANEL_COLUMNS; },
    [](const ggml_tensor &op) { return Scratch{quantised_bytes(*op.src[1]), 0}; },
    [](const ggml_tensor &op, const Team &team) {
        with_format_of(*op.src[0], [&](auto format) { multiply<decltype(format)>(op, team); });
    },
};

}  // namespace variantkit
#endif
