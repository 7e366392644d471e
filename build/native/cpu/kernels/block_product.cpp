// Products of many columns with Q8_0, Q5_0 or Q4_0 weights. With one row in each lane, a block's scale
// is applied once for all its 32 products, where ggml applies it once for every 4.
#if defined(__AVX2__) && defined(__F16C__)
#include "blocks.h"
#include "ggml-cpu.h"
#include "product.h"

namespace variantkit {
namespace {

constexpr int FEWEST_COLUMNS = 2 * TILE_COLUMNS;
constexpr int PANEL_BLOCKS = 32;
constexpr int WORDS = BLOCK_SIZE / 4, PANEL_VECTORS = PANEL_ROWS / LANES;

struct PanelBlock {
    bytes words[WORDS][PANEL_VECTORS];
    floats scales[PANEL_VECTORS];
};

struct BatchBlock {
    int32_t words[WORDS];
    float scale;
    int32_t correction;  // for the weights' zero
};

struct Memory {
    JobSums sums;
    PanelBlock panel[PANEL_BLOCKS];
};

// By ggml's own rounding, so that only the order of the sums differs from its result.
void quantise(BatchBlock *column, const float *values, int64_t blocks, int zero) {
    const ggml_from_float_t to_q8_0 = ggml_get_type_traits_cpu(GGML_TYPE_Q8_0)->from_float;
    block_q8_0 rounded[PANEL_BLOCKS];
    for (int64_t first = 0; first < blocks; first += PANEL_BLOCKS) {
        const int count = std::min<int64_t>(PANEL_BLOCKS, blocks - first);
        to_q8_0(values + first * BLOCK_SIZE, rounded, count * BLOCK_SIZE);
        for (int b = 0; b < count; b++) {
            const __m256i quants = _mm256_loadu_si256((const __m256i *)rounded[b].qs);
            const __m256i raised = _mm256_sad_epu8(quants ^ _mm256_set1_epi8(char(128)), __m256i{});
            BatchBlock &block = column[first + b];
            memcpy(block.words, &quants, sizeof quants);
            block.scale = _cvtsh_ss(rounded[b].d);
            block.correction = -zero * (raised[0] + raised[1] + raised[2] + raised[3] - 128 * BLOCK_SIZE);
        }
    }
}

template <class Format>
void fill_blocks(PanelBlock *panel, const ggml_tensor &weights, const PanelJob &job, int64_t start, int blocks) {
    for (int v = 0; v < PANEL_VECTORS; v++) {
        half scales[PANEL_BLOCKS][LANES];
        __m256i quants[PANEL_BLOCKS][LANES];
        for (int lane = 0; lane < LANES; lane++) {
            for (int b = 0; b < blocks; b++) {
                const Unpacked block = Format::read(weights, job.row(v * LANES + lane), start + b);
                quants[b][lane] = block.quants;
                scales[b][lane] = block.scale;
            }
        }
        for (int b = 0; b < blocks; b++) {
            floats words[WORDS];
            UNROLLED for (int w = 0; w < WORDS; w++) words[w] = load((const float *)quants[b] + w * LANES);
            transpose(words);
            UNROLLED for (int w = 0; w < WORDS; w++) panel[b].words[w][v] = (bytes)words[w];
            panel[b].scales[v] = load(scales[b]);
        }
    }
}

template <class Format>
INLINE void add_tile(Slice *sums, const PanelBlock &block, int first, const BatchBlock *const *columns, int place) {
    ints tile[TILE_COLUMNS][TILE_VECTORS];
    UNROLLED for (int c = 0; c < TILE_COLUMNS; c++) {
        const ints start = ints{} + (SUMS_IN_SHORTS<Format> ? 0 : columns[c][place].correction);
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
            const ints whole = SUMS_IN_SHORTS<Format> ? pair_sums((bytes)tile[c][v]) + column.correction : tile[c][v];
            float *const out = sums[c] + (first + v) * LANES;
            store(out, load(out) + WIDEST(cvtepi32_ps)((bytes)whole) * (block.scales[first + v] * column.scale));
        }
    }
}

template <class Format>
void multiply(const ggml_tensor &op, const Team &team) {
    const ggml_tensor &weights = *op.src[0];
    const int64_t width = weights.ne[0] / BLOCK_SIZE;
    BatchBlock *const batch = team.shared<BatchBlock>();
    team.divide(columns_in(op), [&](int64_t c) { quantise(batch + c * width, row_of<float>(*op.src[1], c), width, Format::ZERO); });
    Memory &memory = *team.own<Memory>();
    multiply_by_panels(op, team, memory.sums, [&](const PanelJob &job) {
        for (int64_t start = 0; start < width; start += PANEL_BLOCKS) {
            const int blocks = std::min<int64_t>(PANEL_BLOCKS, width - start);
            fill_blocks<Format>(memory.panel, weights, job, start, blocks);
            for (int first = 0; first < job.columns; first += TILE_COLUMNS) {
                const BatchBlock *columns[TILE_COLUMNS];
                for (int c = 0; c < TILE_COLUMNS; c++) {
                    columns[c] = batch + (job.first_column + std::min(first + c, job.columns - 1)) * width + start;
                }
                for (int b = 0; b < blocks; b++) {
                    for (int v = 0; v < PANEL_VECTORS; v += TILE_VECTORS) add_tile<Format>(memory.sums + first, memory.panel[b], v, columns, b);
                }
            }
        }
    });
}

bool is_repacked(const ggml_tensor &weights) {
    return weights.buffer && strcmp(ggml_backend_buffer_name(weights.buffer), "CPU_REPACK") == 0;
}

decltype(Kernel::compute) multiplier_for(const ggml_tensor &weights) {
    if (weights.extra) return weights.type == GGML_TYPE_Q4_0 && is_repacked(weights) ? multiply<RepackedQ4_0> : nullptr;
    switch (weights.type) {
        case GGML_TYPE_Q8_0: return multiply<Q8_0>;
        case GGML_TYPE_Q5_0: return multiply<Q5_0>;
        case GGML_TYPE_Q4_0: return multiply<Q4_0>;
        default: return nullptr;
    }
}

bool accepts(const ggml_tensor &op) {
    return is_plain_product(op) && op.src[1]->type == GGML_TYPE_F32 && columns_in(op) >= FEWEST_COLUMNS &&
           multiplier_for(*op.src[0]);
}

Scratch scratch(const ggml_tensor &op) { return {ggml_nelements(op.src[1]) / BLOCK_SIZE * sizeof(BatchBlock), sizeof(Memory)}; }

}  // namespace

const Kernel BLOCK_PANEL_PRODUCT = {
    accepts, scratch, [](const ggml_tensor &op, const Team &team) { multiplier_for(*op.src[0])(op, team); }};

}  // namespace variantkit
#endif
