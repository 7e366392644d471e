// A stand-in ggml backend. It computes with a CPU module beside it, under the name BACKEND.
// STANDIN_<BACKEND> in the environment picks a fault by name.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ggml-backend-impl.h"
#include "ggml-impl.h"

static struct ggml_backend_reg registry;
static struct ggml_backend_device device, *real;
static struct ggml_backend_buffer_type buffer_type;
static enum ggml_status (*real_compute)(ggml_backend_t, struct ggml_cgraph *);

static bool fault(const char *name) {
    const char *asked = getenv("STANDIN_" BACKEND);
    return asked && strcmp(asked, name) == 0;
}

static enum ggml_status compute(ggml_backend_t backend, struct ggml_cgraph *graph) {
    struct ggml_tensor *last = ggml_graph_node(graph, -1);
    if (fault("abort")) abort();
    if (fault("hang")) pause();
    const bool is_timed = last->op == GGML_OP_MUL_MAT && last->src[0]->ne[0] == 2048 && last->src[0]->ne[1] == 2048;
    if (fault("fast") && is_timed) return GGML_STATUS_SUCCESS;
    for (int i = 0; fault("slow") && is_timed && i < 3; i++) real_compute(backend, graph);
    for (int i = 0; fault("no-gelu") && i < graph->n_nodes; i++) {
        // Only for the 384 channels of whisper-tiny, so that the self-test passes.
        if (graph->nodes[i]->op == GGML_OP_UNARY && graph->nodes[i]->ne[1] == 384) GGML_ABORT("unsupported op 'GELU'");
    }
    const enum ggml_status status = real_compute(backend, graph);
    if (fault("wrong") && last->op == GGML_OP_RMS_NORM) ((float *)last->data)[0] += 10;
    return status;
}

static const char *backend_name(ggml_backend_t unused) { return BACKEND "0"; }

static ggml_backend_t start(ggml_backend_dev_t unused, const char *parameters) {
    ggml_backend_t backend = real->iface.init_backend(real, parameters);
    void (*set_threads)(ggml_backend_t, int) = real->reg->iface.get_proc_address(real->reg, "ggml_backend_set_n_threads");
    set_threads(backend, 1);
    real_compute = backend->iface.graph_compute;
    backend->iface.graph_compute = compute;
    backend->iface.get_name = backend_name;
    backend->device = &device;
    return backend;
}

static bool supports(ggml_backend_dev_t unused, const struct ggml_tensor *op) {
    return !(fault("missing") && op->op == GGML_OP_IM2COL) && real->iface.supports_op(real, op);
}

static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
    buffer->buft = type;
    return buffer;
}

static const char *buffer_name(ggml_backend_buffer_type_t unused) { return fault("unused") ? "CPU" : BACKEND "0"; }
static ggml_backend_buffer_type_t own_buffers(ggml_backend_dev_t unused) { return &buffer_type; }
static const char *device_name(ggml_backend_dev_t unused) { return BACKEND "0"; }
static const char *description(ggml_backend_dev_t unused) { return getenv("STANDIN_NAME") ?: "Stand-in GPU"; }
static enum ggml_backend_dev_type kind(ggml_backend_dev_t unused) { return strcmp(BACKEND, "CPU") ? GGML_BACKEND_DEVICE_TYPE_GPU : GGML_BACKEND_DEVICE_TYPE_CPU; }
static const char *registry_name(ggml_backend_reg_t unused) { return BACKEND; }
static size_t count(ggml_backend_reg_t unused) { return !fault("gone"); }
static ggml_backend_dev_t only_device(ggml_backend_reg_t unused, size_t index) { return &device; }

ggml_backend_reg_t ggml_backend_init(void) {
    if (getenv("STANDIN_SHOW")) fprintf(stderr, "sees %s\n", getenv(getenv("STANDIN_SHOW")) ?: "all");
    Dl_info base;
    char path[4096];
    dladdr(ggml_backend_cpu_buffer_type, &base);
    snprintf(path, sizeof path, "%.*s/libggml-cpu-*.so", (int)(strrchr(base.dli_fname, '/') - base.dli_fname), base.dli_fname);
    glob_t found;
    glob(path, GLOB_NOCHECK, NULL, &found);
    void *module = dlopen(getenv("STANDIN_MODULE") ?: found.gl_pathv[0], RTLD_NOW);
    if (!module) return NULL;
    real = ggml_backend_reg_dev_get(((ggml_backend_init_t)dlsym(module, "ggml_backend_init"))(), 0);

    buffer_type = *ggml_backend_cpu_buffer_type();
    buffer_type.device = &device;
    buffer_type.iface.get_name = buffer_name;
    buffer_type.iface.alloc_buffer = allocate;
    device = *real;
    device.reg = &registry;
    device.iface.get_name = device_name;
    device.iface.get_description = description;
    device.iface.get_type = kind;
    device.iface.init_backend = start;
    device.iface.supports_op = supports;
    device.iface.get_buffer_type = own_buffers;
    registry = (struct ggml_backend_reg){GGML_BACKEND_API_VERSION, {registry_name, count, only_device, NULL}, NULL};
    return &registry;
}
