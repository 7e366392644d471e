cmake_minimum_required(VERSION 3.24)
project(variantkit-probe LANGUAGES C)

# The probe must start on the oldest CPU, so the builder's CFLAGS are dropped.
set(CMAKE_C_FLAGS "")
add_executable(variantkit-probe main.c cuda.c metal.c vulkan.c ../cpu_features.c)
target_compile_features(variantkit-probe PRIVATE c_std_11)
target_compile_options(variantkit-probe PRIVATE -Wall -Wextra)
if(NOT APPLE)
  target_compile_options(variantkit-probe PRIVATE
    "-march=$<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>,x86-64,armv8-a>")
endif()
target_link_libraries(variantkit-probe PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS variantkit-probe DESTINATION variantkit/bin)
