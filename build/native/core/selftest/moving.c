// The operators that only move numbers. Rounding to a narrower type is not worked out, and counts towards the error.
#include <string.h>

#include "operators.h"

Value get_rows(struct trial *trial, Value table, Value rows) {
    const struct shape shape = {table->shape.width, rows->shape.width, rows->shape.height};
    Value out = new_result(trial, ggml_get_rows(trial->graph, table->tensor, rows->tensor), GGML_TYPE_F32, shape);
    FOR_ROWS(out, row, plane) memcpy(row_of(out, row, plane), row_of(table, (size_t)row_of(rows, plane, 0)[row], plane), row_bytes(out));
    return out;
}

Value set_rows(struct trial *trial, Value table, Value input, Value rows) {
    Tensor tensor = newer.set_rows(trial->graph, table->tensor, input->tensor, rows->tensor);
    Value out = same_numbers(new_result(trial, tensor, table->type, table->shape), table);
    FOR_ROWS(input, row, plane) memcpy(row_of(out, (size_t)rows->numbers[row], plane), row_of(input, row, plane), row_bytes(out));
    return out;
}

Value convert(struct trial *trial, Value input, enum ggml_type type) {
    Tensor target = ggml_new_tensor_3d(trial->graph, type, input->shape.width, input->shape.height, input->shape.depth);
    return same_numbers(new_result(trial, ggml_cpy(trial->graph, input->tensor, target), type, input->shape), input);
}

Value duplicate(struct trial *trial, Value input) {
    return same_numbers(result_like(trial, ggml_dup(trial->graph, input->tensor), input), input);
}

Value contiguous(struct trial *trial, Value input) {
    return same_numbers(new_result(trial, ggml_cont(trial->graph, input->tensor), input->type, input->shape), input);
}

Value reshape(struct trial *trial, Value input, struct shape shape) {
    Tensor tensor = ggml_reshape_3d(trial->graph, input->tensor, shape.width, shape.height, shape.depth);
    return same_numbers(new_result(trial, tensor, input->type, shape), input);
}

Value transpose(struct trial *trial, Value input) {
    const struct shape shape = {input->shape.height, input->shape.width, input->shape.depth};
    Value out = new_result(trial, ggml_permute(trial->graph, input->tensor, 1, 0, 2, 3), input->type, shape);
    FOR_ROWS(out, row, plane) {
        for (int i = 0; i < shape.width; i++) row_of(out, row, plane)[i] = row_of(input, i, plane)[row];
    }
    return out;
}

Value swap_rows_and_planes(struct trial *trial, Value input) {
    const struct shape shape = {input->shape.width, input->shape.depth, input->shape.height};
    Value out = new_result(trial, ggml_permute(trial->graph, input->tensor, 0, 2, 1, 3), input->type, shape);
    FOR_ROWS(out, row, plane) memcpy(row_of(out, row, plane), row_of(input, plane, row), row_bytes(out));
    return out;
}

Value append_rows(struct trial *trial, Value first, Value second) {
    const struct shape shape = {first->shape.width, first->shape.height + second->shape.height, 1};
    Value out = same_numbers(new_result(trial, ggml_concat(trial->graph, first->tensor, second->tensor, 1), first->type, shape), first);
    memcpy(row_of(out, first->shape.height, 0), second->numbers, number_count(second) * sizeof(float));
    return out;
}

Value im2col(struct trial *trial, Value kernel, Value signal, int stride, enum ggml_type type) {
    const int taps = kernel->shape.width, padding = taps / 2, length = signal->shape.width;
    Tensor tensor = ggml_im2col(trial->graph, kernel->tensor, signal->tensor, stride, 0, padding, 0, 1, 0, false, type);
    Value out = new_result(trial, tensor, type, (struct shape){taps * signal->shape.height, (length - 1) / stride + 1, 1});
    FOR_ROWS(out, position, plane) {
        for (int i = 0; i < out->shape.width; i++) {
            const int at = position * stride - padding + i % taps;
            if (at >= 0 && at < length) row_of(out, position, plane)[i] = row_of(signal, i / taps, 0)[at];
        }
    }
    return out;
}
