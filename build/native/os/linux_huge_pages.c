// Linux: asks for huge pages for ggml's large buffers. Many distributions give them only on request.
// The linker sends libggml-base's calls of posix_memalign here.
#define _GNU_SOURCE 1
#include <stddef.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

int __real_posix_memalign(void **memory, size_t alignment, size_t size);

__attribute__((visibility("hidden"))) int __wrap_posix_memalign(void **memory, size_t alignment, size_t size) {
    if (size < HUGE_PAGE || alignment > HUGE_PAGE) return __real_posix_memalign(memory, alignment, size);
    const int error = __real_posix_memalign(memory, HUGE_PAGE, size);
    if (!error) madvise(*memory, size - size % HUGE_PAGE, MADV_HUGEPAGE);
    return error;
}
