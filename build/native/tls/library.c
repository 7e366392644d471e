// Finds the real function for each stub in stubs.S. It opens OpenSSL at the first call: the core's own copy if that can
// run here, or else the system's. os.cmake says which of the two a system has.
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../os/os.h"

enum { EXIT_UNAVAILABLE = 69 };

static void *library;
static void *crypto; // only where LIBCRYPTO is defined: a search of a library there leaves out those that it imports

static _Noreturn void give_up(void) {
    const char *reason = os_library_error();
    fprintf(stderr, "variantkit: HTTPS needs OpenSSL: %s\n", reason ? reason : "it did not start");
    fputs("Install the engine again, or the system's " LIBSSL ".\n", stderr);
    _Exit(EXIT_UNAVAILABLE);
}

static void *find_function(const char *name) {
    void *function = os_find_symbol(library, name);
    return function || !crypto ? function : os_find_symbol(crypto, name);
}

#ifdef HAS_OWN_OPENSSL
static void open_own_copy(void) {
#if defined(OWN_OPENSSL_NEEDS_SSE3) && defined(__x86_64__)
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("sse3")) return;
#endif
    if (!(library = os_open_library_beside("variantkit-tls/" LIBSSL))) return;
#ifdef LIBCRYPTO
    crypto = os_open_library_beside("variantkit-tls/" LIBCRYPTO);
#endif
    __typeof__(OPENSSL_init_crypto) *start = (__typeof__(start))find_function("OPENSSL_init_crypto");
    // It would look for a configuration in a directory of the machine that built it, and that file can name modules to load.
    if (!start || !start(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL)) give_up();
}
#endif

static void open_library(void) {
#ifdef HAS_OWN_OPENSSL
    open_own_copy();
#endif
#ifdef MAY_USE_SYSTEM_OPENSSL
    if (!library) library = os_open_library(LIBSSL, OS_BIND_NOW);
#endif
    if (!library) give_up();
}

// OpenSSL would look for certificates where it was built. These are the places on the hosts that an engine runs on.
static const char *const BUNDLES[] = {
    "/etc/ssl/certs/ca-certificates.crt",                // Debian, Ubuntu, Arch, Gentoo, NixOS
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora, RHEL
    "/etc/pki/tls/certs/ca-bundle.crt",                  // their older name for it
    "/etc/ssl/ca-bundle.pem",                            // SUSE
    "/etc/ssl/cert.pem",                                 // Alpine, macOS
    NULL,
};
static const char DIRECTORIES[] = "/etc/ssl/certs:/etc/pki/tls/certs";

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

struct roots { X509_STORE *store; int count; };

static void add_root(const unsigned char *der, long size, void *data) {
    struct roots *roots = data;
    X509 *certificate = d2i_X509(NULL, &der, size);
    if (certificate) roots->count += X509_STORE_add_cert(roots->store, certificate);
    X509_free(certificate);
}

static void load_system_certificates(X509_STORE *store) {
    struct roots roots = {store, 0};
    os_visit_root_certificates(add_root, &roots);
#ifdef HAS_NO_CERTIFICATE_FILES
    return;
#endif
    if (roots.count) return;
    for (const char *const *bundle = BUNDLES; *bundle; bundle++) {
        if (X509_STORE_load_locations(store, *bundle, NULL)) break;
    }
    X509_STORE_load_locations(store, NULL, DIRECTORIES);
}

// As in OpenSSL, it is not an error to find no certificates. Every server is then refused.
static int set_store_paths(X509_STORE *store) {
    const char *file = variable("SSL_CERT_FILE"), *directories = variable("SSL_CERT_DIR");
    if (file) X509_STORE_load_locations(store, file, NULL);
    if (directories) X509_STORE_load_locations(store, NULL, directories);
    if (!file && !directories) load_system_certificates(store);
    ERR_clear_error();
    return 1;
}

static int set_context_paths(SSL_CTX *context) { return set_store_paths(SSL_CTX_get_cert_store(context)); }

void *variantkit_tls_function(const char *name) {
    static os_once once = OS_ONCE_INIT;
    if (!strcmp(name, "X509_STORE_set_default_paths")) return (void *)set_store_paths;
    if (!strcmp(name, "SSL_CTX_set_default_verify_paths")) return (void *)set_context_paths;
    const int error = errno; // a caller reads it after SSL_get_error
    os_run_once(&once, open_library);
    void *function = find_function(name);
    if (!function) give_up();
    errno = error;
    return function;
}
