// Attention for a few queries, as in generation and beam search. So that every thread has work, the keys are
// cut into spans, each with a softmax of its own, and the spans' results are then combined.
#include "attention.h"

namespace variantkit {
namespace {

class Spans {
public:
    explicit Spans(const ggml_tensor &op)
        : attention(op),
          length(rounded_up(pieces_in(attention.key_count, MOST_SPANS), SHORTEST_SPAN)),
          count(pieces_in(attention.key_count, length)),
          result_floats(attention.value_width + LANES) {}

    Scratch scratch() const {
        return {attention.bundles * count * attention.rows * result_floats * sizeof(float),
                (TILE_COLUMNS * length + WIDENED_KEYS * std::max(attention.key_width, attention.value_width)) *
                    sizeof(float)};
    }

    void compute(const Team &team) const {
        const int64_t tiles = pieces_in(attention.rows, TILE_COLUMNS);
        team.queue(attention.bundles * count * tiles, [&](int64_t job) {
            attend(team, job / tiles % attention.bundles, job / tiles / attention.bundles, job % tiles * TILE_COLUMNS);
        });
        team.wait_for_all();
        team.divide(attention.bundles * attention.rows,
                    [&](int64_t i) { combine(team, i / attention.rows, i % attention.rows); });
    }

private:
    static constexpr int MOST_SPANS = 16, SHORTEST_SPAN = 128, WIDENED_KEYS = 16;
    // A span's result for a row is its weighted sum of values, and then these two.
    enum { HIGHEST, TOTAL };

    float *result(const Team &team, int64_t bundle, int64_t span, int64_t row) const {
        return team.shared<float>() + ((bundle * count + span) * attention.rows + row) * result_floats;
    }

    void attend(const Team &team, int64_t bundle, int64_t span, int64_t first_row) const {
        const int rows = std::min<int64_t>(TILE_COLUMNS, attention.rows - first_row);
        const float *queries[TILE_COLUMNS];
        const half *masks[TILE_COLUMNS];
        float *scores[TILE_COLUMNS];
        for (int r = 0; r < rows; r++) {
            const Attention::Row row = attention.row(bundle, first_row + r);
            queries[r] = row.query;
            masks[r] = row.mask;
            scores[r] = team.own<float>() + r * length;
        }
        int64_t first = span * length, end = std::min(first + length, attention.key_count);
        while (first + LANES <= end && are_hidden(masks, rows, first, LANES)) first += LANES;
        while (first + LANES <= end && are_hidden(masks, rows, end - LANES, LANES)) end -= LANES;
        // The cells after the newest token hold an earlier request's data. Reading it could force every row to be
        // redone.
        while (first < end && are_hidden(masks, rows, end - 1, 1)) end--;
        const int keys = end - first;
        float *const results = result(team, bundle, span, first_row);
        const Cells cells{bundle, first, keys, team.own<float>() + TILE_COLUMNS * length};
        find_scores(scores, cells, queries, rows);
        for (int r = 0; r < rows; r++) {
            turn_into_shares(scores[r], masks[r] ? masks[r] + first : nullptr, keys,
                             results + r * result_floats + attention.value_width);
        }
        sum_values(results, cells, scores, rows);
    }

    // Halves are read in place. Those of a quantised cache are turned into floats in `wide`, a few at a time.
    struct Cells {
        int64_t bundle, first;
        int count;
        float *wide;
    };

    void find_scores(float *const *scores, const Cells &cells, const float *const *queries, int rows) const {
        if (!attention.is_quantised()) {
            return dot_products(scores[0], length, attention.keys(cells.bundle, cells.first, cells.count), queries,
                                rows);
        }
        const int width = attention.key_width;
        for (int done = 0; done < cells.count; done += WIDENED_KEYS) {
            attention.widen_keys(cells.wide, cells.bundle, cells.first + done,
                                 std::min(WIDENED_KEYS, cells.count - done));
            for (int r = 0; r < rows; r++) {
                // Scores past the last cell are overwritten later.
                for (int key = 0; key < WIDENED_KEYS; key += 4) {
                    floats sums[4] = {};
                    for (int i = 0; i < width; i += LANES) {
                        UNROLLED for (int k = 0; k < 4; k++) {
                            sums[k] += load(queries[r] + i) * load(cells.wide + (key + k) * width + i);
                        }
                    }
                    _mm_storeu_ps(scores[r] + done + key, sums_of(sums));
                }
            }
        }
    }

