// Linux: the running program, ELF libraries and CPU features.
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

#include "os.h"

bool os_program_path(char path[OS_MAX_PATH]) { return realpath("/proc/self/exe", path); }

static bool read_at(int file, Elf64_Off offset, void *into, size_t size) {
    return pread(file, into, size, (off_t)offset) == (ssize_t)size;
}

// Finds the segment of `type` that holds `address`. With an address of 0, it finds the first of that type.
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

static void visit_needed(int file, void (*visit)(const char *name)) {
    Elf64_Phdr dynamic, loaded;
    Elf64_Dyn entry;
    if (!find_segment(file, PT_DYNAMIC, 0, &dynamic)) return;
    Elf64_Off offset = dynamic.p_offset;
    if (!next_entry(file, &offset, DT_STRTAB, &entry) || !find_segment(file, PT_LOAD, entry.d_un.d_ptr, &loaded)) return;
    const Elf64_Off strings = loaded.p_offset + (entry.d_un.d_ptr - loaded.p_vaddr);
    for (offset = dynamic.p_offset; next_entry(file, &offset, DT_NEEDED, &entry);) {
        char name[NAME_MAX + 1] = "";
        if (pread(file, name, NAME_MAX, (off_t)(strings + entry.d_un.d_val)) > 0) visit(name);
    }
}

bool os_visit_needed_libraries(const char *path, void (*visit)(const char *name)) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    visit_needed(file, visit);
    close(file);
    return true;
}

bool os_file_of_open_library(const char *name, char path[OS_MAX_PATH]) {
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return false;
    struct link_map *map;
    const bool is_found = dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 && realpath(map->l_name, path);
    dlclose(library);
    return is_found;
}

void os_describe_runtime(void (*report)(const char *name, const char *value)) {
#ifdef __GLIBC__
    report("glibc", gnu_get_libc_version());
#endif
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    struct link_map *map;
    if (library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0) report("libstdcxx", map->l_name);
}

bool os_enables_avx512_on_first_use(void) { return false; }

bool os_has_arm_feature(unsigned hwcap_bit, const char *arm_name) {
    (void)arm_name;
    enum { HWCAP = 16, HWCAP2 = 26 };  // the headers of an old glibc lack AT_HWCAP2
    return getauxval(hwcap_bit < 64 ? HWCAP : HWCAP2) >> hwcap_bit % 64 & 1;
}

// Linux keeps them in files.
void os_visit_root_certificates(void (*visit)(const unsigned char *der, long size, void *data), void *data) {
    (void)visit;
    (void)data;
}
