// ggml's threads wait for each other by spinning. Where they outnumber the free cores, as
// in a container's cpuset, each wait burns a whole time slice. Here they give way instead.
int sched_yield(void);

// ggml's definition has `void` between its brackets and its calls have nothing, so one macro tells them apart.
#define ggml_thread_cpu_relax(parameters) VARIANTKIT_RELAX_##parameters
#define VARIANTKIT_RELAX_void ggml_upstream_relax(void)
#define VARIANTKIT_RELAX_ (ggml_upstream_relax(), yield_now_and_then())

static inline void yield_now_and_then(void) {
    enum { SPINS_PER_YIELD = 256 };
    static _Thread_local unsigned spins;
    if (++spins % SPINS_PER_YIELD == 0) sched_yield();
}
