// What a kernel is, and how the threads that run it share out its jobs.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "ggml-cpu-impl.h"
#include "ggml.h"

namespace variantkit {

struct Scratch {
    size_t shared, per_thread;
};

// One thread's view of the threads that compute an operator together. All of them make the same calls.
class Team {
public:
    static size_t bytes_for(Scratch scratch, int threads) {
        return 2 * CACHE_LINE + padded(scratch.shared) + threads * padded(scratch.per_thread);
    }

    Team(const ggml_compute_params &params, Scratch scratch)
        : params(params), scratch(scratch), memory((char *)padded((uintptr_t)params.wdata)) {}

    int size() const { return params.nth; }
    bool is_first() const { return params.ith == 0; }
    template <class T>
    T *shared() const {
        return (T *)(memory + CACHE_LINE);
    }
    template <class T>
    T *own() const {
        return (T *)(shared<char>() + padded(scratch.shared) + params.ith * padded(scratch.per_thread));
    }

    void wait_for_all() const { ggml_barrier(params.threadpool); }

    // An equal share for each thread, with no waiting before or after.
    template <class Job>
    void divide(int64_t count, const Job &job) const {
        const int64_t end = count * (params.ith + 1) / size();
        for (int64_t i = count * params.ith / size(); i < end; i++) job(i);
    }

    // Waits for all, and then each thread takes the next job when it is free, since cores differ in speed.
    // An operator may do this once.
    template <class Job>
    void queue(int64_t count, const Job &job) const {
        for (int64_t i = first_job(); i < count; i = next_job()) job(i);
    }

    // The same, but `job(i, later)` also learns which job this thread will do next. After its last, that is `count` or
    // more.
    template <class Job>
    void queue_ahead(int64_t count, const Job &job) const {
        for (int64_t i = first_job(), later; i < count; i = later) job(i, later = next_job());
    }

private:
    static constexpr size_t CACHE_LINE = 64;
    static size_t padded(size_t bytes) { return GGML_PAD(bytes, CACHE_LINE); }

    std::atomic<int64_t> &jobs_taken() const { return *(std::atomic<int64_t> *)memory; }
    int64_t next_job() const { return jobs_taken().fetch_add(1, std::memory_order_relaxed); }
    int64_t first_job() const {
        if (is_first()) jobs_taken().store(size(), std::memory_order_relaxed);
        wait_for_all();
        return params.ith;
    }

    const ggml_compute_params &params;
    const Scratch scratch;
    char *const memory;
};

struct Kernel {
    const char *name;
    bool (*accepts)(const ggml_tensor &op);
    Scratch (*scratch)(const ggml_tensor &op);
    void (*compute)(const ggml_tensor &op, const Team &team);
};

// A later ggml may give an operator a new input or parameter. Such a use is left to ggml.
inline bool uses_at_most(const ggml_tensor &op, int inputs, int parameters) {
    for (int i = inputs; i < GGML_MAX_SRC; i++) {
        if (op.src[i]) return false;
    }
    for (size_t i = parameters; i < GGML_MAX_OP_PARAMS / sizeof(int32_t); i++) {
        if (op.op_params[i]) return false;
    }
    return true;
}

inline bool has_rows_of(const ggml_tensor &tensor, ggml_type type) {
    return tensor.type == type && tensor.nb[0] == ggml_type_size(type);
}

template <class Element>
Element *row_of(const ggml_tensor &tensor, int64_t i1, int64_t i2 = 0, int64_t i3 = 0) {
    return (Element *)((char *)tensor.data + i1 * tensor.nb[1] + i2 * tensor.nb[2] + i3 * tensor.nb[3]);
}

}  // namespace variantkit
