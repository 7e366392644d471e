# What a CPU module adds to ggml's.
target_compile_options(ggml-cpu PRIVATE "$<$<COMPILE_LANGUAGE:C>:-include${CMAKE_CURRENT_LIST_DIR}/yielding.h>")
include("${CMAKE_CURRENT_LIST_DIR}/start_up/start_up.cmake")

# Tuning changes no requirement, so a compiler too old for it builds the level without.
set(VARIANTKIT_TUNE "" CACHE STRING "The CPU to schedule this level's code for")
if(VARIANTKIT_TUNE)
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag("-mtune=${VARIANTKIT_TUNE}" VARIANTKIT_CAN_TUNE)
  if(VARIANTKIT_CAN_TUNE)
    target_compile_options(ggml-cpu PRIVATE "-mtune=${VARIANTKIT_TUNE}")
  endif()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/compile_time.cmake")

if(VARIANTKIT_KERNELS)
  include(CheckSymbolExists)
  check_symbol_exists(__x86_64__ "" VARIANTKIT_IS_X86_64)
  if(VARIANTKIT_IS_X86_64)
    include("${CMAKE_CURRENT_LIST_DIR}/kernels/kernels.cmake")
  endif()
endif()
