// Attention for many queries, as in a prompt or an encoder. Each lane follows one row, so the running
// softmax needs no sums across lanes.
#include "attention.h"

namespace variantkit {
namespace {

constexpr int KEYS_AT_ONCE = 48;
static_assert(KEYS_AT_ONCE % LANES == 0 && KEYS_AT_ONCE % TILE_COLUMNS == 0);

// A panel of rows, on its way through the keys.
class Sweep {
public:
    static size_t bytes_for(const Attention &attention) {
        const int slices = KEYS_AT_ONCE + attention.key_width + output_slices(attention);
        return slices * sizeof(Slice) +
               KEYS_AT_ONCE * std::max(attention.key_width, attention.value_width) * sizeof(float);
    }

    Sweep(const Attention &attention, Slice *memory, int64_t bundle, int64_t first_row)
        : attention(attention),
          bundle(bundle),
          first_row(first_row),
          scores(memory),
          queries(scores + KEYS_AT_ONCE),
          outputs(queries + attention.key_width),
          wide(outputs[output_slices(attention)]) {
        for (int r = 0; r < PANEL_ROWS; r++) {
            const Attention::Row row = attention.row(bundle, std::min(first_row + r, attention.rows - 1));
            for (int i = 0; i < attention.key_width; i++) queries[i][r] = row.query[i] * attention.scale;
            masks[r] = row.mask;
            highest[r] = std::max(row.sink, LOWEST_SCORE);
            totals[r] = row.sink != -INFINITY;
        }
        memset(outputs, 0, output_slices(attention) * sizeof(Slice));
    }

    void attend_to(int64_t first_key, int keys) {
        if (are_hidden(masks, PANEL_ROWS, first_key, keys)) return;
        if (masks[0]) {
            fill_panel(scores, masks, first_key, keys);
        } else {
            memset(scores, 0, KEYS_AT_ONCE * sizeof(Slice));
        }
        attention.widen_keys(wide, bundle, first_key, keys);
        add_panel_products(scores, queries, attention.key_width, {wide, keys, attention.key_width, 1});
        for (int r = 0; r < PANEL_ROWS; r += LANES) turn_scores_into_shares(r, keys);
        attention.widen_values(wide, bundle, first_key, keys);
        add_panel_products(outputs, scores, keys, {wide, attention.value_width, 1, attention.value_width});
    }

    void write_results() const {
        for (int r = 0; r < std::min<int64_t>(PANEL_ROWS, attention.rows - first_row); r++) {
            const Attention::Row row = attention.row(bundle, first_row + r);
            const float factor = 1 / totals[r];
            for (int i = 0; i < attention.value_width; i++) row.out[i] = outputs[i][r] * factor;
            attention.redo_unless_finite(bundle, row);
        }
    }

private:
    static int output_slices(const Attention &attention) { return rounded_up(attention.value_width, TILE_COLUMNS); }

    // Shares are relative to the highest score so far, so a higher one shrinks what has been gathered.
    void turn_scores_into_shares(int r, int keys) {
        const floats before = load(highest + r);
        floats now = before;
        for (int key = 0; key < keys; key++) now = larger(now, load(scores[key] + r));
        floats added = {};
        for (int key = 0; key < keys; key++) {
            const floats shares = exponentials(load(scores[key] + r) - now);
            store(scores[key] + r, shares);
            added += shares;
        }
        const floats shrink = exponentials(before - now);
        for (int i = 0; i < attention.value_width; i++) store(outputs[i] + r, load(outputs[i] + r) * shrink);
        store(totals + r, load(totals + r) * shrink + added);
        store(highest + r, now);
    }

    const Attention &attention;
    const int64_t bundle, first_row;
    Slice *const scores, *const queries, *const outputs;
    float *const wide;
    const half *masks[PANEL_ROWS];
    Slice highest, totals;
};

bool has_many_queries(const ggml_tensor &op) {
    return Attention::is_plain(op) && op.src[0]->ne[1] >= FEWEST_PANEL_QUERIES;
}

Scratch sweep_scratch(const ggml_tensor &op) { return {0, Sweep::bytes_for(Attention(op))}; }

void attend_by_panels(const ggml_tensor &op, const Team &team) {
    const Attention attention(op);
    const int64_t panels = pieces_in(attention.rows, PANEL_ROWS);
    team.queue(attention.bundles * panels, [&](int64_t job) {
        // Later queries see more keys, and a long job should not be the last.
        Sweep sweep(attention, team.own<Slice>(), job / panels, (panels - 1 - job % panels) * PANEL_ROWS);
        for (int64_t key = 0; key < attention.key_count; key += KEYS_AT_ONCE) {
            sweep.attend_to(key, std::min<int64_t>(KEYS_AT_ONCE, attention.key_count - key));
        }
        sweep.write_results();
    });
}

}  // namespace

const Kernel PANEL_ATTENTION = {"panels", has_many_queries, sweep_scratch, attend_by_panels};

}  // namespace variantkit
