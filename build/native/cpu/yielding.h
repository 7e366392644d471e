// ggml's threads wait for each other by spinning. If there are more threads than free cores, as in a container's cpuset,
// each wait wastes a whole time slice. With this hook, a waiting thread lets the others run.
#include "../os/os.h"

static inline void variantkit_yield_now_and_then(void) {
    enum { SPINS_PER_YIELD = 256 };
    static _Thread_local unsigned spins;
    if (++spins % SPINS_PER_YIELD == 0) os_yield();
}
