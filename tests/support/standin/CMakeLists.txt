# A stand-in for qwentts.cpp with the same shape: ggml as a submodule with a
# changed ABI, a shared library on request, outputs in the build root, and nothing installed.
cmake_minimum_required(VERSION 3.14)
project(standin C CXX)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
add_compile_definitions(GGML_MAX_NAME=128)

# A GPU backend takes ggml a quarter of an hour to compile, so gpu/ builds a small one under its name.
foreach(backend CUDA HIP VULKAN SYCL)
  option(GGML_${backend} "Build a stand-in for this backend" OFF)
  if(GGML_${backend})
    set(STANDIN_BACKEND ${backend})
    set(GGML_${backend} OFF)
  endif()
endforeach()
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
add_subdirectory(ggml)
if(STANDIN_BACKEND)
  add_subdirectory(gpu)
endif()

set(STANDIN_FAULT "" CACHE STRING "A fault for tests to ask for: AVX, SYNTAX or NO_LOADER")
add_library(qwen-core STATIC src/qwen.cpp)
target_link_libraries(qwen-core PUBLIC ggml)
target_compile_definitions(qwen-core PRIVATE FAULT_${STANDIN_FAULT})

# No program links it, and it has no version.
option(QWEN_SHARED "Build the shared library" OFF)
if(QWEN_SHARED)
  add_library(qwen SHARED src/qwen.cpp src/speech.cpp)
  target_link_libraries(qwen PRIVATE ggml ggml-base)
  target_compile_definitions(qwen PRIVATE QWEN_BUILD FAULT_${STANDIN_FAULT})
  set_target_properties(qwen PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endif()

foreach(program qwen-tts qwen-codec tts-server)
  add_executable(${program} src/main.c)
  target_link_libraries(${program} PRIVATE qwen-core)
  target_compile_definitions(${program} PRIVATE FAULT_${STANDIN_FAULT})
endforeach()
