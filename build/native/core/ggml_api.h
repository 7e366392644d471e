// What the loader and the self-test use of ggml. In a core, it comes from the engine's own headers.
// The wheel's copies are built without any engine's source, so for them it is declared here.
// Packed binaries must have all of it. selftest/versions.c looks up the functions that only some versions of ggml have.
#pragma once

#ifndef VARIANTKIT_WITHOUT_GGML_HEADERS
#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml.h"
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum ggml_type {
    GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_Q4_0, GGML_TYPE_Q5_0 = 6, GGML_TYPE_Q8_0 = 8, GGML_TYPE_Q4_K = 12,
    GGML_TYPE_Q6_K = 14, GGML_TYPE_I32 = 26, GGML_TYPE_I64, GGML_TYPE_BF16 = 30, GGML_TYPE_TQ2_0 = 35,
};
enum ggml_status { GGML_STATUS_SUCCESS };
enum ggml_prec { GGML_PREC_F32 = 10 };
enum ggml_sort_order { GGML_SORT_ORDER_DESC = 1 };
enum ggml_backend_buffer_usage { GGML_BACKEND_BUFFER_USAGE_WEIGHTS = 1 };
enum { GGML_DEFAULT_GRAPH_SIZE = 2048 };
struct ggml_init_params { size_t mem_size; void *mem_buffer; bool no_alloc; };
struct ggml_type_traits {
    const char *type_name;
    int64_t blck_size, blck_size_interleave;
    size_t type_size;
    bool is_quantized;
    void (*to_float)(const void *, float *, int64_t);
    void (*from_float_ref)(const float *, void *, int64_t);
};
typedef struct ggml_context *Context;
typedef struct ggml_tensor *Tensor;
typedef struct ggml_backend *ggml_backend_t;
typedef struct ggml_backend_reg *ggml_backend_reg_t;
typedef struct ggml_backend_device *ggml_backend_dev_t;
typedef struct ggml_backend_buffer *ggml_backend_buffer_t;
typedef struct ggml_backend_buffer_type *ggml_backend_buffer_type_t;
typedef struct ggml_backend_sched *ggml_backend_sched_t;
typedef ggml_backend_buffer_type_t *(*ggml_backend_dev_get_extra_bufts_t)(ggml_backend_dev_t);
typedef void (*ggml_backend_set_n_threads_t)(ggml_backend_t, int);

Context ggml_init(struct ggml_init_params);
void ggml_free(Context);
size_t ggml_nbytes(const struct ggml_tensor *);
const struct ggml_type_traits *ggml_get_type_traits(enum ggml_type);
void ggml_set_input(Tensor);
void ggml_set_output(Tensor);
Tensor ggml_new_tensor_3d(Context, enum ggml_type, int64_t, int64_t, int64_t);
Tensor ggml_mul_mat(Context, Tensor, Tensor);
Tensor ggml_rms_norm(Context, Tensor, float);
Tensor ggml_soft_max_ext(Context, Tensor, Tensor, float, float);
Tensor ggml_norm(Context, Tensor, float);
Tensor ggml_rope_ext(Context, Tensor, Tensor, Tensor, int, int, int, float, float, float, float, float, float);
Tensor ggml_mul_mat_id(Context, Tensor, Tensor, Tensor);
Tensor ggml_get_rows(Context, Tensor, Tensor);
Tensor ggml_add(Context, Tensor, Tensor);
Tensor ggml_mul(Context, Tensor, Tensor);
Tensor ggml_div(Context, Tensor, Tensor);
Tensor ggml_scale(Context, Tensor, float);
Tensor ggml_clamp(Context, Tensor, float, float);
Tensor ggml_gelu(Context, Tensor);
Tensor ggml_silu(Context, Tensor);
Tensor ggml_relu(Context, Tensor);
Tensor ggml_sigmoid(Context, Tensor);
Tensor ggml_tanh(Context, Tensor);
Tensor ggml_sqr(Context, Tensor);
Tensor ggml_sqrt(Context, Tensor);
Tensor ggml_sum_rows(Context, Tensor);
Tensor ggml_argsort(Context, Tensor, enum ggml_sort_order);
Tensor ggml_concat(Context, Tensor, Tensor, int);
Tensor ggml_cpy(Context, Tensor, Tensor);
Tensor ggml_dup(Context, Tensor);
Tensor ggml_cont(Context, Tensor);
Tensor ggml_permute(Context, Tensor, int, int, int, int);
Tensor ggml_reshape_3d(Context, Tensor, int64_t, int64_t, int64_t);
Tensor ggml_im2col(Context, Tensor, Tensor, int, int, int, int, int, int, bool, enum ggml_type);
Tensor ggml_flash_attn_ext(Context, Tensor, Tensor, Tensor, Tensor, float, float, float);
struct ggml_cgraph *ggml_new_graph(Context);
void ggml_build_forward_expand(struct ggml_cgraph *, Tensor);
int ggml_graph_n_nodes(struct ggml_cgraph *);
Tensor ggml_graph_node(struct ggml_cgraph *, int);

