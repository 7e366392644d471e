// Sums the bytes of stdin on a ggml backend. Like qwen-tts, it reads its text there and exits 1 for --help.
#include <stdio.h>
#include <string.h>

#include "qwen.h"

#ifdef FAULT_SYNTAX
#error this source does not compile
#endif

#ifdef FAULT_AVX
__attribute__((used, noinline)) void leaked_vector_code(void) { __asm__("vzeroupper"); }
#endif

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--help") == 0) {
        fputs("qwentts.cpp stand-in\n", stderr);
        return 1;
    }
    char text[64];
    return qt_sum(text, fread(text, 1, sizeof text, stdin)) == 0 ? 0 : 1;
}
