# The probe. The wheel has one for `detect`, and each core has one for its loader.
set(probe_directory "${CMAKE_CURRENT_LIST_DIR}")
file(GLOB probe_sources CONFIGURE_DEPENDS "${probe_directory}/*.c")
add_executable(variantkit-probe ${probe_sources} "${probe_directory}/../core/cpu_features.c")

# Every other source here is a runtime's probe: NAME.c defines probe_NAME.
list(FILTER probe_sources EXCLUDE REGEX "/(main|answer)\\.c$")
list(TRANSFORM probe_sources REPLACE ".*/(.*)\\.c" "RUNTIME(\\1)")
list(JOIN probe_sources " " probe_runtimes)
target_compile_definitions(variantkit-probe PRIVATE "RUNTIMES=${probe_runtimes}")
target_compile_features(variantkit-probe PRIVATE c_std_11)
variantkit_link_os(variantkit-probe)
