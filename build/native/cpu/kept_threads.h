// ggml starts and ends its threads for every graph, and so for every token, unless the engine gives it a pool.
// Where that is slow, this hook keeps one pool asleep between graphs. Elsewhere it would not survive a fork.
#include "../os/os.h"
#include "ggml-cpu.h"

// False if the pool is not wanted, or another graph is using it.
static inline bool variantkit_compute_with_kept_threads(struct ggml_cgraph *graph, const struct ggml_cplan *plan,
                                                        enum ggml_status *status) {
    static struct ggml_threadpool *pool;
    static int size;
    static bool is_taken;
    if (!OS_STARTS_THREADS_SLOWLY || plan->threadpool || plan->n_threads < 2) return false;
    if (__atomic_test_and_set(&is_taken, __ATOMIC_ACQUIRE)) return false;
    if (size < plan->n_threads) {
        struct ggml_threadpool_params wanted = ggml_threadpool_params_default(size = plan->n_threads);
        wanted.poll = 0;
        ggml_threadpool_free(pool);
        pool = ggml_threadpool_new(&wanted);
    }
    struct ggml_cplan with_pool = *plan;
    with_pool.threadpool = pool;
    *status = ggml_graph_compute(graph, &with_pool);
    __atomic_clear(&is_taken, __ATOMIC_RELEASE);
    return true;
}
