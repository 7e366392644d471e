// ggml asks a module whether it runs here, which takes dozens of CPUID instructions, each a trap in a VM.
// variantkit's loader has just checked the same flags, and the OS too. Any other loader gets ggml's own answer.
#include <stdbool.h>
#include <stddef.h>

#undef ggml_backend_score
int ggml_upstream_score(void);

static bool is_checked;

// The loader calls this once the level's flags have passed.
__attribute__((visibility("default"))) const char *variantkit_prepare(bool is_proven) {
    (void)is_proven;
    is_checked = true;
    return NULL;
}

__attribute__((visibility("default"))) int ggml_backend_score(void) { return is_checked ? 1 : ggml_upstream_score(); }
