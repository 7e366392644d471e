// variantkit-probe cpu|RUNTIME [lines]: prints the CPU features or the devices that a process on this host can use.
#include <string.h>

#include "../core/cpu_features.h"
#include "probe.h"

void *open_driver(const char *const *names) {
    for (; *names; names++) {
        void *library = os_open_library(*names, OS_BIND_NOW);
        if (library) return library;
        const char *error = os_library_error();
        if (!os_is_library_absent(*names, error)) {
            answer_error(error, 0);
            return NULL;
        }
    }
    answer_absent();
    return NULL;
}

static void print_field(const char *name, const char *value) {
    printf(", \"%s\": ", name);
    print_string(value);
}

static void probe_cpu(void) {
    printf("{\"flags\": [");
    const char *separator = "", *name;
    for (size_t i = 0; (name = cpu_feature_name(i)); i++) {
        if (!cpu_has(name)) continue;
        printf("%s\"%s\"", separator, name);
        separator = ", ";
    }
    putchar(']');
    os_describe_runtime(print_field);
    puts("}");
}

#define RUNTIME(name) void probe_##name(void);
RUNTIMES
#undef RUNTIME

int main(int argc, char **argv) {
#define RUNTIME(name) {#name, probe_##name},
    static const struct { const char *name; void (*run)(void); } PROBES[] = {RUNTIME(cpu) RUNTIMES};
    answers_in_lines = argc == 3 && strcmp(argv[2], "lines") == 0;
    for (size_t i = 0; argc == 2 + answers_in_lines && i < sizeof PROBES / sizeof *PROBES; i++) {
        if (strcmp(argv[1], PROBES[i].name) != 0) continue;
        PROBES[i].run();
        return 0;
    }
    fputs("usage: variantkit-probe cpu|RUNTIME [lines]\n", stderr);
    return 2;
}
