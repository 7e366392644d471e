set(vulkan "${CMAKE_CURRENT_LIST_DIR}")
include("${variantkit_native}/hooks.cmake")

function(variantkit_add_device_finder)
  get_target_property(ggml_directory ggml SOURCE_DIR)
  file(GLOB files "${ggml_directory}/ggml-vulkan/*.cpp")
  variantkit_expect_use(GGML_VK_VISIBLE_DEVICES "ggml's Vulkan backend" "${files}")
  variantkit_add_sources(${VARIANTKIT_MODULE} "${vulkan}/find_devices.c")
  set_property(SOURCE "${vulkan}/find_devices.c" TARGET_DIRECTORY ${VARIANTKIT_MODULE}
    PROPERTY INCLUDE_DIRECTORIES "${variantkit_os_directory}")
  variantkit_link_os(${VARIANTKIT_MODULE})
endfunction()

variantkit_required_change("its choice of Vulkan devices" variantkit_add_device_finder
  "Use a version of the engine whose ggml reads that variable, or build without Vulkan.")
