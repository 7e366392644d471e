// Finds the certificates of the host that an engine runs on. OpenSSL itself would look where it was built.
#include "certificates.h"

#include <openssl/err.h>
#include <stdlib.h>

#ifdef __APPLE__
#include <Security/Security.h>
#endif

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

static int load_keychain(X509_STORE *store) {
    int count = 0;
#ifdef __APPLE__
    CFArrayRef anchors = NULL;
    if (SecTrustCopyAnchorCertificates(&anchors) != errSecSuccess || !anchors) return 0;
    for (CFIndex i = 0; i < CFArrayGetCount(anchors); i++) {
        CFDataRef der = SecCertificateCopyData((SecCertificateRef)CFArrayGetValueAtIndex(anchors, i));
        if (!der) continue;
        const unsigned char *bytes = CFDataGetBytePtr(der);
        X509 *certificate = d2i_X509(NULL, &bytes, CFDataGetLength(der));
        if (certificate) count += X509_STORE_add_cert(store, certificate);
        X509_free(certificate);
        CFRelease(der);
    }
    CFRelease(anchors);
#endif
    (void)store;
    return count;
}

static void load_system_files(X509_STORE *store) {
    for (const char *const *bundle = BUNDLES; *bundle; bundle++) {
        if (X509_STORE_load_locations(store, *bundle, NULL)) break;
    }
    X509_STORE_load_locations(store, NULL, DIRECTORIES);
}

// As with OpenSSL, having no certificates is no error here: every server is then refused.
int variantkit_trust_in_store(X509_STORE *store) {
    const char *file = variable("SSL_CERT_FILE"), *directories = variable("SSL_CERT_DIR");
    if (file) X509_STORE_load_locations(store, file, NULL);
    if (directories) X509_STORE_load_locations(store, NULL, directories);
    if (!file && !directories && !load_keychain(store)) load_system_files(store);
    ERR_clear_error();
    return 1;
}

int variantkit_trust_in_context(SSL_CTX *context) { return variantkit_trust_in_store(SSL_CTX_get_cert_store(context)); }
