// A vendor's library may have a run path of its own, which leads to another copy of what it needs, or to none.
// The linker does not search for a name that it has loaded, so each library is opened here after those that it needs.
#define _GNU_SOURCE
#include "launch.h"

#ifdef __linux__
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "settings.h"

enum { MAX_LIBRARIES = 256 };

static struct library { const char *name; bool is_visited; } libraries[MAX_LIBRARIES + 1];

static void preload(const char *name);

static bool read_at(int file, Elf64_Off offset, void *into, size_t size) {
    return pread(file, into, size, (off_t)offset) == (ssize_t)size;
}

// The segment of `type` that holds `address`; with an address of 0, the first of that type.
static bool find_segment(int file, Elf64_Word type, Elf64_Addr address, Elf64_Phdr *segment) {
    Elf64_Ehdr header;
    if (!read_at(file, 0, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        if (!read_at(file, header.e_phoff + i * sizeof *segment, segment, sizeof *segment)) return false;
        if (segment->p_type == type && (!address || address - segment->p_vaddr < segment->p_filesz)) return true;
    }
    return false;
}

// Advances `offset` through the dynamic section to the next entry with `tag`.
static bool next_entry(int file, Elf64_Off *offset, Elf64_Sxword tag, Elf64_Dyn *entry) {
    while (read_at(file, *offset, entry, sizeof *entry) && entry->d_tag != DT_NULL) {
        *offset += sizeof *entry;
        if (entry->d_tag == tag) return true;
    }
    return false;
}

static void preload_needs(int file) {
    Elf64_Phdr dynamic, loaded;
    Elf64_Dyn entry;
    if (!find_segment(file, PT_DYNAMIC, 0, &dynamic)) return;
    Elf64_Off offset = dynamic.p_offset;
    if (!next_entry(file, &offset, DT_STRTAB, &entry) || !find_segment(file, PT_LOAD, entry.d_un.d_ptr, &loaded)) return;
    const Elf64_Off strings = loaded.p_offset + (entry.d_un.d_ptr - loaded.p_vaddr);
    for (offset = dynamic.p_offset; next_entry(file, &offset, DT_NEEDED, &entry);) {
        char name[NAME_MAX + 1] = "";
        if (pread(file, name, NAME_MAX, (off_t)(strings + entry.d_un.d_val)) > 0) preload(name);
    }
}

static void preload(const char *name) {
    struct library *library = libraries;
    while (library->name && strcmp(library->name, name) != 0) library++;
    if (!library->name || library->is_visited) return;
    library->is_visited = true;
    // The program may have its own copy, as PyTorch has of cuBLAS. The module will get that one, so a second is waste.
    if (dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return;

    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", own_directory(), name);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    preload_needs(file);
    close(file);
    // A failure that matters comes again when the module is opened, and is reported there.
    path_to_open(name, path, sizeof path);
    if (!dlopen(path, RTLD_LAZY | RTLD_LOCAL)) dlerror();
}

void preload_vendor_libraries(void) {
    memset(libraries, 0, sizeof libraries);  // an earlier part may have been tried
    char *names = value_of("vendor");
    for (size_t count = 0; names && count < MAX_LIBRARIES; count++) libraries[count].name = strsep(&names, " ");
    for (const struct library *library = libraries; library->name; library++) preload(library->name);
}
#else
void preload_vendor_libraries(void) {}
#endif
