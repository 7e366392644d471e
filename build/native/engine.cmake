# Included into an engine's own top-level project for every part. Once the
# engine has defined its targets, it gives them one output directory and
# relative search paths, whatever the engine asked for.
include_guard(GLOBAL)

# Declared for every part, because `-D` sets an option for every part.
option(VARIANTKIT_KERNELS "Give x86-64's CPU modules variantkit's own kernels" OFF)

function(variantkit_relocate directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "^(EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)$")
      set_target_properties(${target} PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/variantkit-out"
        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/variantkit-out"
        BUILD_WITH_INSTALL_RPATH ON
        INSTALL_RPATH_USE_LINK_PATH OFF
        INSTALL_RPATH "${variantkit_os_origin}")
    endif()
    variantkit_os_finish_target(${target})
  endforeach()
  get_property(children DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    variantkit_relocate("${child}")
  endforeach()
endfunction()

function(variantkit_finish)
  set(variantkit_native "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  include("${variantkit_native}/os/os.cmake")
  if(TARGET ggml)
    get_target_property(type ggml TYPE)
  endif()
  if(NOT type STREQUAL "SHARED_LIBRARY")
    message(FATAL_ERROR "this engine does not build ggml as a shared library, so it cannot be split into parts")
  endif()
  if(VARIANTKIT_MODULE)
    if(NOT TARGET ${VARIANTKIT_MODULE})
      message(FATAL_ERROR "the options did not turn on the ${VARIANTKIT_MODULE} backend")
    endif()
    # On the module alone, so that all levels share one compiled ggml-base.
    target_compile_options(${VARIANTKIT_MODULE} PRIVATE ${VARIANTKIT_MODULE_FLAGS})
  endif()
  # What variantkit adds to this kind of part: core/, cpu/, or a runtime's own native/.
  include("${VARIANTKIT_ADDITIONS}/part.cmake" OPTIONAL)
  variantkit_relocate("${CMAKE_SOURCE_DIR}")
endfunction()

cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL variantkit_finish)
