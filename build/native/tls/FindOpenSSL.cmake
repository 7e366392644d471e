# Answers an engine's find_package(OpenSSL) with the pinned BoringSSL, in place of the builder's own library.
if(NOT TARGET variantkit-tls)
  add_subdirectory("${CMAKE_CURRENT_LIST_DIR}" "${CMAKE_BINARY_DIR}/variantkit-tls" EXCLUDE_FROM_ALL)
endif()
set(OpenSSL_FOUND TRUE)
set(OPENSSL_FOUND TRUE)
set(OPENSSL_VERSION "1.1.1") # the API that BoringSSL claims
set(OPENSSL_INCLUDE_DIR "${VARIANTKIT_TLS_SOURCE}/include")
set(OPENSSL_LIBRARIES OpenSSL::SSL)
set(OPENSSL_SSL_LIBRARY OpenSSL::SSL)
set(OPENSSL_CRYPTO_LIBRARY OpenSSL::Crypto)
