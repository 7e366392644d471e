// ggml asks a module whether it runs on this CPU. That takes dozens of CPUID instructions, and each one traps in a VM.
// variantkit's loader has just checked the same flags, so this hook answers at once. Any other loader gets ggml's answer.
static bool variantkit_is_cpu_checked;

// The loader calls this after the level's flags have passed its check.
extern "C" __attribute__((visibility("default"))) const char *variantkit_prepare(bool) {
    variantkit_is_cpu_checked = true;
    return nullptr;
}
