// What the kernels for a matrix product share. Each row of the weights meets each column of the batch.
#pragma once

#include "kernel.h"
#include "tiles.h"

namespace variantkit {

inline bool has_dense_sides(const ggml_tensor &op) {
    const ggml_tensor &weights = *op.src[0];
    return has_rows_of(weights, weights.type) && weights.ne[0] > 0 && ggml_is_contiguous(op.src[1]) &&
           op.type == GGML_TYPE_F32 && ggml_is_contiguous(&op);
}

// One matrix of weights, as a model's layers have. Products with a stack of matrices are left to ggml.
inline bool is_plain_product(const ggml_tensor &op) {
    return op.op == GGML_OP_MUL_MAT && uses_at_most(op, 2, 1) && has_dense_sides(op) &&
           ggml_nrows(op.src[0]) == op.src[0]->ne[1];
}

// A matrix for each expert, and a list of experts for each token.
inline bool is_product_of_experts(const ggml_tensor &op) {
    return op.op == GGML_OP_MUL_MAT_ID && uses_at_most(op, 3, 1) && has_dense_sides(op) &&
           has_rows_of(*op.src[2], GGML_TYPE_I32);
}

// For each matrix, on average.
inline int64_t columns_in(const ggml_tensor &op) { return ggml_nrows(&op) / op.src[0]->ne[2]; }

// One matrix of weights, and the columns of the batch that meet it.
struct Product {
    const ggml_tensor *op;
    int64_t matrix, columns;
    int32_t *chosen;  // columns of the result, or null for all

    template <class Element>
    const Element *row(int64_t number) const {
        return row_of<Element>(*op->src[0], number, matrix);
    }
    float *result(int64_t column) const { return (float *)op->data + (chosen ? chosen[column] : column) * op->ne[0]; }
    // A token's experts have a column of the batch each, or share one.
    int64_t input(int64_t column) const {
        if (!chosen) return column;
        const int32_t experts = op->ne[1], inputs = op->src[1]->ne[1];
        return chosen[column] / experts * inputs + chosen[column] % experts % inputs;
    }
};

// An operator's products: one, or one for each expert in use. Each thread works them out, which is quicker than to
// wait.
class Products {
public:
    static size_t bytes_for(const ggml_tensor &op) {
        return op.src[0]->ne[2] * sizeof(Product) + (op.src[2] ? ggml_nrows(&op) * sizeof(int32_t) : 0);
    }

    Products(const ggml_tensor &op, const Team &team, void *memory) : op(op), all((Product *)memory) {
        if (op.src[2]) {
            sort_by_expert(*op.src[2], team);
        } else {
            all[count++] = {&op, 0, most_columns = ggml_nrows(&op), nullptr};
        }
    }

    const ggml_tensor &op;
    Product *const all;
    int64_t count = 0, most_columns = 0;

private:
    static constexpr int32_t NO_EXPERT = -1;  // its result is zero

    void sort_by_expert(const ggml_tensor &choices, const Team &team) {
        const int64_t experts = op.src[0]->ne[2];
        for (int64_t expert = 0; expert < experts; expert++) all[expert] = {&op, expert, 0, nullptr};
        for (int64_t token = 0; token < choices.ne[1]; token++) {
            for (int64_t place = 0; place < choices.ne[0]; place++) {
                const int32_t expert = row_of<int32_t>(choices, token)[place];
                GGML_ASSERT(expert >= NO_EXPERT && expert < experts);
                if (expert != NO_EXPERT) all[expert].columns++;
            }
        }
        int32_t *next = (int32_t *)(all + experts);
        for (Product *each = all; each < all + experts; each++) {
            most_columns = std::max(most_columns, each->columns);
            each->chosen = next;
            next += each->columns;
            each->columns = 0;
        }
        for (int64_t token = 0, column = 0; token < choices.ne[1]; token++) {
            for (int64_t place = 0; place < choices.ne[0]; place++, column++) {
                const int32_t expert = row_of<int32_t>(choices, token)[place];
                if (expert != NO_EXPERT) {
                    all[expert].chosen[all[expert].columns++] = column;
                } else if (team.is_first()) {
                    std::fill_n((float *)op.data + column * op.ne[0], op.ne[0], 0.0f);
                }
            }
        }
        count = std::remove_if(all, all + experts, [](const Product &each) { return !each.columns; }) - all;
    }
};

// Calls `multiply(product, first, count)` for each group of rows. A thread takes consecutive groups, which are quicker
// to read.
template <class Multiply>
void for_groups_of_rows(const Products &products, const Team &team, int group, const Multiply &multiply) {
    constexpr int64_t MOST_JOBS_PER_THREAD = 8, FEWEST_JOB_BYTES = 128 << 10;
    if (!products.count) return;
    const int64_t rows = products.op.ne[0];
    const int64_t bytes_per_thread = products.count * rows * products.op.src[0]->nb[1] / team.size();
    const int64_t jobs =
        team.size() * std::clamp<int64_t>(bytes_per_thread / FEWEST_JOB_BYTES, 1, MOST_JOBS_PER_THREAD);
    const int64_t job_rows = rounded_up(pieces_in(rows, pieces_in(jobs, products.count)), group);
    const int64_t jobs_each = pieces_in(rows, job_rows);
    team.queue(products.count * jobs_each, [&](int64_t job) {
        const int64_t start = job % jobs_each * job_rows, end = std::min(rows, start + job_rows);
        for (int64_t first = start; first < end; first += group) {
            multiply(products.all[job / jobs_each], first, std::min<int64_t>(group, end - first));
        }
    });
}

// A panel's rows and a run of columns. Past the last row of the weights, the last is repeated.
struct PanelJob {
    const Product &product;
    int64_t first_row, first_column;
    int rows, columns;

