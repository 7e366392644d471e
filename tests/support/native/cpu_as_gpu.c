// Preloaded, it makes ggml's SYCL backend take Intel's OpenCL CPU device for a GPU.
#include <stdbool.h>

// sycl::device::is_gpu() const
bool _ZNK4sycl3_V16device6is_gpuEv(const void *device) { return true; }
