// These take the places of X509_STORE_set_default_paths and SSL_CTX_set_default_verify_paths.
#pragma once

#include <openssl/ssl.h>

int variantkit_trust_in_store(X509_STORE *store);
int variantkit_trust_in_context(SSL_CTX *context);
