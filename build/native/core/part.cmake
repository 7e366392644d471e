# What a core adds to an engine: the loader inside libggml, the probe, the self-test, the worker, a limit on threads,
# the files of its library, and the servers' check of origins.
set(core "${CMAKE_CURRENT_LIST_DIR}")
include("${core}/../hooks.cmake")
get_target_property(ggml_directory ggml SOURCE_DIR)

option(VARIANTKIT_HUGE_PAGES "Ask Linux for huge pages for ggml's buffers" OFF)
option(VARIANTKIT_WORKER "Build variantkit-worker over the engine's library" OFF)
set(VARIANTKIT_CPUS_PER_THREAD 1 CACHE STRING "What the engine divides hardware_concurrency() by")
set(VARIANTKIT_THREAD_DEFAULTS "" CACHE STRING "FILE:FUNCTION[:FIELD...] for each default that is found another way")

function(variantkit_hook_core file name statement)
  variantkit_hook("${file}" ${name} "${statement}")
  variantkit_hook_header("${file}" "${core}/hooks.h")
endfunction()

function(variantkit_add_loader)
  set(registry "${ggml_directory}/ggml-backend-reg.cpp")
  variantkit_replace_function("${registry}" ggml_backend_load_all ggml_upstream_load_all)
  variantkit_replace_function("${registry}" ggml_backend_load_all_from_path ggml_upstream_load_all_from_path)
  # Every other way to find a backend or a device goes through these two.
  foreach(name ggml_backend_reg_count ggml_backend_dev_count)
    variantkit_hook_core("${registry}" ${name} "variantkit_load_on_demand();")
  endforeach()
  file(GLOB sources "${core}/loader/*.c")
  variantkit_add_sources(ggml ${sources} "${core}/cpu_features.c")
endfunction()

# Only the link changes, so the core and the modules still share ggml-base's compiled files.
function(variantkit_add_huge_pages)
  variantkit_replace_library_function(posix_memalign SYMBOLS posix_memalign TARGETS ggml-base
    FILES "${ggml_directory}/ggml.c" WHERE ggml.c)
  variantkit_add_sources(ggml-base "${variantkit_os_huge_pages}")
endfunction()

# The program that a LocalAI backend drives. The builder has put the recipe's source for it in the build tree.
function(variantkit_add_worker)
  add_executable(variantkit-worker "${core}/worker/worker.cpp" "${CMAKE_BINARY_DIR}/variantkit-worker.cpp")
  target_compile_features(variantkit-worker PRIVATE cxx_std_17)
  target_include_directories(variantkit-worker PRIVATE "${core}/worker" "${CMAKE_BINARY_DIR}/variantkit-package/include")
  target_link_libraries(variantkit-worker PRIVATE ${VARIANTKIT_LIBRARIES} ggml)
endfunction()

# The engine's own targets of these types, and the worker.
function(variantkit_engine_targets types result)
  variantkit_targets_in("${CMAKE_SOURCE_DIR}" targets)
  list(FILTER targets EXCLUDE REGEX "^(ggml|ggml-base|variantkit-(os|tls|threads|probe|selftest|launcher))$")
  set(found "")
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type IN_LIST types)
      list(APPEND found ${target})
    endif()
  endforeach()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

function(variantkit_limit_hardware_concurrency)
  file(GLOB_RECURSE files RELATIVE "${CMAKE_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}/*.c[cpx]*" "${CMAKE_SOURCE_DIR}/*.h*")
  # These call it too, but do not choose how many threads the engine computes with.
  list(FILTER files EXCLUDE REGEX "(^|/)(ggml/|tests?/|httplib\\.)")
  list(TRANSFORM files PREPEND "${CMAKE_SOURCE_DIR}/")
  variantkit_replace_library_function(hardware_concurrency TARGETS ${binaries} FILES ${files} WHERE "the engine's source"
    SYMBOLS _ZNSt6thread20hardware_concurrencyEv _ZNSt3__16thread20hardware_concurrencyEv)
endfunction()

# The hook calls the function again to get the engine's own answer, and limits that.
function(variantkit_limit_thread_defaults)
  foreach(entry IN LISTS VARIANTKIT_THREAD_DEFAULTS)
    string(REPLACE ":" ";" fields "${entry}")
    list(POP_FRONT fields file name)
    set(counts own)
    if(fields)
      list(TRANSFORM fields PREPEND own. OUTPUT_VARIABLE counts)
    endif()
    set(limit "")
    foreach(count IN LISTS counts)
      string(APPEND limit "${count} = variantkit_limit_threads(${count});")
    endforeach()
    variantkit_hook_core("${CMAKE_SOURCE_DIR}/${file}" ${name} "static thread_local bool is_inner; \
if (!is_inner) { is_inner = true; auto own = ${name}(); is_inner = false; ${limit} return own; }")
  endforeach()
endfunction()

function(variantkit_limit_threads)
  variantkit_engine_targets("EXECUTABLE;SHARED_LIBRARY" binaries)
  add_library(variantkit-threads OBJECT "${core}/threads.c")
  set_property(TARGET variantkit-threads PROPERTY POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(variantkit-threads PRIVATE CPUS_PER_THREAD=${VARIANTKIT_CPUS_PER_THREAD})
  foreach(target IN LISTS binaries)
    variantkit_add_sources(${target} $<TARGET_OBJECTS:variantkit-threads>)
  endforeach()
  if(variantkit_os_limits_cpus)
    variantkit_optional_change("the limit on default thread counts" variantkit_limit_hardware_concurrency)
  endif()
  variantkit_required_change("the limit on default thread counts" variantkit_limit_thread_defaults
    "Correct threads.defaults in the recipe.")
endfunction()

variantkit_required_change("its loader" variantkit_add_loader "Use a version of the engine whose ggml has it.")

file(GLOB selftest_sources "${core}/selftest/*.c")
add_executable(variantkit-selftest ${selftest_sources})
target_link_libraries(variantkit-selftest PRIVATE ggml m)
include("${core}/../probe/probe.cmake")
if(variantkit_os_launcher)
  include("${variantkit_os_launcher}")
endif()

if(VARIANTKIT_HUGE_PAGES AND variantkit_os_huge_pages)
  variantkit_optional_change("huge pages" variantkit_add_huge_pages)
endif()
if(VARIANTKIT_WORKER)
  variantkit_add_worker()
endif()
if(VARIANTKIT_TLS_PACKAGE AND NOT TARGET variantkit-tls)
  variantkit_leave_out("its OpenSSL" "the engine's CMake did not use find_package(OpenSSL)")
endif()
variantkit_limit_threads()
include("${core}/library.cmake")
include("${core}/server/server.cmake")

# A hook in any of the engine's files may call os.h.
variantkit_engine_targets("EXECUTABLE;SHARED_LIBRARY;STATIC_LIBRARY;OBJECT_LIBRARY" engine_targets)
variantkit_link_os(ggml variantkit-selftest ${engine_targets})
variantkit_engine_targets("EXECUTABLE;SHARED_LIBRARY" engine_binaries)
variantkit_os_accept_any_path(ggml ggml-base ${engine_binaries})
variantkit_apply_hooks()
include("${core}/compile_hints.cmake")
