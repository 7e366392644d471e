#include "versions.h"

#include <string.h>

#include "../../os/os.h"

struct newer_functions newer;

static void *find_function(const char *name) {
    static void *program;
    if (!program) program = os_open_library(NULL, OS_BIND_LAZILY);  // the program and all that it links
    return os_find_symbol(program, name);
}

bool has_function(const char *name) { return find_function(name); }

#define FIND(name) memcpy(&newer.name, &(void *){find_function("ggml_" #name)}, sizeof newer.name)

void find_newer_functions(void) {
    FIND(set_rows);
    FIND(add_id);
    FIND(swiglu_split);
    FIND(geglu_split);
    FIND(flash_attn_ext_add_sinks);
    FIND(backend_sched_new);
    // GGML_PREC_F32 had another number until shortly before ggml_set_rows was added.
    if (newer.set_rows) FIND(flash_attn_ext_set_prec);
}

bool has_feature(ggml_backend_reg_t registry, const char *name) {
    typedef const struct feature { const char *name, *value; } *(*list_features)(ggml_backend_reg_t);
    const list_features list = (list_features)ggml_backend_reg_get_proc_address(registry, "ggml_backend_get_features");
    for (const struct feature *feature = list ? list(registry) : NULL; feature && feature->name; feature++) {
        if (strcmp(feature->name, name) == 0) return true;
    }
    return false;
}

#ifndef VARIANTKIT_WITHOUT_GGML_HEADERS

int count_types(void) { return GGML_TYPE_COUNT; }

ggml_backend_buffer_t map_tensor(ggml_backend_dev_t device, Tensor tensor, void *pages, size_t size) {
    struct ggml_backend_dev_props properties;
    ggml_backend_dev_get_props(device, &properties);
    if (!properties.caps.buffer_from_host_ptr) return NULL;
    ggml_backend_buffer_t buffer = ggml_backend_dev_buffer_from_host_ptr(device, pages, size, ggml_nbytes(tensor));
    if (buffer) ggml_backend_tensor_alloc(buffer, tensor, pages);
    return buffer;
}

#else

// No function says how many types there are, and asking about one too many reads past ggml's table.
int count_types(void) {
    enum { FIRST_LATER_TYPE = 39 };
    static const char *const LATER_TYPES[] = {"dequantize_row_mxfp4", "dequantize_row_nvfp4", "dequantize_row_q1_0",
                                              "dequantize_row_q2_0", "dequantize_row_f8_e4m3", NULL};
    int found = 0;
    while (LATER_TYPES[found] && has_function(LATER_TYPES[found])) found++;
    return found ? FIRST_LATER_TYPE + found : GGML_TYPE_TQ2_0 + 1;
}

// A device says whether it can map memory in a structure whose layout differs between versions.
ggml_backend_buffer_t map_tensor(ggml_backend_dev_t device, Tensor tensor, void *pages, size_t size) {
    (void)device, (void)tensor, (void)pages, (void)size;
    return NULL;
}

#endif
