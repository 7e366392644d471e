// As ggml's SYCL backend does, it throws as it starts if there is no GPU.
#include <cstdlib>
#include <stdexcept>

extern "C" void *start_device();

extern "C" void *ggml_backend_init() {
    if (!*std::getenv("STANDIN_INTEL")) throw std::runtime_error("can not find preferred GPU platform");
    return start_device();
}
