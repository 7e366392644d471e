# The wheel's native files: the probe, and the loader and self-test for binaries that were built elsewhere.
cmake_minimum_required(VERSION 3.24)
project(variantkit-native LANGUAGES C)

# They must start on the oldest CPU, so the builder's CFLAGS are dropped.
set(CMAKE_C_FLAGS "")
add_compile_options(-Wall -Wextra)
if(NOT APPLE)
  add_compile_options("-march=$<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>,x86-64,armv8-a>")
endif()

include(probe.cmake)
install(TARGETS variantkit-probe DESTINATION variantkit/bin)
include(packed.cmake)
