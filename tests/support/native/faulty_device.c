// A ggml backend named Faulty, whose devices have memory of their own and compute with the CPU module $FAULTY_MODULE.
// $FAULT describes one fault as KEY=VALUE pairs, each between semicolons. With none, the devices are healthy.
//
//   cards=2, integrated=1   what the machine has; an integrated device computes from pinned memory
//   lacks=                  an operator that the devices say they do not support
//   operator=, signature=   which nodes are wrong: by ggml's name, or as record_operators.c writes them
//   type=, quantised=, pinned=1               ... by their first input
//   batch=, length=, rows=, head=, work=, bytes=   ... by a size, as LOW-HIGH
//   copy=                   which copies lose their end: upload, download, within, 0-1 or 1-0, perhaps after "async "
//   damage=                 see damage(); block-tail misreads the weights instead
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ggml-backend-impl.h"
#include "ggml-impl.h"

typedef struct ggml_tensor *Tensor;

static struct ggml_backend_reg registry;
static struct ggml_backend_device devices[2], *cpu;
static struct ggml_backend_buffer_type memories[2], pinned_memory;
static enum ggml_status (*cpu_compute)(ggml_backend_t, struct ggml_cgraph *);

// ---- The fault

static const char *setting(const char *key) {
    char start[32];
    snprintf(start, sizeof start, ";%s=", key);
    const char *found = strstr(getenv("FAULT") ?: "", start);
    return found ? found + strlen(start) : NULL;
}

static bool is(const char *key, const char *value) {
    const char *found = setting(key);
    return found && strncmp(found, value, strlen(value)) == 0 && found[strlen(value)] == ';';
}

static bool allows(const char *key, const char *value) { return !setting(key) || is(key, value); }

static bool allows_size(const char *key, double size) {
    double low = 0, high = INFINITY;
    if (setting(key)) sscanf(setting(key), "%lf-%lf", &low, &high);
    return low <= size && size <= high;
}

static bool is_faulty(Tensor node, double work) {
    if (!setting("damage") || ggml_op_is_empty(node->op)) return false;
    char signature[256];
    char *end = stpcpy(signature, ggml_op_desc(node));
    for (int i = 0; i < GGML_MAX_SRC; i++) end += node->src[i] ? sprintf(end, " %s", ggml_type_name(node->src[i]->type)) : 0;
    sprintf(end, " %s", ggml_type_name(node->type));
    const Tensor first = node->src[0];
    const bool is_attention = node->op == GGML_OP_FLASH_ATTN_EXT;
    const int64_t batch = is_attention || node->op == GGML_OP_MUL_MAT_ID ? node->ne[2]
                          : node->op == GGML_OP_MUL_MAT                  ? node->ne[1]
                          : node->op == GGML_OP_SET_ROWS                 ? ggml_nrows(first)
                                                                         : ggml_nrows(node);
    return allows("operator", ggml_op_desc(node)) && allows("signature", signature) && allows("type", ggml_type_name(first->type)) &&
           allows("quantised", ggml_is_quantized(first->type) ? "1" : "0") &&
           allows("pinned", first->buffer->buft == &pinned_memory ? "1" : "0") && allows_size("batch", batch) &&
           allows_size("length", is_attention ? node->src[1]->ne[1] : first->ne[0]) && allows_size("rows", first->ne[1]) &&
           allows_size("head", first->ne[0]) && allows_size("work", work) && allows_size("bytes", ggml_nbytes(first));
}

static void damage(Tensor node) {
    if (node->type != GGML_TYPE_F32 && node->type != GGML_TYPE_F16 && node->type != GGML_TYPE_I32) return;
    const int64_t count = ggml_nelements(node), size = ggml_element_size(node);
    char *const end = (char *)node->data + ggml_nbytes(node);
    if (is("damage", "nothing-written")) memset(node->data, 0, ggml_nbytes(node));
    if (is("damage", "last-row")) memset(end - node->ne[0] * size, 0, node->ne[0] * size);
    if (is("damage", "one-nan")) memset((char *)node->data + count / 2 * size, 0xFF, size);
    if (is("damage", "one-number")) memcpy((char *)node->data + count / 2 * size, (char *)node->data + count / 3 * size, size);
    for (int64_t i = 0; node->type == GGML_TYPE_F32 && i < count; i++) {
        float *number = (float *)node->data + i;
        if (is("damage", "ten-percent")) *number *= 1.1f;
        else if (is("damage", "bf16-rounding")) *number = ggml_bf16_to_fp32(ggml_fp32_to_bf16(*number));
        else break;
    }
}

// Flips bits in the last quants of every 256 weights, or flips them back. Some types keep a scale in the last two bytes.
static void flip_block_tails(Tensor weights) {
    const size_t step = ggml_row_size(weights->type, 256);
    for (size_t end = step; end <= ggml_nbytes(weights); end += step) {
        ((uint8_t *)weights->data)[end - (ggml_is_quantized(weights->type) ? 3 : 1)] ^= ggml_is_quantized(weights->type) ? 0x99 : 0x80;
    }
}

static enum ggml_status compute(ggml_backend_t backend, struct ggml_cgraph *graph) {
    double work = 0;  // multiplications so far in this graph
    for (int i = 0; i < graph->n_nodes; i++) {
        const Tensor node = graph->nodes[i];
        if (node->op == GGML_OP_MUL_MAT) work += (double)ggml_nelements(node) * node->src[0]->ne[0];
        if (node->op == GGML_OP_FLASH_ATTN_EXT) work += 2.0 * ggml_nelements(node) * node->src[1]->ne[1];
        const bool is_wrong = is_faulty(node, work), misreads = is_wrong && is("damage", "block-tail");
        struct ggml_cgraph one = ggml_graph_view(graph, i, i + 1);
        if (misreads) flip_block_tails(node->src[0]);
        const enum ggml_status status = cpu_compute(backend, &one);
        if (status != GGML_STATUS_SUCCESS) return status;
        if (misreads) flip_block_tails(node->src[0]);
        if (is_wrong) damage(node);
    }
    return GGML_STATUS_SUCCESS;
}

