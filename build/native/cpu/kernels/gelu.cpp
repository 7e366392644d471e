// GELU by its formula, a vector at a time. ggml rounds each value to a half and looks that up in a table.
#include <cfloat>

#include "kernel.h"
#include "vectors.h"

namespace variantkit {
namespace {

// The usual form, x/2 * (1 + tanh(u)), is also x / (1 + e^(-2u)).
INLINE floats gelu(floats x) {
    constexpr float ROOT_OF_2_OVER_PI = 0.79788456f, CUBIC = 0.044715f;
    const floats twice_u = (2 * ROOT_OF_2_OVER_PI) * x * (1 + CUBIC * x * x);
    const floats small = exponentials(-larger(twice_u, -twice_u));
    return (x < 0 ? larger(broadcast(-FLT_MAX), x) * small : x) / (1 + small);  // infinity times 0 would be NaN
}

bool is_plain_gelu(const ggml_tensor &op) {
    return op.op == GGML_OP_UNARY && ggml_get_unary_op(&op) == GGML_UNARY_OP_GELU && uses_at_most(op, 1, 1) &&
           has_rows_of(op, GGML_TYPE_F32) && has_rows_of(*op.src[0], GGML_TYPE_F32) && ggml_is_contiguous(&op) &&
           ggml_is_contiguous(op.src[0]) && ggml_nelements(&op) % LANES == 0;
}

void apply_gelu(const ggml_tensor &op, const Team &team) {
    const float *const in = (const float *)op.src[0]->data;
    float *const out = (float *)op.data;
    team.divide(ggml_nelements(&op) / LANES, [=](int64_t i) { store(out + i * LANES, gelu(load(in + i * LANES))); });
}

}  // namespace

const Kernel GELU = {"vectors", is_plain_gelu, [](const ggml_tensor &) { return Scratch{}; }, apply_gelu};

}  // namespace variantkit
