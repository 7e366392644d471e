# What an engine links in place of OpenSSL: a stub for each function, which opens the real library at the first call.
# A program that uses no TLS therefore runs even where the library cannot.
include("${CMAKE_CURRENT_LIST_DIR}/../os/os.cmake")
set(package "${VARIANTKIT_TLS_PACKAGE}")
string(REGEX MATCH "^[0-9]+" major "${VARIANTKIT_TLS_VERSION}")

add_library(variantkit-tls STATIC stubs.S library.c)
add_library(OpenSSL::SSL ALIAS variantkit-tls)
add_library(OpenSSL::Crypto ALIAS variantkit-tls)

# The C compiler assembles the stubs, so that they get its flags and its target.
set_property(SOURCE stubs.S PROPERTY LANGUAGE C)
set_property(SOURCE stubs.S PROPERTY COMPILE_OPTIONS -xassembler-with-cpp)
# Hidden, so that they never stand in for a libssl that a GPU driver or an embedding program loads.
set_target_properties(variantkit-tls PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(variantkit-tls SYSTEM PUBLIC "${package}/include" PRIVATE "${package}")
target_compile_options(variantkit-tls INTERFACE "-ffile-prefix-map=${package}=openssl")
variantkit_link_os(variantkit-tls)
variantkit_os_set_up_tls(variantkit-tls ${major} libraries)

# The builder packs this folder.
set(carried "${CMAKE_BINARY_DIR}/variantkit-out/variantkit-tls")
file(REMOVE_RECURSE "${carried}")
foreach(library IN LISTS libraries)
  file(COPY "${package}/lib/${library}" DESTINATION "${carried}")
endforeach()
