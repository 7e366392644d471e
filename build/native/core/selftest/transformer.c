// A small language model with seeded weights, run as llama runs one. ggml's scheduler splits the graph, reuses its
// memory and copies between devices, and the backends fuse what they can.
#include <math.h>

#include "selftest.h"

enum { WIDTH = 256, HEAD = 64, HEADS = 4, KEY_HEADS = 2, HIDDEN = 256, WORDS = 96, CONTEXT = 256, MASK_ROWS = 64 };

// 8-bit activations alone cost each layer about 5e-4. The single operators have the tight limits.
#define LIMIT_PER_LAYER 5e-3

struct inputs { Value positions, mask; };

static Value project(struct trial *trial, enum ggml_type type, Value input, int width) {
    return mul_mat(trial, random_weights(trial, type, (struct shape){input->shape.width, width, 1}), input);
}

// The weight is small, so that the product which follows is near 1.
static Value weighted_norm(struct trial *trial, Value input) {
    Value weight = stretched(random_weights(trial, GGML_TYPE_F32, (struct shape){WIDTH, 1, 1}), 0.05f, 0.1f);
    return combine(trial, MULTIPLY, normalise(trial, input, false), weight);
}

static Value rotated_heads(struct trial *trial, Value input, const struct inputs *inputs) {
    Value heads = reshape(trial, input, (struct shape){HEAD, input->shape.width / HEAD, input->shape.height});
    return rope(trial, heads, inputs->positions, NULL, ADJACENT);
}

// Joins the new keys or values with those of a seeded past.
static Value with_past(struct trial *trial, Value latest, int tokens) {
    Value past = random_weights(trial, GGML_TYPE_F32, (struct shape){HEAD * KEY_HEADS, CONTEXT - tokens, 1});
    Value all = append_rows(trial, reshape(trial, latest, (struct shape){HEAD * KEY_HEADS, tokens, 1}), past);
    Value heads = reshape(trial, convert(trial, all, GGML_TYPE_F16), (struct shape){HEAD, KEY_HEADS, CONTEXT});
    return swap_rows_and_planes(trial, heads);
}

static Value layer(struct trial *trial, Value state, const struct inputs *inputs) {
    const int tokens = state->shape.height;
    Value input = weighted_norm(trial, state);
    Value queries = swap_rows_and_planes(trial, rotated_heads(trial, project(trial, GGML_TYPE_Q4_K, input, WIDTH), inputs));
    Value keys = with_past(trial, rotated_heads(trial, project(trial, GGML_TYPE_Q8_0, input, HEAD * KEY_HEADS), inputs), tokens);
    Value values = with_past(trial, project(trial, GGML_TYPE_F16, input, HEAD * KEY_HEADS), tokens);
    Value attended = reshape(trial, flash_attention(trial, queries, keys, values, inputs->mask, NULL, 0.4f), state->shape);
    state = combine(trial, ADD, project(trial, GGML_TYPE_Q4_0, attended, WIDTH), state);

    input = weighted_norm(trial, state);
    Value gates = project(trial, GGML_TYPE_Q4_K, input, HIDDEN);
    Value hidden = gate(trial, SILU, gates, project(trial, GGML_TYPE_Q4_K, input, HIDDEN));
    return combine(trial, ADD, project(trial, GGML_TYPE_Q6_K, hidden, WIDTH), state);
}

// The embeddings and the first layer stay in host memory, as in a model that does not fit its GPUs.
static Value logits(struct trial *trial, const struct device *devices, int count, ggml_backend_buffer_type_t host_memory, int tokens) {
    struct inputs inputs = {.positions = index_input(trial, GGML_TYPE_I32, tokens, 1, CONTEXT)};
    inputs.mask = mask_input(trial, GGML_TYPE_F16, CONTEXT, MASK_ROWS);
    store_weights_in(trial, host_memory);
    Value embeddings = random_weights(trial, GGML_TYPE_Q8_0, (struct shape){WIDTH, WORDS, 1});
    Value state = layer(trial, get_rows(trial, embeddings, index_input(trial, GGML_TYPE_I32, tokens, 1, WORDS)), &inputs);
    for (int i = 0; i < count; i++) {
        store_weights_in(trial, devices[i].memory);
        state = layer(trial, state, &inputs);
    }
    return project(trial, GGML_TYPE_F16, weighted_norm(trial, state), WORDS);
}

static double run(const struct device *devices, int count, const struct device *cpu, int tokens) {
    ggml_backend_t backends[MAX_DEVICES + 1];
    ggml_backend_buffer_type_t memories[MAX_DEVICES + 1];
    int used = 0;
    for (; used < count && !devices[used].is_cpu; used++) {
        backends[used] = devices[used].backend;
        memories[used] = devices[used].memory;
    }
    ggml_backend_buffer_type_t host_memory = devices->host_memory ? devices->host_memory : cpu->memory;
    backends[used] = cpu->backend;
    memories[used++] = host_memory;

    struct trial trial = begin_trial();
    Value result = logits(&trial, devices, count, host_memory, tokens);
    struct ggml_cgraph *graph = graph_of(&trial, result);
    allocate_weights(&trial);
    ggml_backend_sched_t scheduler = newer.backend_sched_new(backends, memories, used, GGML_DEFAULT_GRAPH_SIZE, false, true);
    double error = NAN;
    if (ggml_backend_sched_alloc_graph(scheduler, graph)) {
        upload(&trial);
        if (ggml_backend_sched_graph_compute(scheduler, graph) == GGML_STATUS_SUCCESS) error = download_error(result);
    }
    ggml_backend_sched_free(scheduler);
    end_trial(&trial);
    return error;
}

void test_transformer(const struct device *devices, int count, const struct device *cpu) {
    enum { PROMPT = 33 };  // from 32 tokens on, GPUs also compute the layers that are in host memory
    if (count > MAX_DEVICES) count = MAX_DEVICES;
    for (int tokens = 1; tokens <= PROMPT; tokens *= PROMPT) {
        report_start("transformer%s, %s", count > 1 ? " across devices" : "", tokens == 1 ? "1 token" : "a prompt");
        report_error(run(devices, count, cpu, tokens), LIMIT_PER_LAYER * (count + 1));
    }
}
