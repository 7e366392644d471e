#include "operators.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A prime, so that no tile's size is a multiple of it and a kernel that takes the wrong row gets other numbers.
enum { PERIOD = 13 };

// ---- Inputs

Value batch_input(struct trial *trial, struct shape shape) {
    Value batch = random_input(trial, GGML_TYPE_F32, shape);
    FOR_ROWS(batch, row, plane) {
        if (row >= PERIOD) memcpy(row_of(batch, row, plane), row_of(batch, row - PERIOD, plane), row_bytes(batch));
    }
    return batch;
}

static bool repeats(Value value, int row, int plane) {
    return row >= PERIOD && memcmp(row_of(value, row, plane), row_of(value, row - PERIOD, plane), row_bytes(value)) == 0;
}

Value index_input(struct trial *trial, enum ggml_type type, int width, int height, int bound) {
    Value indices = blank_input(trial, type, (struct shape){width, height, 1});
    bool *is_taken = malloc((size_t)bound);
    for (int row = 0; row < height; row++) {
        memset(is_taken, false, (size_t)bound);
        for (int i = 0; i < width;) {
            const uint32_t index = random_below(&trial->seed, (uint32_t)bound);
            if (!is_taken[index]) row_of(indices, row, 0)[i++] = (float)index;
            is_taken[index] = true;
        }
    }
    free(is_taken);
    encode(type, number_count(indices), indices->numbers, indices->bytes);
    return indices;
}

Value mask_input(struct trial *trial, enum ggml_type type, int keys, int queries) {
    enum { FREE_CELLS = 9, HIDDEN_ONE_IN = 11 };
    Value mask = blank_input(trial, type, (struct shape){keys, queries, 1});
    for (int query = 0; query < queries; query++) {
        for (int key = 0; key < keys; key++) {
            const bool is_later = key >= keys - FREE_CELLS - 3 * (PERIOD - 1 - query % PERIOD);
            if (is_later || key % HIDDEN_ONE_IN == query % PERIOD) row_of(mask, query, 0)[key] = -INFINITY;
        }
    }
    encode(type, number_count(mask), mask->numbers, mask->bytes);
    return mask;
}

Value stretched(Value input, float factor, float offset) {
    for (size_t i = 0, count = number_count(input); i < count; i++) input->numbers[i] = offset + factor * input->numbers[i];
    return input;
}

// ---- Products

static float dot(const float *left, const float *right, int count) {
    enum { SUMS = 8 };  // several, so that one addition need not wait for the last
    float sums[SUMS] = {0}, total = 0;
    int done = 0;
    for (; done + SUMS <= count; done += SUMS) {
        for (int i = 0; i < SUMS; i++) sums[i] += left[done + i] * right[done + i];
    }
    for (; done < count; done++) total += left[done] * right[done];
    for (int i = 0; i < SUMS; i++) total += sums[i];
    return total;
}

static void multiply(Value matrices, int matrix, const float *column, float *out) {
    for (int row = 0; row < matrices->shape.height; row++) out[row] = dot(row_of(matrices, row, matrix), column, matrices->shape.width);
}

Value mul_mat(struct trial *trial, Value weights, Value batch) {
    const struct shape shape = {weights->shape.height, batch->shape.height, batch->shape.depth};
    Value out = new_result(trial, ggml_mul_mat(trial->graph, weights->tensor, batch->tensor), GGML_TYPE_F32, shape);
    FOR_ROWS(batch, row, plane) {
        if (repeats(batch, row, plane)) {
            memcpy(row_of(out, row, plane), row_of(out, row - PERIOD, plane), row_bytes(out));
        } else {
            multiply(weights, plane / (shape.depth / weights->shape.depth), row_of(batch, row, plane), row_of(out, row, plane));
        }
    }
    return out;
}

Value mul_mat_id(struct trial *trial, Value experts, Value batch, Value chosen) {
    const struct shape shape = {experts->shape.height, chosen->shape.width, batch->shape.depth};
    Tensor tensor = ggml_mul_mat_id(trial->graph, experts->tensor, batch->tensor, chosen->tensor);
    Value out = new_result(trial, tensor, GGML_TYPE_F32, shape);
    FOR_ROWS(out, slot, token) {
        const int expert = (int)row_of(chosen, token, 0)[slot];
        multiply(experts, expert, row_of(batch, slot % batch->shape.height, token), row_of(out, slot, token));
    }
    return out;
}

