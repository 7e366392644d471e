cmake_minimum_required(VERSION 3.24)
project(variantkit-probe LANGUAGES C)

# The probe must start on the oldest CPU, so the builder's CFLAGS are dropped.
set(CMAKE_C_FLAGS "")

# Every other source here is a runtime's probe: NAME.c defines probe_NAME.
file(GLOB runtimes RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM runtimes main.c)
add_executable(variantkit-probe main.c ${runtimes} ../core/cpu_features.c)
list(TRANSFORM runtimes REPLACE "(.*)\\.c" "RUNTIME(\\1)")
list(JOIN runtimes " " runtimes)
target_compile_definitions(variantkit-probe PRIVATE "RUNTIMES=${runtimes}")
target_compile_features(variantkit-probe PRIVATE c_std_11)
target_compile_options(variantkit-probe PRIVATE -Wall -Wextra)
if(NOT APPLE)
  target_compile_options(variantkit-probe PRIVATE
    "-march=$<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>,x86-64,armv8-a>")
endif()
target_link_libraries(variantkit-probe PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS variantkit-probe DESTINATION variantkit/bin)
