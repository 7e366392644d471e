# BoringSSL as one static library. The pinned archive has its sources, but not its build files.
set(tls "${VARIANTKIT_TLS_SOURCE}")
file(GLOB_RECURSE sources RELATIVE "${tls}" "${tls}/crypto/*.cc" "${tls}/ssl/*.cc" "${tls}/gen/crypto/*.cc")
list(FILTER sources EXCLUDE REGEX "/test/|_test\\.cc$|/rand/passive\\.cc$")
list(TRANSFORM sources PREPEND "${tls}/")

add_library(variantkit-tls STATIC ${sources} certificates.c)
add_library(OpenSSL::SSL ALIAS variantkit-tls)
add_library(OpenSSL::Crypto ALIAS variantkit-tls)

# Hidden, so that it and a libssl that a GPU driver or an embedding program loads never call each other.
set_target_properties(variantkit-tls PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(variantkit-tls SYSTEM PUBLIC "${tls}/include")
target_compile_features(variantkit-tls PRIVATE cxx_std_17)
target_compile_options(variantkit-tls PRIVATE -w -O2 -fno-strict-aliasing "-ffile-prefix-map=${tls}=tls")
# Its assembly goes beyond the baseline, and the audit would have to take its checks on trust.
target_compile_definitions(variantkit-tls PUBLIC OPENSSL_NO_ASM PRIVATE BORINGSSL_IMPLEMENTATION)
set_property(SOURCE "${tls}/crypto/fipsmodule/bcm.cc"
  PROPERTY COMPILE_OPTIONS "-include${CMAKE_CURRENT_SOURCE_DIR}/baseline.h")
find_package(Threads REQUIRED)
target_link_libraries(variantkit-tls PUBLIC Threads::Threads)
if(NOT VARIANTKIT_PLAIN)
  include(compile_time.cmake)
endif()

# certificates.c takes this function's place.
set_property(SOURCE "${tls}/crypto/x509/x509_d2.cc"
  PROPERTY COMPILE_DEFINITIONS X509_STORE_set_default_paths=X509_STORE_upstream_default_paths)
if(APPLE)
  # cpp-httplib would read the keychain itself, and then ignore SSL_CERT_FILE.
  target_compile_definitions(variantkit-tls INTERFACE CPPHTTPLIB_DISABLE_MACOSX_AUTOMATIC_ROOT_CERTIFICATES)
  target_link_libraries(variantkit-tls PUBLIC "-framework CoreFoundation" "-framework Security")
endif()
