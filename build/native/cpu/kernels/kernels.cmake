# Puts variantkit's kernels in front of ggml's. See docs/kernels.md.
get_target_property(ggml_directory ggml SOURCE_DIR)

function(variantkit_rename_in_ggml name new_name)
  set(file "${ggml_directory}/ggml-cpu/ggml-cpu.c")
  set(uses "")
  if(EXISTS "${file}")
    file(STRINGS "${file}" uses REGEX "[ (]${name}\\(")
  endif()
  if(NOT uses)
    message(FATAL_ERROR "this ggml has no ${name} in ggml-cpu.c, so variantkit's kernels do not fit it. "
      "Build without them: -D VARIANTKIT_KERNELS=OFF")
  endif()
  set_property(SOURCE "${file}" TARGET_DIRECTORY ggml-cpu APPEND PROPERTY COMPILE_DEFINITIONS "${name}=${new_name}")
endfunction()

variantkit_rename_in_ggml(ggml_graph_plan ggml_upstream_graph_plan)
variantkit_rename_in_ggml(ggml_cpu_extra_compute_forward variantkit_compute_forward)

set(kernels "${CMAKE_CURRENT_LIST_DIR}/dispatch.cpp")
target_sources(ggml-cpu PRIVATE "${kernels}")
# -O3 would only compile for longer: the loops that matter are unrolled by hand.
set_property(SOURCE "${kernels}" TARGET_DIRECTORY ggml-cpu APPEND PROPERTY COMPILE_OPTIONS
  -O2 -ftree-vectorize -ffp-contract=fast -fno-strict-aliasing -fvisibility=hidden)
