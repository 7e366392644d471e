// The libraries that GPU drivers install, for os_open_library.
#pragma once

#ifdef _WIN32
#define CUDA_DRIVER "nvcuda.dll"
#define LEVEL_ZERO_LOADER "ze_loader.dll"
#define VULKAN_LOADER "vulkan-1.dll"
#define DRIVER_BRINGS_HIP 1
#else
#define CUDA_DRIVER "libcuda.so.1"
#define LEVEL_ZERO_LOADER "libze_loader.so.1"
#define VULKAN_LOADER "libvulkan.so.1"
#define DRIVER_BRINGS_HIP 0
#endif
