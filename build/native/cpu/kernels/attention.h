// A fused attention. The heads that share a head of keys are taken together:
// a "bundle" is one such head in one sequence, and its "rows" are each query in each head that uses it.
#pragma once

#include <cfloat>
#include <cmath>

#define GGML_COMMON_DECL_CPP
#include "ggml-common.h"
#include "kernel.h"
#include "tiles.h"

namespace variantkit {

constexpr int FEWEST_PANEL_QUERIES = 32;
constexpr half MASKED = 0xFC00;  // minus infinity
// Not -INFINITY, so that a row whose first keys are masked does not subtract one infinity from another.
constexpr float LOWEST_SCORE = -FLT_MAX;

INLINE void unpack(int8_t (&quants)[QK8_0], const block_q8_0 &block) { memcpy(quants, block.qs, sizeof quants); }
INLINE void unpack(int8_t (&quants)[QK4_0], const block_q4_0 &block) {
    for (int i = 0; i < QK4_0 / 2; i++)
        quants[i] = (block.qs[i] & 15) - 8, quants[i + QK4_0 / 2] = (block.qs[i] >> 4) - 8;
}

// Plain loops, which the compiler turns into this level's vectors. ggml's own are compiled for the oldest CPU.
template <class Block>
INLINE void widen_blocks(float *to, const Block *block, int width) {
    for (const float *const end = to + width; to < end; to += QK8_0, block++) {
        int8_t quants[QK8_0];
        unpack(quants, *block);
        const float scale = broadcast_half(block->d)[0];
        for (int i = 0; i < QK8_0; i++) to[i] = scale * quants[i];
    }
}

class Attention {
    // A sink is a score that takes a share and has no value. Cells are the rows of a common cache that a sequence uses.
    enum { SINKS = 4, CELLS = 5, WIDEST_HEAD = 1024 };

public:
    // ALiBi and soft caps are left to ggml.
    static bool is_plain(const ggml_tensor &op) {
        enum { MAX_BIAS = 1, SOFT_CAP = 2, PRECISION = 3 };
        if (op.op != GGML_OP_FLASH_ATTN_EXT || !uses_at_most(op, CELLS + 1, PRECISION + 1)) return false;
        const ggml_tensor &queries = *op.src[0], &keys = *op.src[1], &values = *op.src[2], *mask = op.src[3];
        const ggml_tensor *const sinks = op.src[SINKS], *const cells = op.src[CELLS];
        const int64_t caches = cells ? 1 : queries.ne[3];
        if (cells && !(has_rows_of(*cells, GGML_TYPE_I32) && mask && mask->ne[0] == cells->ne[0] &&
                       ggml_nrows(cells) == queries.ne[3]))
            return false;
        return !op.op_params[MAX_BIAS] && !op.op_params[SOFT_CAP] && has_rows_of(op, GGML_TYPE_F32) &&
               has_rows_of(queries, GGML_TYPE_F32) && is_readable(keys) && is_readable(values) &&
               (!mask || has_rows_of(*mask, GGML_TYPE_F16)) && (!sinks || has_rows_of(*sinks, GGML_TYPE_F32)) &&
               keys.ne[1] > 0 && keys.ne[2] == values.ne[2] && keys.ne[3] == caches && values.ne[3] == caches;
    }

    explicit Attention(const ggml_tensor &op)
        : key_width(op.src[1]->ne[0]),
          value_width(op.src[2]->ne[0]),
          key_count(op.src[CELLS] ? op.src[CELLS]->ne[0] : op.src[1]->ne[1]),
          key_heads(op.src[1]->ne[2]),
          sharing_heads(op.src[0]->ne[2] / key_heads),
          bundles(key_heads * op.src[0]->ne[3]),
          rows(sharing_heads * op.src[0]->ne[1]),
          op(op) {
        memcpy(&scale, op.op_params, sizeof scale);
    }

    struct Row {
        const float *query;
        const half *mask;  // null if there is none
        float *out;
        float sink;  // minus infinity if there is none
    };

    Row row(int64_t bundle, int64_t number) const {
        const int64_t query = number / sharing_heads, sequence = bundle / key_heads;
        const int64_t head = bundle % key_heads * sharing_heads + number % sharing_heads;
        const ggml_tensor *const mask = op.src[3];
        return {row_of<float>(*op.src[0], query, head, sequence),
                mask ? row_of<half>(*mask, query, head % mask->ne[2], sequence % mask->ne[3]) : nullptr,
                row_of<float>(op, head, query, sequence),
                op.src[SINKS] ? row_of<float>(*op.src[SINKS], 0)[head] : -INFINITY};
    }