    void sum_values(float *results, const Cells &cells, const float *const *shares, int rows) const {
        if (!attention.is_quantised()) {
            return weighted_sums(results, result_floats, attention.values(cells.bundle, cells.first, cells.count),
                                 shares, rows);
        }
        const int width = attention.value_width;
        for (int r = 0; r < rows; r++) std::fill_n(results + r * result_floats, width, 0.0f);
        for (int done = 0; done < cells.count; done += WIDENED_KEYS) {
            const int count = std::min(WIDENED_KEYS, cells.count - done);
            attention.widen_values(cells.wide, cells.bundle, cells.first + done, count);
            for (int r = 0; r < rows; r++) {
                for (int i = 0; i < width; i += LANES) {
                    floats sum = {};
                    for (int key = 0; key < count; key++) {
                        sum += shares[r][done + key] * load(cells.wide + key * width + i);
                    }
                    store(results + r * result_floats + i, load(results + r * result_floats + i) + sum);
                }
            }
        }
    }

    void turn_into_shares(float *scores, const half *mask, int keys, float *summary) const {
        for (int key = 0; key < keys; key += LANES) {
            const floats bias = mask ? load_at_most(mask + key, keys - key) : floats{};
            store(scores + key, load(scores + key) * attention.scale + bias);
        }
        std::fill(scores + keys, scores + rounded_up(keys, LANES), -INFINITY);
        floats lanes = broadcast(LOWEST_SCORE), totals = {};
        for (int key = 0; key < keys; key += LANES) lanes = larger(lanes, load(scores + key));
        float highest = LOWEST_SCORE;
        for (int lane = 0; lane < LANES; lane++) highest = std::max(highest, float(lanes[lane]));
        for (int key = 0; key < keys; key += LANES) {
            const floats shares = exponentials(load(scores + key) - highest);
            store(scores + key, shares);
            totals += shares;
        }
        summary[HIGHEST] = highest;
        summary[TOTAL] = sum_of(totals);
    }

    void combine(const Team &team, int64_t bundle, int64_t row) const {
        const int width = attention.value_width;
        const float *results[MOST_SPANS];
        const Attention::Row finished = attention.row(bundle, row);
        float highest = std::max(finished.sink, LOWEST_SCORE), weights[MOST_SPANS];
        for (int span = 0; span < count; span++) {
            results[span] = result(team, bundle, span, row);
            highest = std::max(highest, results[span][width + HIGHEST]);
        }
        float total = exponentials(broadcast(finished.sink - highest))[0];
        for (int span = 0; span < count; span++) {
            weights[span] = exponentials(broadcast(results[span][width + HIGHEST] - highest))[0];
            total += weights[span] * results[span][width + TOTAL];
        }
        for (int i = 0; i < width; i += LANES) {
            floats sum = {};
            for (int span = 0; span < count; span++) sum += weights[span] * load(results[span] + i);
            store(finished.out + i, sum / total);
        }
        attention.redo_unless_finite(bundle, finished);
    }

    const Attention attention;
    const int64_t length, count;
    const int result_floats;
};

}  // namespace

const Kernel ROW_ATTENTION = {
    "rows",
    [](const ggml_tensor &op) { return Attention::is_plain(op) && op.src[0]->ne[1] < FEWEST_PANEL_QUERIES; },
    [](const ggml_tensor &op) { return Spans(op).scratch(); },
    [](const ggml_tensor &op, const Team &team) { Spans(op).compute(team); },
};

}  // namespace variantkit
