# Most of BoringSSL's files take far longer to read their headers than to compile, so they share translation units.
set_target_properties(variantkit-tls PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 128)

# These have private names or macros that another file has too.
set(clashing
  crypto/bio/socket crypto/dsa/dsa crypto/dsa/dsa_asn1 crypto/evp/p_mlkem crypto/hrss/hrss crypto/pkcs8/pkcs8_x509
  crypto/rsa/rsa_asn1 crypto/trust_token/voprf crypto/x509/name_print crypto/x509/x509_vfy crypto/x509/x509_vpm
  crypto/x509/x_x509 crypto/xwing/xwing ssl/handshake_server ssl/ssl_cipher ssl/ssl_credential ssl/ssl_session
  ssl/tls13_client ssl/tls13_server crypto/cipher/e_rc2)
list(TRANSFORM clashing REPLACE ".+" "${tls}/\\0.cc")
set_property(SOURCE ${clashing} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

# Only the ciphers, hashes and curves keep -O2. The rest reads certificates and steers the handshake.
target_compile_options(variantkit-tls PRIVATE -O1)
set(arithmetic fipsmodule/bcm chacha/chacha poly1305/poly1305 poly1305/poly1305_vec curve25519/curve25519)
list(TRANSFORM arithmetic REPLACE ".+" "${tls}/crypto/\\0.cc")
set_property(SOURCE ${arithmetic} APPEND PROPERTY COMPILE_OPTIONS -O2)
