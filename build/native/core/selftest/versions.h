// What differs between versions of ggml. The wheel's self-test runs with whichever version a package brings.
#pragma once

#include "../ggml_api.h"

typedef struct ggml_context *Context;
typedef struct ggml_tensor *Tensor;

// Each is NULL if this ggml lacks it.
extern struct newer_functions {
    Tensor (*set_rows)(Context, Tensor, Tensor, Tensor);
    Tensor (*add_id)(Context, Tensor, Tensor, Tensor);
    Tensor (*swiglu_split)(Context, Tensor, Tensor);
    Tensor (*geglu_split)(Context, Tensor, Tensor);
    void (*flash_attn_ext_add_sinks)(Tensor, Tensor);
    void (*flash_attn_ext_set_prec)(Tensor, enum ggml_prec);
    // Its last argument is a later addition, which an older ggml ignores.
    ggml_backend_sched_t (*backend_sched_new)(ggml_backend_t *, ggml_backend_buffer_type_t *, int, size_t, bool, bool);
} newer;

void find_newer_functions(void);
bool has_function(const char *name);
int count_types(void);
// Whether a backend lists this among the features that it was built with.
bool has_feature(ggml_backend_reg_t registry, const char *name);

// Puts a tensor in memory of ours that the device reads in place, as it reads a mapped model file.
// Returns NULL if the device cannot do that.
ggml_backend_buffer_t map_tensor(ggml_backend_dev_t device, Tensor tensor, void *pages, size_t size);