// A sink takes its share like any other score. The scores here are too small to overflow.
static void scores_to_shares(float *scores, int count, float factor, const float *mask, float sink) {
    double total = expf(sink);
    for (int i = 0; i < count; i++) total += scores[i] = expf(factor * scores[i] + (mask ? mask[i] : 0));
    for (int i = 0; i < count; i++) scores[i] /= (float)total;
}

Value flash_attention(struct trial *trial, Value queries, Value keys, Value values, Value mask, Value sinks, float factor) {
    Tensor tensor = ggml_flash_attn_ext(trial->graph, queries->tensor, keys->tensor, values->tensor, mask ? mask->tensor : NULL, factor, 0, 0);
    if (sinks) newer.flash_attn_ext_add_sinks(tensor, sinks->tensor);
    // llama always has a mask and asks for floats. whisper's encoder has none and leaves the precision to the device.
    if (mask && newer.flash_attn_ext_set_prec) newer.flash_attn_ext_set_prec(tensor, GGML_PREC_F32);
    const int width = values->shape.width, key_count = keys->shape.height;
    Value out = new_result(trial, tensor, GGML_TYPE_F32, (struct shape){width, queries->shape.depth, queries->shape.height});
    float *shares = malloc((size_t)key_count * sizeof *shares);
    FOR_ROWS(queries, query, head) {
        float *sum = row_of(out, head, query);
        if (repeats(queries, query, head) && (!mask || repeats(mask, query, 0))) {
            memcpy(sum, row_of(out, head, query - PERIOD), row_bytes(out));
            continue;
        }
        const int shared_head = head / (queries->shape.depth / keys->shape.depth);
        multiply(keys, shared_head, row_of(queries, query, head), shares);
        scores_to_shares(shares, key_count, factor, mask ? row_of(mask, query, 0) : NULL, sinks ? sinks->numbers[head] : -INFINITY);
        for (int key = 0; key < key_count; key++) {
            const float *value = row_of(values, key, shared_head), share = shares[key];
            for (int i = 0; i < width; i++) sum[i] += share * value[i];
        }
    }
    free(shares);
    return out;
}

// ---- Numbers and rows

static float evaluate(enum function function, float x) {
    switch (function) {
        case GELU: return x / (1 + expf(-1.59576912f * (x + 0.044715f * x * x * x)));
        case SILU: return x / (1 + expf(-x));
        case RELU: return x > 0 ? x : 0;
        case SIGMOID: return 1 / (1 + expf(-x));
        case TANH: return tanhf(x);
        case SQUARE: return x * x;
        default: return sqrtf(x);
    }
}

Value apply(struct trial *trial, enum function function, Value input) {
    Tensor (*const nodes[])(Context, Tensor) = {ggml_gelu, ggml_silu, ggml_relu, ggml_sigmoid, ggml_tanh, ggml_sqr, ggml_sqrt};
    Value out = result_like(trial, nodes[function](trial->graph, input->tensor), input);
    for (size_t i = 0; i < number_count(out); i++) out->numbers[i] = evaluate(function, input->numbers[i]);
    return out;
}

Value gate(struct trial *trial, enum function function, Value gates, Value input) {
    Tensor (*const node)(Context, Tensor, Tensor) = function == GELU ? newer.geglu_split : newer.swiglu_split;
    if (!node) return combine(trial, MULTIPLY, apply(trial, function, gates), input);
    Value out = result_like(trial, node(trial->graph, gates->tensor, input->tensor), input);
    for (size_t i = 0; i < number_count(out); i++) out->numbers[i] = evaluate(function, gates->numbers[i]) * input->numbers[i];
    return out;
}

Value combine(struct trial *trial, enum arithmetic arithmetic, Value left, Value right) {
    Tensor (*const nodes[])(Context, Tensor, Tensor) = {ggml_add, ggml_mul, ggml_div};
    Value out = result_like(trial, nodes[arithmetic](trial->graph, left->tensor, right->tensor), left);
    FOR_ROWS(out, row, plane) {
        const float *a = row_of(left, row, plane), *b = row_of(right, row % right->shape.height, plane % right->shape.depth);
        float *result = row_of(out, row, plane);
        for (int i = 0; i < out->shape.width; i++) {
            const float other = b[right->shape.width == 1 ? 0 : i];
            result[i] = arithmetic == ADD ? a[i] + other : arithmetic == MULTIPLY ? a[i] * other : a[i] / other;
        }
    }
    return out;
}

