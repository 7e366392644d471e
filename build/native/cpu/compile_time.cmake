# Shortens a CPU module's build, and leaves its kernels as they are.
option(VARIANTKIT_PLAIN "Compile each file as the engine would" OFF)

function(variantkit_shorten_cpu_build)
  get_target_property(directory ggml-cpu SOURCE_DIR)

  # Each of these would spend about a second on the same headers.
  set(small ggml-cpu.cpp traits.cpp hbm.cpp binary-ops.cpp unary-ops.cpp)
  if(NOT GGML_AMX_INT8)
    list(APPEND small amx/amx.cpp amx/mmq.cpp)  # which are then empty
  endif()
  list(TRANSFORM small PREPEND "${directory}/ggml-cpu/")
  set_property(SOURCE ${small} TARGET_DIRECTORY ggml-cpu PROPERTY UNITY_GROUP small)
  set_target_properties(ggml-cpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

  # On x86 ggml repacks weights only where it has AVX2, so the levels below never run these loops.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$" AND NOT GGML_AVX2 AND NOT APPLE)
    set_property(SOURCE "${directory}/ggml-cpu/repack.cpp" TARGET_DIRECTORY ggml-cpu APPEND PROPERTY COMPILE_OPTIONS -Og)
  endif()
endfunction()

if(NOT VARIANTKIT_PLAIN)
  variantkit_shorten_cpu_build()
endif()
