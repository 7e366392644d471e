// Moves numbers to a device, from it, and between two. They must arrive bit for bit.
#include <stdlib.h>

#include "selftest.h"

// Drivers take other routes for large copies. These are about one token's activations, and a batch's.
static const struct size { const char *name; int count; } SIZES[] = {{"16 kB", 4099}, {"4 MB", 1048583}};

static void copy(const struct device *from, ggml_backend_buffer_type_t source_memory, const struct device *to,
                 ggml_backend_buffer_type_t target_memory) {
    for (int variant = 0; variant < 4; variant++) {
        const struct size size = SIZES[variant / 2];
        const bool is_async = variant % 2;
        report_start("%s of %s from %s to %s", is_async ? "async copy" : "copy", size.name,
                     ggml_backend_buft_name(source_memory), ggml_backend_buft_name(target_memory));
        struct trial trial = begin_trial();
        store_weights_in(&trial, source_memory);
        const struct shape shape = {size.count, 1, 1};
        Value source = random_weights(&trial, GGML_TYPE_F32, shape);
        struct value target = *source;
        target.tensor = ggml_new_tensor_3d(trial.graph, GGML_TYPE_F32, size.count, 1, 1);
        allocate_weights(&trial);
        allocate_graph(&trial, target_memory);
        upload(&trial);
        if (is_async) {
            ggml_backend_tensor_copy_async(from->backend, to->backend, source->tensor, target.tensor);
            ggml_backend_synchronize(from->backend);
            ggml_backend_synchronize(to->backend);
        } else {
            ggml_backend_tensor_copy(source->tensor, target.tensor);
        }
        report_error(download_error(&target), EXACT);
        end_trial(&trial);
    }
}

// llama loads weights and reads logits like this, a piece at a time.
static void stream(const struct device *device, struct size size) {
    report_start("async upload and download of %s", size.name);
    struct trial trial = begin_trial();
    Value value = random_input(&trial, GGML_TYPE_F32, (struct shape){size.count, 1, 1});
    allocate_graph(&trial, device->memory);
    float *got = calloc((size_t)size.count, sizeof *got);
    const size_t all = (size_t)size.count * sizeof *got, sent = 1024 * sizeof *got, fetched = 2 * sent;
    ggml_backend_tensor_set_async(device->backend, value->tensor, value->bytes, 0, sent);
    ggml_backend_tensor_set_async(device->backend, value->tensor, (char *)value->bytes + sent, sent, all - sent);
    ggml_backend_synchronize(device->backend);
    ggml_backend_tensor_get_async(device->backend, value->tensor, got, 0, fetched);
    ggml_backend_tensor_get_async(device->backend, value->tensor, (char *)got + fetched, fetched, all - fetched);
    ggml_backend_synchronize(device->backend);
    report_error(error_in(value, got), EXACT);
    free(got);
    end_trial(&trial);
}

void test_transfers(const struct device *device, const struct device *cpu) {
    for (int i = 0; i < 2; i++) stream(device, SIZES[i]);
    ggml_backend_buffer_type_t host_memory = device->host_memory ? device->host_memory : cpu->memory;
    copy(cpu, host_memory, device, device->memory);
    copy(device, device->memory, cpu, host_memory);
    copy(device, device->memory, device, device->memory);
}

void test_copies(const struct device *from, const struct device *to) { copy(from, from->memory, to, to->memory); }
