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

# ggml leaves these out with no more than a line in CMake's log.
function(variantkit_name_missing_shader_extensions)
  get_target_property(directory ${VARIANTKIT_MODULE} SOURCE_DIR)
  get_directory_property(results DIRECTORY "${directory}" VARIABLES)
  list(FILTER results INCLUDE REGEX "^GGML_VULKAN_.+_GLSLC_SUPPORT$")
  set(missing "")
  foreach(result IN LISTS results)
    get_directory_property(is_supported DIRECTORY "${directory}" DEFINITION ${result})
    if(NOT is_supported)
      string(REGEX REPLACE "^GGML_VULKAN_(.+)_GLSLC_SUPPORT$" "\\1" extension ${result})
      list(APPEND missing ${extension})
    endif()
  endforeach()
  if(missing)
    list(JOIN missing ", " missing)
    variantkit_leave_out("the faster shaders for ${missing}" "its glslc is too old for them")
  endif()
endfunction()

variantkit_name_missing_shader_extensions()

# The toolkit has only the build machine's loader. An import library for vulkan-1.dll comes from a stub of that name.
function(variantkit_link_vulkan_stub)
  file(STRINGS "${Vulkan_INCLUDE_DIR}/vulkan/vulkan_core.h" functions REGEX "^VKAPI_ATTR .* VKAPI_CALL vk")
  list(TRANSFORM functions REPLACE ".* (vk[A-Za-z0-9]+)\\(.*" "void \\1(void) {}\n")
  list(JOIN functions "" functions)
  file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/vulkan-1.c" CONTENT "${functions}")
  add_library(vulkan-1 SHARED "${CMAKE_BINARY_DIR}/vulkan-1.c")
  target_include_directories(vulkan-1 SYSTEM INTERFACE "${Vulkan_INCLUDE_DIR}")
  get_target_property(libraries ${VARIANTKIT_MODULE} LINK_LIBRARIES)
  list(TRANSFORM libraries REPLACE "^Vulkan::Vulkan$" vulkan-1)
  set_property(TARGET ${VARIANTKIT_MODULE} PROPERTY LINK_LIBRARIES ${libraries})
endfunction()

if(variantkit_os_import_suffix)
  variantkit_link_vulkan_stub()
endif()
