// What the loader and the self-test use of ggml. In a core, it comes from the engine's own headers.
// The wheel's copies are built without any engine's source, so for them it is declared here.
#pragma once

#ifndef VARIANTKIT_WITHOUT_GGML_HEADERS
#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml.h"
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum ggml_type { GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_Q4_0, GGML_TYPE_Q8_0 = 8, GGML_TYPE_Q4_K = 12, GGML_TYPE_I32 = 26 };
enum ggml_status { GGML_STATUS_SUCCESS };
struct ggml_init_params { size_t mem_size; void *mem_buffer; bool no_alloc; };
typedef struct ggml_context *Context;
typedef struct ggml_tensor *Tensor;
typedef struct ggml_backend *ggml_backend_t;
typedef struct ggml_backend_reg *ggml_backend_reg_t;
typedef struct ggml_backend_device *ggml_backend_dev_t;
typedef struct ggml_backend_buffer *ggml_backend_buffer_t;
typedef struct ggml_backend_buffer_type *ggml_backend_buffer_type_t;
typedef ggml_backend_buffer_type_t *(*ggml_backend_dev_get_extra_bufts_t)(ggml_backend_dev_t);
typedef void (*ggml_backend_set_n_threads_t)(ggml_backend_t, int);

Context ggml_init(struct ggml_init_params);
void ggml_free(Context);
size_t ggml_nbytes(const struct ggml_tensor *);
int64_t ggml_nelements(const struct ggml_tensor *);
Tensor ggml_new_tensor_3d(Context, enum ggml_type, int64_t, int64_t, int64_t);
Tensor ggml_mul_mat(Context, Tensor, Tensor);
Tensor ggml_rms_norm(Context, Tensor, float);
Tensor ggml_soft_max_ext(Context, Tensor, Tensor, float, float);
Tensor ggml_rope(Context, Tensor, Tensor, int, int);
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
bool ggml_backend_dev_supports_op(ggml_backend_dev_t, const struct ggml_tensor *);
const char *ggml_backend_buft_name(ggml_backend_buffer_type_t);
ggml_backend_buffer_t ggml_backend_alloc_ctx_tensors_from_buft(Context, ggml_backend_buffer_type_t);
void ggml_backend_buffer_free(ggml_backend_buffer_t);
void ggml_backend_tensor_set(Tensor, const void *, size_t, size_t);
void ggml_backend_tensor_get(const struct ggml_tensor *, void *, size_t, size_t);
enum ggml_status ggml_backend_graph_compute(ggml_backend_t, struct ggml_cgraph *);
void ggml_backend_free(ggml_backend_t);
#endif
