// The loader's choice, with no ggml: prints the part that it takes, and the variables named as arguments.
#include <stdio.h>
#include <stdlib.h>

#include "loader.h"

int main(int argc, char **argv) {
    if (!choose_next_gpu()) return puts("none"), 0;
    puts(value_of("gpu"));
    for (int i = 1; i < argc; i++) puts(getenv(argv[i]) ?: "");
}
