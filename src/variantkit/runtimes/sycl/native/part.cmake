target_sources(${VARIANTKIT_MODULE} PRIVATE "${CMAKE_CURRENT_LIST_DIR}/start.cpp")

# oneMKL's CMake files write the builder's directory into the RPATH. If this misses it, the part's audit fails.
if(TARGET MKL::MKL_SYCL::BLAS)
  get_target_property(links MKL::MKL_SYCL::BLAS INTERFACE_LINK_LIBRARIES)
  list(FILTER links EXCLUDE REGEX "^-Wl,-rpath")
  set_property(TARGET MKL::MKL_SYCL::BLAS PROPERTY INTERFACE_LINK_LIBRARIES ${links})
endif()
