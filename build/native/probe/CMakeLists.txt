cmake_minimum_required(VERSION 3.24)
project(variantkit-probe LANGUAGES C)

# The probe must start on the oldest CPU, so the builder's CFLAGS are dropped.
set(CMAKE_C_FLAGS "")

include(probe.cmake)
target_compile_options(variantkit-probe PRIVATE -Wall -Wextra)
if(NOT APPLE)
  target_compile_options(variantkit-probe PRIVATE
    "-march=$<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>,x86-64,armv8-a>")
endif()
install(TARGETS variantkit-probe DESTINATION variantkit/bin)
