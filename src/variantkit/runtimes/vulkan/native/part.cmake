target_sources(${VARIANTKIT_MODULE} PRIVATE "${CMAKE_CURRENT_LIST_DIR}/find_devices.c")
