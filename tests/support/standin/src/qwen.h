// The stand-in's library. Like qwentts.cpp's, it has a C interface that shows nothing of ggml.
#pragma once

#include <stddef.h>

#ifdef QWEN_BUILD
#define QT_API __attribute__((visibility("default")))
#else
#define QT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

// Sums the first 64 bytes of `text` on a ggml backend, and prints the result. Returns 0, or -1 if there is no backend.
QT_API int qt_sum(const char *text, size_t length);

#ifdef __cplusplus
}
#endif
