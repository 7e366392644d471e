# Puts variantkit's kernels in front of ggml's. See docs/kernels.md.
get_target_property(ggml_directory ggml SOURCE_DIR)
set(dispatcher "${ggml_directory}/ggml-cpu/ggml-cpu.c")
set(ggml_graph_plan ggml_upstream_graph_plan)
set(ggml_cpu_extra_compute_forward variantkit_compute_forward)
foreach(name ggml_graph_plan ggml_cpu_extra_compute_forward)
  set(uses "")
  if(EXISTS "${dispatcher}")
    file(STRINGS "${dispatcher}" uses REGEX "[ (]${name}\\(")
  endif()
  if(NOT uses)
    message(FATAL_ERROR "this ggml has no ${name} in ggml-cpu.c, so variantkit's kernels do not fit it. "
      "Set VARIANTKIT_KERNELS to false to build without them.")
  endif()
  set_property(SOURCE "${dispatcher}" TARGET_DIRECTORY ggml-cpu APPEND PROPERTY COMPILE_DEFINITIONS "${name}=${${name}}")
endforeach()

file(GLOB kernel_sources "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
target_sources(ggml-cpu PRIVATE ${kernel_sources})
# -O3 would only compile for longer: the loops that matter are unrolled and vectorised by hand.
set_property(SOURCE ${kernel_sources} TARGET_DIRECTORY ggml-cpu APPEND PROPERTY COMPILE_OPTIONS
  -O2 -ftree-vectorize -ffp-contract=fast -fno-strict-aliasing -fvisibility=hidden)