void ggml_backend_load_all(void);
void ggml_backend_load_all_from_path(const char *);
ggml_backend_reg_t ggml_backend_load(const char *);
void ggml_backend_unload(ggml_backend_reg_t);
ggml_backend_reg_t ggml_backend_reg_by_name(const char *);
size_t ggml_backend_reg_dev_count(ggml_backend_reg_t);
ggml_backend_dev_t ggml_backend_reg_dev_get(ggml_backend_reg_t, size_t);
void *ggml_backend_reg_get_proc_address(ggml_backend_reg_t, const char *);
const char *ggml_backend_dev_name(ggml_backend_dev_t);
const char *ggml_backend_dev_description(ggml_backend_dev_t);
ggml_backend_t ggml_backend_dev_init(ggml_backend_dev_t, const char *);
ggml_backend_buffer_type_t ggml_backend_dev_buffer_type(ggml_backend_dev_t);
ggml_backend_buffer_type_t ggml_backend_dev_host_buffer_type(ggml_backend_dev_t);
bool ggml_backend_dev_supports_buft(ggml_backend_dev_t, ggml_backend_buffer_type_t);
bool ggml_backend_dev_supports_op(ggml_backend_dev_t, const struct ggml_tensor *);
const char *ggml_backend_buft_name(ggml_backend_buffer_type_t);
ggml_backend_buffer_t ggml_backend_alloc_ctx_tensors_from_buft(Context, ggml_backend_buffer_type_t);
void ggml_backend_buffer_set_usage(ggml_backend_buffer_t, enum ggml_backend_buffer_usage);
void ggml_backend_buffer_clear(ggml_backend_buffer_t, uint8_t);
void ggml_backend_buffer_free(ggml_backend_buffer_t);
void ggml_backend_tensor_set(Tensor, const void *, size_t, size_t);
void ggml_backend_tensor_get(const struct ggml_tensor *, void *, size_t, size_t);
void ggml_backend_tensor_set_async(ggml_backend_t, Tensor, const void *, size_t, size_t);
void ggml_backend_tensor_get_async(ggml_backend_t, const struct ggml_tensor *, void *, size_t, size_t);
void ggml_backend_tensor_copy(Tensor, Tensor);
void ggml_backend_tensor_copy_async(ggml_backend_t, ggml_backend_t, Tensor, Tensor);
void ggml_backend_synchronize(ggml_backend_t);
enum ggml_status ggml_backend_graph_compute(ggml_backend_t, struct ggml_cgraph *);
void ggml_backend_free(ggml_backend_t);
bool ggml_backend_sched_alloc_graph(ggml_backend_sched_t, struct ggml_cgraph *);
enum ggml_status ggml_backend_sched_graph_compute(ggml_backend_sched_t, struct ggml_cgraph *);
void ggml_backend_sched_free(ggml_backend_sched_t);
#endif
