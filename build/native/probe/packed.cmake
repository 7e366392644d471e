# In an install of packed binaries the loader takes the name of their libggml, and links that library under a new one.
# So it answers ggml_backend_load_all, and every other call goes through to the package's own code.
set(core "${CMAKE_CURRENT_LIST_DIR}/../core")
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

# A stub to link against. It is in the wheel only because auditwheel and delocate look for every library that is named.
set(stub "void variantkit_stub(void) {}\n")
if(NOT APPLE) # Mach-O would record that these are in this very file, where most are in libggml-base.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${core}/ggml_api.h")
  file(READ "${core}/ggml_api.h" declarations)
  string(REGEX MATCHALL "ggml_[a-z0-9_]+\\(" functions "${declarations}")
  foreach(function IN LISTS functions)
    string(APPEND stub "void ${function}void) {}\n")
  endforeach()
endif()
file(CONFIGURE OUTPUT stub.c CONTENT "${stub}")
add_library(variantkit-packed-ggml SHARED "${CMAKE_CURRENT_BINARY_DIR}/stub.c")

file(GLOB loader_sources CONFIGURE_DEPENDS "${core}/loader/*.c")
add_library(ggml SHARED ${loader_sources} "${core}/cpu_features.c")
target_link_libraries(ggml PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB selftest_sources CONFIGURE_DEPENDS "${core}/selftest/*.c")
add_executable(variantkit-selftest ${selftest_sources})
target_link_libraries(variantkit-selftest PRIVATE ggml m)

if(APPLE)
  set_target_properties(variantkit-packed-ggml PROPERTIES INSTALL_NAME_DIR @loader_path BUILD_WITH_INSTALL_NAME_DIR ON)
  add_dependencies(ggml variantkit-packed-ggml)
  # dyld refuses a library that is older than the one that a program was linked with.
  target_link_options(ggml PRIVATE "LINKER:-reexport_library,$<TARGET_FILE:variantkit-packed-ggml>"
    "LINKER:-compatibility_version,65535" "LINKER:-current_version,65535" "LINKER:-undefined,dynamic_lookup")
  target_link_options(variantkit-selftest PRIVATE "LINKER:-undefined,dynamic_lookup")
  set_target_properties(ggml PROPERTIES SUFFIX .0.dylib)
  set(beside @loader_path)
else()
  target_link_libraries(ggml PRIVATE variantkit-packed-ggml)
  target_link_libraries(variantkit-selftest PRIVATE variantkit-packed-ggml)
  set_target_properties(ggml PROPERTIES SUFFIX .so.0)
  set(beside $ORIGIN)
endif()
foreach(target ggml variantkit-selftest)
  target_compile_definitions(${target} PRIVATE VARIANTKIT_WITHOUT_GGML_HEADERS)
  target_compile_features(${target} PRIVATE c_std_11)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${beside}" BUILD_WITH_INSTALL_RPATH ON)
endforeach()
install(TARGETS ggml variantkit-packed-ggml variantkit-selftest DESTINATION variantkit/bin/packed)
