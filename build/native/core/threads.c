// Keeps an engine's default thread counts within the CPUs that the process may use.
// Each of the engine's binaries has a hidden copy, so nothing changes for a program that embeds the engine.
#include "../os/os.h"

#pragma GCC visibility push(hidden)

static long long least(long long a, long long b) { return a < b ? a : b; }

// The linker sends calls of std::thread::hardware_concurrency() here. These are its names in libstdc++ and in libc++.
unsigned __wrap__ZNSt6thread20hardware_concurrencyEv(void) {
    return (unsigned)least(os_online_cpus(), (long long)os_cpu_limit() * CPUS_PER_THREAD);
}

unsigned __wrap__ZNSt3__16thread20hardware_concurrencyEv(void) { return __wrap__ZNSt6thread20hardware_concurrencyEv(); }

// For the functions that a recipe lists under threads.defaults.
int variantkit_limit_threads(int threads) { return (int)least(threads, os_cpu_limit()); }

#pragma GCC visibility pop
