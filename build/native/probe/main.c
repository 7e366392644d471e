// variantkit-probe cpu|RUNTIME [lines]: what a native process on this host really gets.
#define _GNU_SOURCE
#include <string.h>
#ifdef __linux__
#include <link.h>
#endif
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

#include "../core/cpu_features.h"
#include "probe.h"

void *open_driver(const char *const *names) {
    for (; *names; names++) {
        void *library = dlopen(*names, RTLD_NOW);
        if (library) return library;
        const char *error = dlerror();
        const bool names_itself = strstr(error, *names) && !strstr(error, "needed by");
        if (!names_itself || !strcasestr(error, "no such file")) {
            answer_error(error, 0);
            return NULL;
        }
    }
    answer_absent();
    return NULL;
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
#ifdef __GLIBC__
    printf(", \"glibc\": \"%s\"", gnu_get_libc_version());
#endif
#ifdef __linux__
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    struct link_map *map;
    if (library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0) {
        printf(", \"libstdcxx\": ");
        print_string(map->l_name);
    }
#endif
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
