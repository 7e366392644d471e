# A stand-in for qwentts.cpp with the same shape: ggml as a submodule with a
# changed ABI, outputs in the build root, and nothing installed.
cmake_minimum_required(VERSION 3.14)
project(standin C CXX)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
add_compile_definitions(GGML_MAX_NAME=128)
add_subdirectory(ggml)

set(STANDIN_FAULT "" CACHE STRING "A fault for tests to ask for: AVX, SYNTAX or NO_LOADER")
foreach(program qwen-tts qwen-codec tts-server)
  add_executable(${program} src/main.c)
  target_link_libraries(${program} PRIVATE ggml)
  target_compile_definitions(${program} PRIVATE FAULT_${STANDIN_FAULT})
endforeach()
