// Opens OpenSSL when a stub is first called: the core's own copy where that can run, and else the host's.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "certificates.h"

#if defined(__APPLE__)
#define OWN_COPY "@loader_path/variantkit-tls/" LIBSSL
#elif defined(__GLIBC__)
#define OWN_COPY "$ORIGIN/variantkit-tls/" LIBSSL
#endif
#define EXIT_UNAVAILABLE 69

static void *library;

static _Noreturn void give_up(void) {
    const char *reason = dlerror();
    fprintf(stderr, "variantkit: HTTPS needs OpenSSL: %s\n", reason ? reason : "it did not start");
    fputs("Install the engine again, or the system's " LIBSSL ".\n", stderr);
    _Exit(EXIT_UNAVAILABLE);
}

#ifdef OWN_COPY
// conda-forge compiles for SSE3, and on macOS for no more than every Mac has.
static bool suits_cpu(void) {
#if defined(__x86_64__) && defined(__linux__)
    __builtin_cpu_init();
    return __builtin_cpu_supports("sse3");
#else
    return true;
#endif
}

static void open_own_copy(void) {
    if (!suits_cpu() || !(library = dlopen(OWN_COPY, RTLD_NOW | RTLD_LOCAL))) return;
    __typeof__(OPENSSL_init_crypto) *start = (__typeof__(start))dlsym(library, "OPENSSL_init_crypto");
    // It would read a configuration, which can name modules, from a directory of the machine that built it.
    if (!start || !start(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL)) give_up();
}
#endif

static void open_library(void) {
#ifdef OWN_COPY
    open_own_copy();
#endif
#ifndef __APPLE__ // which has none, and would search the working directory
    if (!library) library = dlopen(LIBSSL, RTLD_NOW | RTLD_LOCAL);
#endif
    if (!library) give_up();
}

void *variantkit_tls_function(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!strcmp(name, "X509_STORE_set_default_paths")) return (void *)variantkit_trust_in_store;
    if (!strcmp(name, "SSL_CTX_set_default_verify_paths")) return (void *)variantkit_trust_in_context;
    const int error = errno; // a caller reads it after SSL_get_error
    pthread_once(&once, open_library);
    void *function = dlsym(library, name);
    if (!function) give_up();
    errno = error;
    return function;
}
