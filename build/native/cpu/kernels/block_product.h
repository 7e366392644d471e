// What the two kernels for quantised weights share: which weights they take, and the batch as bytes.
#pragma once

#include "blocks.h"
#include "ggml-cpu.h"
#include "product.h"

namespace variantkit {

constexpr int FEWEST_BLOCK_PANEL_COLUMNS = TILE_COLUMNS;
constexpr int WORDS = BLOCK_SIZE / 4;

// Calls `use` with the weights' format, if they have one of ours.
template <class Use>
bool with_format_of(const ggml_tensor &weights, const Use &use) {
    const auto used = [&](auto format) { return use(format), true; };
    const bool is_as_stored = !weights.extra;
    const bool is_repacked = !is_as_stored && strcmp(ggml_backend_buffer_name(weights.buffer), "CPU_REPACK") == 0;
    switch (weights.type) {
        case GGML_TYPE_Q8_0: return is_as_stored && used(Q8_0{});
        case GGML_TYPE_Q5_0: return is_as_stored && used(Q5_0{});
        case GGML_TYPE_Q4_0: return is_repacked ? used(RepackedQ4_0{}) : is_as_stored && used(Q4_0{});
        case GGML_TYPE_Q4_K: return is_repacked && used(RepackedQ4_K{});
        default: return false;
    }
}

inline bool is_block_product(const ggml_tensor &op) {
    return is_plain_product(op) && op.src[1]->type == GGML_TYPE_F32 && with_format_of(*op.src[0], [](auto) {});
}

struct BatchBlock {
    int32_t words[WORDS];
    float scale, sum;
    int32_t correction;  // for the weights' zero
};

inline size_t quantised_bytes(const ggml_tensor &batch) {
    return ggml_nelements(&batch) / BLOCK_SIZE * sizeof(BatchBlock);
}

// Rounded to Q8_0 by ggml's own code. It is ready once all threads have waited.
inline const BatchBlock *quantised(const ggml_tensor &batch, int zero, const Team &team) {
    constexpr int AT_ONCE = 16;
    const ggml_from_float_t to_q8_0 = ggml_get_type_traits_cpu(GGML_TYPE_Q8_0)->from_float;
    const int64_t blocks = ggml_nelements(&batch) / BLOCK_SIZE;
    team.divide(pieces_in(blocks, AT_ONCE), [&](int64_t piece) {
        const int64_t first = piece * AT_ONCE, count = std::min<int64_t>(AT_ONCE, blocks - first);
        block_q8_0 rounded[AT_ONCE];
        to_q8_0((const float *)batch.data + first * BLOCK_SIZE, rounded, count * BLOCK_SIZE);
        for (int b = 0; b < count; b++) {
            const __m256i quants = _mm256_loadu_si256((const __m256i *)rounded[b].qs);
            const __m256i raised = _mm256_sad_epu8(quants ^ _mm256_set1_epi8(char(128)), __m256i{});
            BatchBlock &block = team.shared<BatchBlock>()[first + b];
            memcpy(block.words, &quants, sizeof quants);
            block.scale = _cvtsh_ss(rounded[b].d);
            const int sum = raised[0] + raised[1] + raised[2] + raised[3] - 128 * BLOCK_SIZE;
            block.sum = block.scale * sum;
            block.correction = -zero * sum;
        }
    });
    return team.shared<BatchBlock>();
}

}  // namespace variantkit
