// Preloaded, it makes ggml's SYCL backend take Intel's OpenCL CPU device for a GPU.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

// sycl::device::is_gpu() const
bool _ZNK4sycl3_V16device6is_gpuEv(const void *device) { return true; }

// The CPU device refuses an option that ggml gives to the GPU's compiler.
int urProgramBuildExp(void *program, unsigned count, void *devices, const char *options) {
    int (*build)(void *, unsigned, void *, const char *) = dlsym(dlopen("libur_loader.so.0", RTLD_NOW), __func__);
    return build(program, count, devices, "");
}

int urProgramBuild(void *context, void *program, const char *options) {
    int (*build)(void *, void *, const char *) = dlsym(dlopen("libur_loader.so.0", RTLD_NOW), __func__);
    return build(context, program, "");
}
