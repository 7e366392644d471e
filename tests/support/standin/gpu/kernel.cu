extern "C" __attribute__((global)) void kernel(int *out) { *out = 1; }