// ---- Memory

static void move(const char *manner, const char *route, void *to, const void *from, size_t size) {
    char name[32];
    snprintf(name, sizeof name, "%s%s", manner, route);
    memcpy(to, from, size - (is("copy", name) && allows_size("bytes", size) ? sizeof(float) : 0));
}

static bool move_tensor(const char *manner, const struct ggml_tensor *from, Tensor to) {
    const ggml_backend_buffer_type_t source = from->buffer->buft, target = to->buffer->buft;
    if (ggml_backend_buft_is_host(source) || ggml_backend_buft_is_host(target)) return false;
    move(manner, source == target ? "within" : source == memories ? "0-1" : "1-0", to->data, from->data, ggml_nbytes(from));
    return true;
}

static void set(ggml_backend_buffer_t _, Tensor to, const void *from, size_t at, size_t size) { move("", "upload", (char *)to->data + at, from, size); }
static void get(ggml_backend_buffer_t _, const struct ggml_tensor *from, void *to, size_t at, size_t size) { move("", "download", to, (char *)from->data + at, size); }
static bool copy(ggml_backend_buffer_t _, const struct ggml_tensor *from, Tensor to) { return move_tensor("", from, to); }
static void set_async(ggml_backend_t _, Tensor to, const void *from, size_t at, size_t size) { move("async ", "upload", (char *)to->data + at, from, size); }
static void get_async(ggml_backend_t _, const struct ggml_tensor *from, void *to, size_t at, size_t size) { move("async ", "download", to, (char *)from->data + at, size); }
static bool copy_async(ggml_backend_t _, ggml_backend_t __, const struct ggml_tensor *from, Tensor to) { return move_tensor("async ", from, to); }

static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
    buffer->buft = type;
    if (type == &pinned_memory) return buffer;
    buffer->iface.set_tensor = set;
    buffer->iface.get_tensor = get;
    buffer->iface.cpy_tensor = copy;
    return buffer;
}

// ---- The devices

static const char *device_name(ggml_backend_dev_t device) { return device == devices ? "Faulty0" : "Faulty1"; }
static const char *memory_name(ggml_backend_buffer_type_t type) { return type == &pinned_memory ? "Faulty_Host" : device_name(type->device); }
static enum ggml_backend_dev_type kind(ggml_backend_dev_t _) { return GGML_BACKEND_DEVICE_TYPE_GPU; }
static ggml_backend_buffer_type_t own_memory(ggml_backend_dev_t device) { return &memories[device - devices]; }
static ggml_backend_buffer_type_t host_memory(ggml_backend_dev_t _) { return &pinned_memory; }
static bool offloads(ggml_backend_dev_t _, const struct ggml_tensor *node) { return node->op == GGML_OP_MUL_MAT && node->ne[1] >= 32; }
static const char *registry_name(ggml_backend_reg_t _) { return "Faulty"; }
static size_t count(ggml_backend_reg_t _) { return is("cards", "2") ? 2 : 1; }
static ggml_backend_dev_t device_at(ggml_backend_reg_t _, size_t index) { return &devices[index]; }

static bool reads(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    return type == own_memory(device) || (type == &pinned_memory && is("integrated", "1"));
}

static bool supports(ggml_backend_dev_t _, const struct ggml_tensor *node) {
    return !is("lacks", ggml_op_desc(node)) && cpu->iface.supports_op(cpu, node);
}

static ggml_backend_t start(ggml_backend_dev_t device, const char *parameters) {
    ggml_backend_t backend = cpu->iface.init_backend(cpu, parameters);
    ((ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(cpu->reg, "ggml_backend_set_n_threads"))(backend, 1);
    cpu_compute = backend->iface.graph_compute;
    backend->device = device;
    backend->iface.graph_compute = compute;
    backend->iface.set_tensor_async = set_async;
    backend->iface.get_tensor_async = get_async;
    backend->iface.cpy_tensor_async = copy_async;
    return backend;
}

ggml_backend_reg_t ggml_backend_init(void) {
    cpu = ggml_backend_reg_dev_get(((ggml_backend_init_t)dlsym(dlopen(getenv("FAULTY_MODULE"), RTLD_NOW), "ggml_backend_init"))(), 0);
    pinned_memory = *ggml_backend_cpu_buffer_type();
    pinned_memory.iface.get_name = memory_name;
    pinned_memory.iface.alloc_buffer = allocate;
    for (int i = 0; i < 2; i++) {
        memories[i] = pinned_memory;
        memories[i].device = &devices[i];
        memories[i].iface.is_host = NULL;
        devices[i] = *cpu;
        devices[i].reg = &registry;
        devices[i].iface.get_name = devices[i].iface.get_description = device_name;
        devices[i].iface.get_type = kind;
        devices[i].iface.init_backend = start;
        devices[i].iface.get_buffer_type = own_memory;
        devices[i].iface.get_host_buffer_type = host_memory;
        devices[i].iface.supports_op = supports;
        devices[i].iface.supports_buft = reads;
        devices[i].iface.offload_op = offloads;
    }
    registry = (struct ggml_backend_reg){GGML_BACKEND_API_VERSION, {registry_name, count, device_at, NULL}, NULL};
    return &registry;
}
