// What the kernels for a matrix product share. Each row of the weights meets each column of the batch.
#pragma once

#include "kernel.h"
#include "tiles.h"

namespace variantkit {

// One matrix of weights, as a model's layers have. Products with a stack of matrices are left to ggml.
inline bool is_plain_product(const ggml_tensor &op) {
    if (op.op != GGML_OP_MUL_MAT) return false;
    const ggml_tensor &weights = *op.src[0], &batch = *op.src[1];
    return uses_at_most(op, 2, 1) && has_rows_of(weights, weights.type) && ggml_nrows(&weights) == weights.ne[1] &&
           weights.ne[0] > 0 && ggml_is_contiguous(&batch) && op.type == GGML_TYPE_F32 && ggml_is_contiguous(&op);
}

inline int64_t columns_in(const ggml_tensor &op) { return ggml_nrows(op.src[1]); }
inline float *result_column(const ggml_tensor &op, int64_t column) { return (float *)op.data + column * op.ne[0]; }

// Calls `multiply(first, count)` for each group of rows. A thread takes consecutive groups, which are quicker to read.
template <class Multiply>
void for_groups_of_rows(const ggml_tensor &op, const Team &team, int group, const Multiply &multiply) {
    constexpr int64_t MOST_JOBS_PER_THREAD = 8, FEWEST_JOB_BYTES = 128 << 10;
    const int64_t rows = op.ne[0], bytes_per_thread = rows * op.src[0]->nb[1] / team.size();
    const int64_t jobs =
        team.size() * std::clamp<int64_t>(bytes_per_thread / FEWEST_JOB_BYTES, 1, MOST_JOBS_PER_THREAD);
    const int64_t job_rows = rounded_up(pieces_in(rows, jobs), group);
    team.queue(pieces_in(rows, job_rows), [&](int64_t job) {
        const int64_t end = std::min(rows, (job + 1) * job_rows);
        for (int64_t first = job * job_rows; first < end; first += group) {
            multiply(first, std::min<int64_t>(group, end - first));
        }
    });
}

// A panel's rows and a run of columns. Past the last row of the weights, the last is repeated.
struct PanelJob {
    int64_t first_row, first_column;
    int rows, columns;

    int64_t row(int place) const { return first_row + std::min(place, rows - 1); }
};

constexpr int MOST_JOB_COLUMNS = 48 * TILE_COLUMNS;
using JobSums = Slice[MOST_JOB_COLUMNS];

// `add_products(job)` adds into `sums`, which start at zero.
template <class AddProducts>
void multiply_by_panels(const ggml_tensor &op, const Team &team, JobSums &sums, const AddProducts &add_products) {
    constexpr int JOBS_PER_THREAD = 3, FEWEST_JOB_COLUMNS = 8 * TILE_COLUMNS;
    const int64_t rows = op.ne[0], columns = columns_in(op), panels = pieces_in(rows, PANEL_ROWS);
    // Each run has to fill its panel again, so runs are made as long as they can be without leaving a thread idle.
    const int64_t to_keep_busy =
        std::min(pieces_in(JOBS_PER_THREAD * team.size(), panels), columns / FEWEST_JOB_COLUMNS);
    const int64_t runs = std::max(to_keep_busy, pieces_in(columns, MOST_JOB_COLUMNS));
    const int64_t run_length = rounded_up(pieces_in(columns, runs), TILE_COLUMNS);
    team.queue(panels * pieces_in(columns, run_length), [&](int64_t number) {
        PanelJob job;
        job.first_row = number % panels * PANEL_ROWS;
        job.first_column = number / panels * run_length;
        job.rows = std::min<int64_t>(PANEL_ROWS, rows - job.first_row);
        job.columns = std::min(run_length, columns - job.first_column);
        memset(sums, 0, rounded_up(job.columns, TILE_COLUMNS) * sizeof(Slice));
        add_products(job);
        for (int c = 0; c < job.columns; c++) {
            memcpy(result_column(op, job.first_column + c) + job.first_row, sums[c], job.rows * sizeof(float));
        }
    });
}

}  // namespace variantkit
