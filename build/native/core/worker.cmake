# The program that a LocalAI backend drives, for an engine with no server that suits. The builder puts the recipe's
# source for it in the build tree.
option(VARIANTKIT_WORKER "Build variantkit-worker over the engine's library" OFF)
if(VARIANTKIT_WORKER)
  file(GLOB worker_sources "${CMAKE_CURRENT_LIST_DIR}/worker/*.cpp")
  add_executable(variantkit-worker ${worker_sources} "${CMAKE_BINARY_DIR}/variantkit-worker.cpp")
  target_compile_features(variantkit-worker PRIVATE cxx_std_17)
  target_include_directories(variantkit-worker PRIVATE
    "${CMAKE_CURRENT_LIST_DIR}/worker" "${CMAKE_BINARY_DIR}/variantkit-package/include")
  target_link_libraries(variantkit-worker PRIVATE ${VARIANTKIT_LIBRARIES} ggml)
endif()
