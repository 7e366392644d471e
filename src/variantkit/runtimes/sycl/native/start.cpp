// With no GPU, ggml's SYCL backend throws as it starts, and that would abort the engine.
// This starts it first and catches the exception, so that the loader can report the failure.
#include <cstdio>
#include <exception>

extern "C" void *ggml_backend_init();

extern "C" __attribute__((visibility("default"))) const char *variantkit_prepare(bool) {
    static char fault[512];
    try {
        ggml_backend_init();
        return nullptr;
    } catch (const std::exception &error) {
        std::snprintf(fault, sizeof fault, "SYCL did not start (%s)", error.what());
        return fault;
    } catch (...) {
        return "SYCL did not start";
    }
}
