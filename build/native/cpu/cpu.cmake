# What a CPU module adds to ggml's.
target_compile_options(ggml-cpu PRIVATE "$<$<COMPILE_LANGUAGE:C>:-include${CMAKE_CURRENT_LIST_DIR}/yielding.h>")
