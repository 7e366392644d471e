# The wheel's native files: the probe, and the loader, self-test and launcher for binaries that were built elsewhere.
cmake_minimum_required(VERSION 3.24)
project(variantkit-native LANGUAGES C)
include(../os/os.cmake)

# They must start on the oldest CPU, so the builder's CFLAGS are dropped.
set(CMAKE_C_FLAGS "")
add_compile_options(-Wall -Wextra ${variantkit_os_baseline_flags})

include(probe.cmake)
install(TARGETS variantkit-probe DESTINATION variantkit/bin)

# In an install of packed binaries, the loader takes the name of their libggml and links that library under a new name.
# So it answers ggml_backend_load_all, and every other call goes through to the package's own code.
set(core "${CMAKE_CURRENT_LIST_DIR}/../core")
file(GLOB loader_sources CONFIGURE_DEPENDS "${core}/loader/*.c")
add_library(ggml SHARED ${loader_sources} "${core}/cpu_features.c")

file(GLOB selftest_sources CONFIGURE_DEPENDS "${core}/selftest/*.c")
add_executable(variantkit-selftest ${selftest_sources})
target_link_libraries(variantkit-selftest PRIVATE ggml m)

# A stub to link against. It is in the wheel only because auditwheel and delocate look for every library that is named.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${core}/ggml_api.h")
file(READ "${core}/ggml_api.h" declarations)
string(REGEX MATCHALL "ggml_[a-z0-9_]+\\(" functions "${declarations}")
list(TRANSFORM functions REPLACE "(.+)" "void \\1void) {}\n")
list(JOIN functions "" functions)
file(CONFIGURE OUTPUT functions.c CONTENT "${functions}")
file(CONFIGURE OUTPUT stub.c CONTENT "void variantkit_stub(void) {}\n")
add_library(variantkit-packed-ggml SHARED "${CMAKE_CURRENT_BINARY_DIR}/stub.c")

variantkit_os_link_packed(ggml variantkit-selftest variantkit-packed-ggml "${CMAKE_CURRENT_BINARY_DIR}/functions.c")
foreach(target ggml variantkit-selftest)
  variantkit_link_os(${target})
  target_compile_definitions(${target} PRIVATE VARIANTKIT_WITHOUT_GGML_HEADERS)
  target_compile_features(${target} PRIVATE c_std_11)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${variantkit_os_origin}" BUILD_WITH_INSTALL_RPATH ON)
endforeach()
set(packed ggml variantkit-packed-ggml variantkit-selftest)
foreach(target variantkit-probe variantkit-os ${packed})
  variantkit_os_finish_target(${target})
endforeach()
if(variantkit_os_launcher)
  include("${variantkit_os_launcher}")
  variantkit_os_finish_target(variantkit-launcher)
  list(APPEND packed variantkit-launcher)
endif()
install(TARGETS ${packed} RUNTIME DESTINATION variantkit/bin/packed LIBRARY DESTINATION variantkit/bin/packed
  ARCHIVE COMPONENT import-libraries EXCLUDE_FROM_ALL)
