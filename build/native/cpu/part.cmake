# What a CPU module adds to ggml's: a quicker start, threads that yield and are kept, and variantkit's kernels.
set(cpu "${CMAKE_CURRENT_LIST_DIR}")
include("${cpu}/../hooks.cmake")
get_target_property(ggml_directory ggml SOURCE_DIR)
set(ggml_cpu_c "${ggml_directory}/ggml-cpu/ggml-cpu.c")

option(VARIANTKIT_PLAIN "Compile each file as the engine would" OFF)
option(VARIANTKIT_CPU_HOOKS "Start sooner, and let waiting threads yield" ON)
set(VARIANTKIT_TUNE "" CACHE STRING "The CPU to schedule this level's code for")
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" VARIANTKIT_IS_X86_64)

function(variantkit_add_yielding)
  variantkit_hook("${ggml_cpu_c}" ggml_thread_cpu_relax "variantkit_yield_now_and_then();")
  variantkit_hook_header("${ggml_cpu_c}" "${cpu}/yielding.h")
endfunction()

function(variantkit_keep_threads)
  variantkit_hook("${ggml_cpu_c}" ggml_graph_compute
    "enum ggml_status variantkit_status; if (variantkit_compute_with_kept_threads(cgraph, cplan, &variantkit_status)) return variantkit_status;")
  variantkit_hook_header("${ggml_cpu_c}" "${cpu}/kept_threads.h")
endfunction()

function(variantkit_fill_gelu_tables_late)
  # Nothing else in the file may touch the tables, and the header repeats these three assignments.
  variantkit_expect_text("${ggml_cpu_c}" ggml_table_gelu 2)
  variantkit_expect_text("${ggml_cpu_c}" "ggml_table_f32_f16[i] = f;" 1)
  foreach(name gelu gelu_quick)
    variantkit_hook_text("${ggml_cpu_c}" "ggml_table_${name}_f16[i] = GGML_CPU_FP32_TO_FP16(ggml_${name}_f32(f));" "if (0)")
  endforeach()
  variantkit_hook("${ggml_cpu_c}" ggml_graph_compute "variantkit_fill_gelu_tables_once();")
  variantkit_hook_header("${ggml_cpu_c}" "${cpu}/late_gelu_tables.h")
endfunction()

function(variantkit_skip_cpu_check)
  set(file "${ggml_directory}/ggml-cpu/arch/x86/cpu-feats.cpp")
  variantkit_hook("${file}" ggml_backend_cpu_x86_score "if (variantkit_is_cpu_checked) return 1;")
  variantkit_hook_header("${file}" "${cpu}/skip_cpu_check.h")
endfunction()

# See docs/kernels.md.
function(variantkit_add_kernels)
  variantkit_replace_function("${ggml_cpu_c}" ggml_graph_plan ggml_upstream_graph_plan)
  variantkit_replace_function("${ggml_cpu_c}" ggml_cpu_extra_compute_forward variantkit_compute_forward)
  set(kernels "${cpu}/kernels/dispatch.cpp")
  variantkit_add_sources(ggml-cpu "${kernels}")
  # -O3 would only take longer to compile, because the loops that matter are unrolled by hand.
  set_property(SOURCE "${kernels}" TARGET_DIRECTORY ggml-cpu APPEND PROPERTY COMPILE_OPTIONS
    -O2 -ftree-vectorize -ffp-contract=fast -fno-strict-aliasing -fvisibility=hidden)
endfunction()

# These shorten the build, and leave the code that computes as it is.
function(variantkit_add_cpu_compile_hints)
  # Alone, each of these would spend about a second on the same headers.
  set(small ggml-cpu.cpp traits.cpp hbm.cpp binary-ops.cpp unary-ops.cpp)
  if(NOT GGML_AMX_INT8)
    list(APPEND small amx/amx.cpp amx/mmq.cpp)  # which are then empty
  endif()
  # On x86 these loops only rearrange weights as a model loads, and only if the CPU has AVX2.
  set(cold "")
  set(cold_level -Og)
  if(VARIANTKIT_IS_X86_64)
    set(cold repack.cpp)
  endif()
  if(GGML_AVX2)
    set(cold_level -O2)
  endif()

  set(missing "")
  foreach(name IN LISTS small cold)
    set(file "${ggml_directory}/ggml-cpu/${name}")
    if(NOT EXISTS "${file}")
      list(APPEND missing ggml-cpu/${name})
    elseif(name IN_LIST cold)
      set_property(SOURCE "${file}" TARGET_DIRECTORY ggml-cpu APPEND PROPERTY COMPILE_OPTIONS ${cold_level})
    else()
      set_property(SOURCE "${file}" TARGET_DIRECTORY ggml-cpu PROPERTY UNITY_GROUP small)
    endif()
  endforeach()
  set_target_properties(ggml-cpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  variantkit_leave_out_hints("${missing}")
endfunction()

if(VARIANTKIT_CPU_HOOKS)
  variantkit_optional_change("the yielding of waiting threads" variantkit_add_yielding)
  variantkit_optional_change("the keeping of threads" variantkit_keep_threads)
  variantkit_optional_change("the late filling of GELU tables" variantkit_fill_gelu_tables_late)
endif()
# An Arm module that is built for one level has no check of ggml's to skip.
if(VARIANTKIT_CPU_HOOKS AND VARIANTKIT_IS_X86_64)
  variantkit_optional_change("the shortcut past ggml's CPU check" variantkit_skip_cpu_check)
endif()
if(VARIANTKIT_KERNELS AND VARIANTKIT_IS_X86_64)
  variantkit_optional_change("variantkit's kernels" variantkit_add_kernels)
endif()
variantkit_link_os(ggml-cpu)
variantkit_apply_hooks()

# The loader binds every symbol at once, and most of those that the module needs are its own.
variantkit_os_bind_own_functions(ggml-cpu)

# Tuning changes no requirement, so a compiler that is too old for it builds the level without it.
if(VARIANTKIT_TUNE)
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag("-mtune=${VARIANTKIT_TUNE}" VARIANTKIT_CAN_TUNE)
  if(VARIANTKIT_CAN_TUNE)
    target_compile_options(ggml-cpu PRIVATE "-mtune=${VARIANTKIT_TUNE}")
  endif()
endif()

if(NOT VARIANTKIT_PLAIN)
  variantkit_add_cpu_compile_hints()
endif()