Value add_id(struct trial *trial, Value input, Value biases, Value chosen) {
    Value out = same_numbers(result_like(trial, newer.add_id(trial->graph, input->tensor, biases->tensor, chosen->tensor), input), input);
    FOR_ROWS(out, slot, token) {
        const float *bias = row_of(biases, (size_t)row_of(chosen, token, 0)[slot], 0);
        for (int i = 0; i < out->shape.width; i++) row_of(out, slot, token)[i] += bias[i];
    }
    return out;
}

Value scale(struct trial *trial, Value input, float factor) {
    return stretched(same_numbers(result_like(trial, ggml_scale(trial->graph, input->tensor, factor), input), input), factor, 0);
}

Value clamp(struct trial *trial, Value input, float lowest, float highest) {
    Value out = result_like(trial, ggml_clamp(trial->graph, input->tensor, lowest, highest), input);
    for (size_t i = 0; i < number_count(out); i++) out->numbers[i] = fminf(fmaxf(input->numbers[i], lowest), highest);
    return out;
}

static float sum_of(const float *numbers, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += numbers[i];
    return (float)sum;
}

Value normalise(struct trial *trial, Value input, bool centred) {
    const float epsilon = 1e-5f;
    const int width = input->shape.width;
    Value out = same_numbers(result_like(trial, (centred ? ggml_norm : ggml_rms_norm)(trial->graph, input->tensor, epsilon), input), input);
    FOR_ROWS(out, row, plane) {
        float *numbers = row_of(out, row, plane);
        const float mean = centred ? sum_of(numbers, width) / (float)width : 0;
        for (int i = 0; i < width; i++) numbers[i] -= mean;
        const float size = sqrtf(dot(numbers, numbers, width) / (float)width + epsilon);
        for (int i = 0; i < width; i++) numbers[i] /= size;
    }
    return out;
}

Value soft_max(struct trial *trial, Value input, Value mask, float factor) {
    Tensor tensor = ggml_soft_max_ext(trial->graph, input->tensor, mask ? mask->tensor : NULL, factor, 0);
    Value out = same_numbers(result_like(trial, tensor, input), input);
    FOR_ROWS(out, row, plane) {
        scores_to_shares(row_of(out, row, plane), out->shape.width, factor, mask ? row_of(mask, row, 0) : NULL, -INFINITY);
    }
    return out;
}

Value sum_rows(struct trial *trial, Value input) {
    const struct shape shape = {1, input->shape.height, input->shape.depth};
    Value out = new_result(trial, ggml_sum_rows(trial->graph, input->tensor), GGML_TYPE_F32, shape);
    FOR_ROWS(out, row, plane) *row_of(out, row, plane) = sum_of(row_of(input, row, plane), input->shape.width);
    return out;
}

// No two numbers in a row may be equal, since devices break ties differently.
Value argsort(struct trial *trial, Value input) {
    Value out = new_result(trial, ggml_argsort(trial->graph, input->tensor, GGML_SORT_ORDER_DESC), GGML_TYPE_I32, input->shape);
    FOR_ROWS(out, row, plane) {
        const float *numbers = row_of(input, row, plane);
        for (int i = 0; i < out->shape.width; i++) {
            int larger = 0;
            for (int other = 0; other < out->shape.width; other++) larger += numbers[other] > numbers[i];
            row_of(out, row, plane)[larger] = (float)i;
        }
    }
    return out;
}

Value rope(struct trial *trial, Value heads, Value positions, Value divisors, enum pairing pairing) {
    const float base = 10000;
    const int width = heads->shape.width;
    Tensor tensor = ggml_rope_ext(trial->graph, heads->tensor, positions->tensor, divisors ? divisors->tensor : NULL, width,
                                  (int)pairing, 0, base, 1, 0, 1, 0, 0);
    Value out = result_like(trial, tensor, heads);
    for (int pair = 0; pair < width / 2; pair++) {
        const int first = pairing == HALVES ? pair : 2 * pair, second = first + (pairing == HALVES ? width / 2 : 1);
        const float frequency = powf(base, -2.0f * (float)pair / (float)width) / (divisors ? divisors->numbers[pair] : 1);
        FOR_ROWS(out, head, token) {
            const float *in = row_of(heads, head, token), angle = positions->numbers[token] * frequency;
            row_of(out, head, token)[first] = in[first] * cosf(angle) - in[second] * sinf(angle);
            row_of(out, head, token)[second] = in[first] * sinf(angle) + in[second] * cosf(angle);
        }
    }
    return out;
}