    bool is_quantised() const { return op.src[1]->type != GGML_TYPE_F16 || op.src[2]->type != GGML_TYPE_F16; }
    HalfRows keys(int64_t bundle, int64_t first, int count) const { return cached(*op.src[1], bundle, first, count); }
    HalfRows values(int64_t bundle, int64_t first, int count) const { return cached(*op.src[2], bundle, first, count); }

    // These take a cache of any type.
    void widen_keys(float *to, int64_t bundle, int64_t first, int count) const {
        widen_rows(to, *op.src[1], bundle, first, count);
    }
    void widen_values(float *to, int64_t bundle, int64_t first, int count) const {
        widen_rows(to, *op.src[2], bundle, first, count);
    }

    // The kernels give a masked key a share of 0, but 0 times NaN or infinity is NaN, and a masked cell may hold
    // whatever another request left there. So they pass each finished row here, and one that is not finite is
    // computed again without those cells. So is a row with every key masked, which they leave as 0 / 0.
    void redo_unless_finite(int64_t bundle, const Row &row) const {
        floats zeros = {};
        for (int i = 0; i < value_width; i += LANES) zeros += load(row.out + i) * 0;
        if (sum_of(zeros) != 0) attend_key_by_key(bundle, row);
    }

    const int key_width, value_width;
    const int64_t key_count, key_heads, sharing_heads, bundles, rows;
    float scale;

private:
    __attribute__((noinline)) void attend_key_by_key(int64_t bundle, const Row &row) const {
        float highest = std::max(row.sink, LOWEST_SCORE), total = row.sink != -INFINITY, wide[WIDEST_HEAD];
        bool sees_any = false;
        std::fill_n(row.out, value_width, 0.0f);
        for (int64_t key = 0; key < key_count; key++) {
            if (row.mask && row.mask[key] == MASKED) continue;
            sees_any = true;
            floats products = {};
            widen_keys(wide, bundle, key, 1);
            for (int i = 0; i < key_width; i += LANES) products += load(row.query + i) * load(wide + i);
            const float score = sum_of(products) * scale + (row.mask ? load_at_most(row.mask + key, 1)[0] : 0);
            const float shrink = score > highest ? expf(highest - score) : 1;
            const float share = score > highest ? 1 : expf(score - highest);
            widen_values(wide, bundle, key, 1);
            for (int i = 0; i < value_width; i += LANES)
                store(row.out + i, load(row.out + i) * shrink + load(wide + i) * share);
            total = total * shrink + share;
            highest = std::max(highest, score);
        }
        if (!sees_any) return;
        for (int i = 0; i < value_width; i += LANES) store(row.out + i, load(row.out + i) / total);
    }

    static bool is_readable(const ggml_tensor &cache) {
        const bool is_known =
            cache.type == GGML_TYPE_F16 || cache.type == GGML_TYPE_Q8_0 || cache.type == GGML_TYPE_Q4_0;
        return is_known && has_rows_of(cache, cache.type) && cache.ne[0] % LANES == 0 && cache.ne[0] <= WIDEST_HEAD;
    }

    HalfRows cached(const ggml_tensor &cache, int64_t bundle, int64_t first, int count) const {
        const int64_t head = bundle % key_heads, sequence = bundle / key_heads;
        const ggml_tensor *const cells = op.src[CELLS];
        return {cells ? row_of<half>(cache, 0, head) : row_of<half>(cache, first, head, sequence), count,
                int(cache.ne[0]), ptrdiff_t(cache.nb[1] / sizeof(half)),
                cells ? row_of<int32_t>(*cells, sequence) + first : nullptr};
    }

    __attribute__((noinline)) void widen_rows(float *to, const ggml_tensor &cache, int64_t bundle, int64_t first,
                                              int count) const {
        const HalfRows rows = cached(cache, bundle, first, count);
        const size_t row_bytes = ggml_row_size(cache.type, rows.width);
        for (int r = 0; r < count; r++, to += rows.width) {
            const half *const row = rows.row(r);
            for (size_t i = 0; i < row_bytes; i += 64) __builtin_prefetch((const char *)(row + count * rows.step) + i);
            if (cache.type == GGML_TYPE_F16) {
                for (int i = 0; i < rows.width; i += LANES) store(to + i, load(row + i));
            } else if (cache.type == GGML_TYPE_Q8_0) {
                widen_blocks(to, (const block_q8_0 *)row, rows.width);
            } else {
                widen_blocks(to, (const block_q4_0 *)row, rows.width);
            }
        }
    }

    const ggml_tensor &op;
};

// Whether these keys are masked in every one of the rows.
inline bool are_hidden(const half *const *masks, int rows, int64_t first_key, int keys) {
    for (int r = 0; r < rows; r++) {
        if (!masks[r]) return false;
        half differences = 0;
        for (int key = 0; key < keys; key++) differences |= masks[r][first_key + key] ^ MASKED;
        if (differences) return false;
    }
    return true;
}

}  // namespace variantkit