    int64_t row(int place) const { return first_row + std::min(place, rows - 1); }
};

constexpr int MOST_JOB_COLUMNS = 48 * TILE_COLUMNS;
using JobSums = Slice[MOST_JOB_COLUMNS];

// Prefetches a later panel's weights, a share at a time, so that its filling need not wait for memory.
class Readahead {
public:
    // The weights from `start` on, in a format that keeps `together` rows side by side.
    Readahead(const PanelJob &job, int64_t start, int64_t count, int together, int shares) {
        const ggml_tensor &weights = *job.product.op->src[0];
        next = job.product.row<char>(job.first_row) + ggml_row_size(weights.type, start) * together;
        length = ggml_row_size(weights.type, std::min(count, weights.ne[0] - start)) * together;
        step = weights.nb[1] * together;
        pieces = job.rows / together;
        lines_at_once = pieces_in(pieces * pieces_in(length, LINE), shares);
    }

    void ask_for_share() {
        for (int line = 0; line < lines_at_once && pieces; line++) {
            ask_for(next + done);
            if ((done += LINE) >= length) next += step, done = 0, pieces--;
        }
    }

private:
    static constexpr int LINE = 64;
    const char *next;
    int64_t length, step, pieces, lines_at_once, done = 0;
};

// `add_products(job, later_job)` adds into `sums`, which start at zero.
template <class AddProducts>
void multiply_by_panels(const Products &products, const Team &team, JobSums &sums, const AddProducts &add_products) {
    constexpr int JOBS_PER_THREAD = 3, FEWEST_JOB_COLUMNS = 8 * TILE_COLUMNS;
    if (!products.count) return;
    const int64_t rows = products.op.ne[0], columns = products.most_columns, panels = pieces_in(rows, PANEL_ROWS);
    const int64_t all_panels = products.count * panels;
    // Each run has to fill its panel again, so runs are made as long as they can be without leaving a thread idle.
    const int64_t to_keep_busy =
        std::min(pieces_in(JOBS_PER_THREAD * team.size(), all_panels), columns / FEWEST_JOB_COLUMNS);
    const int64_t runs = std::max(to_keep_busy, pieces_in(columns, MOST_JOB_COLUMNS));
    const int64_t run_length = rounded_up(pieces_in(columns, runs), TILE_COLUMNS);
    const int64_t jobs = all_panels * pieces_in(columns, run_length);
    const auto job_at = [&](int64_t number) -> PanelJob {
        const Product &product = products.all[number % all_panels / panels];
        const int64_t first_row = number % panels * PANEL_ROWS, first_column = number / all_panels * run_length;
        return {product, first_row, first_column, int(std::min<int64_t>(PANEL_ROWS, rows - first_row)),
                int(std::min(run_length, product.columns - first_column))};
    };
    team.queue_ahead(jobs, [&](int64_t number, int64_t later) {
        const PanelJob job = job_at(number);
        if (job.columns <= 0) return;
        memset(sums, 0, rounded_up(job.columns, TILE_COLUMNS) * sizeof(Slice));
        add_products(job, job_at(later < jobs ? later : number));
        for (int c = 0; c < job.columns; c++) {
            memcpy(job.product.result(job.first_column + c) + job.first_row, sums[c], job.rows * sizeof(float));
        }
    });
}

}  // namespace variantkit
