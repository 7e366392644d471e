# What an engine links in place of OpenSSL: a stub for each function, which opens the real library at the first call.
# So a program that uses no TLS needs nothing that the library needs, and loads nothing.
set(package "${VARIANTKIT_TLS_PACKAGE}")
string(REGEX MATCH "^[0-9]+" major "${VARIANTKIT_TLS_VERSION}")

add_library(variantkit-tls STATIC stubs.S library.c certificates.c)
add_library(OpenSSL::SSL ALIAS variantkit-tls)
add_library(OpenSSL::Crypto ALIAS variantkit-tls)

# The C compiler assembles the stubs, so that they get its flags and its target.
set_property(SOURCE stubs.S PROPERTY LANGUAGE C)
set_property(SOURCE stubs.S PROPERTY COMPILE_OPTIONS -xassembler-with-cpp)
# Hidden, so that they never stand in for a libssl that a GPU driver or an embedding program loads.
set_target_properties(variantkit-tls PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(variantkit-tls SYSTEM PUBLIC "${package}/include" PRIVATE "${package}")
target_compile_options(variantkit-tls INTERFACE "-ffile-prefix-map=${package}=openssl")
find_package(Threads REQUIRED)
target_link_libraries(variantkit-tls PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

if(APPLE)
  set(suffix ".${major}.dylib")
  # cpp-httplib would read the keychain itself, and then ignore SSL_CERT_FILE.
  target_compile_definitions(variantkit-tls INTERFACE CPPHTTPLIB_DISABLE_MACOSX_AUTOMATIC_ROOT_CERTIFICATES)
  target_link_libraries(variantkit-tls PUBLIC "-framework CoreFoundation" "-framework Security")
else()
  set(suffix ".so.${major}")
endif()
target_compile_definitions(variantkit-tls PRIVATE "LIBSSL=\"libssl${suffix}\"")

# The builder packs this folder. conda-forge's libraries cannot run on musl, where the host's serve.
set(carried "${CMAKE_BINARY_DIR}/variantkit-out/variantkit-tls")
file(REMOVE_RECURSE "${carried}")
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ stdlib.h VARIANTKIT_HAS_GLIBC)
if(APPLE OR VARIANTKIT_HAS_GLIBC)
  file(COPY "${package}/lib/libssl${suffix}" "${package}/lib/libcrypto${suffix}" DESTINATION "${carried}")
endif()
