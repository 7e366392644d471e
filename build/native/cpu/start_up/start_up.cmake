# Takes out of loading the module what a launch need not pay for. No result changes, so a ggml that is
# written otherwise simply keeps its own way.
get_target_property(ggml_directory ggml SOURCE_DIR)
set(initialiser "${ggml_directory}/ggml-cpu/ggml-cpu.c")
set(text "")
if(EXISTS "${initialiser}")
  file(READ "${initialiser}" text)
endif()
string(REGEX MATCHALL "ggml_table_gelu|ggml_gelu_" uses "${text}")
list(LENGTH uses use_count)
string(JOIN "[ \r\n]+" table_filling
  "ggml_table_f32_f16\\[i\\] = f;"
  "ggml_table_gelu_f16\\[i\\] = GGML_CPU_FP32_TO_FP16\\(ggml_gelu_f32\\(f\\)\\);"
  "ggml_table_gelu_quick_f16\\[i\\] = GGML_CPU_FP32_TO_FP16\\(ggml_gelu_quick_f32\\(f\\)\\);")
if(use_count EQUAL 4 AND text MATCHES "${table_filling}"
    AND text MATCHES " ggml_graph_compute\\([^)]*\\) {[ \r\n]+ggml_cpu_init\\(\\);")
  set_property(SOURCE "${initialiser}" TARGET_DIRECTORY ggml-cpu APPEND PROPERTY COMPILE_OPTIONS
    "-include${CMAKE_CURRENT_LIST_DIR}/late_gelu_tables.h")
else()
  message(STATUS "variantkit: this ggml fills its GELU tables when the module loads")
endif()

# That target is compiled without the level's flags.
if(TARGET ggml-cpu-feats)
  target_compile_definitions(ggml-cpu-feats PRIVATE ggml_backend_score=ggml_upstream_score)
  target_sources(ggml-cpu-feats PRIVATE "${CMAKE_CURRENT_LIST_DIR}/score.c")
endif()

# The loader binds every symbol at once, and most of those that the module asks for are its own.
# A linked-in C++ runtime already has -Bsymbolic, which this weaker flag would cancel.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_MODULE_LINKER_FLAGS MATCHES "-Bsymbolic")
  target_link_options(ggml-cpu PRIVATE "LINKER:-Bsymbolic-functions")
endif()
