# What a core adds to an engine: the loader inside libggml, its probe, the self-test, the limit on threads, the library's files.
set(native "${CMAKE_CURRENT_LIST_DIR}")
include("${native}/hooks.cmake")

get_target_property(ggml_directory ggml SOURCE_DIR)
set_property(SOURCE "${ggml_directory}/ggml-backend-reg.cpp" TARGET_DIRECTORY ggml
  APPEND PROPERTY COMPILE_DEFINITIONS
    ggml_backend_load_all=ggml_upstream_load_all
    ggml_backend_load_all_from_path=ggml_upstream_load_all_from_path)
file(GLOB loader_sources "${native}/loader/*.c")
target_sources(ggml PRIVATE ${loader_sources} "${native}/cpu_features.c")
# Every other way to find a backend or a device goes through these two.
foreach(name ggml_backend_reg_count ggml_backend_dev_count)
  variantkit_hook("${ggml_directory}/ggml-backend-reg.cpp" ${name} "variantkit_load_on_demand();")
endforeach()

file(GLOB selftest_sources "${native}/selftest/*.c")
add_executable(variantkit-selftest ${selftest_sources})
target_link_libraries(variantkit-selftest PRIVATE ggml m)
include("${native}/../probe/probe.cmake")

option(VARIANTKIT_HUGE_PAGES "Ask Linux for huge pages for ggml's buffers" OFF)
if(VARIANTKIT_HUGE_PAGES AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_sources(ggml-base PRIVATE "${native}/huge_pages.c")
  target_link_options(ggml-base PRIVATE "LINKER:--wrap=posix_memalign")
endif()

include("${native}/worker.cmake")
include("${native}/threads.cmake")
include("${native}/library.cmake")
include("${native}/server/server.cmake")
variantkit_apply_hooks()
include("${native}/compile_hints.cmake")
