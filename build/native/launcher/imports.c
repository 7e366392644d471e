// Windows looks for a DLL beside the program, then in its own folders, and then on PATH. An engine may need PATH to start
// other programs, so it cannot be emptied. Instead, a program is started only if that search will never get so far.
#include <string.h>

#include "launcher.h"

struct seen { const wchar_t *name; const struct seen *next; };

static bool is_first_sight(const wchar_t *name) {
    static const struct seen *all;
    for (const struct seen *each = all; each; each = each->next) {
        if (_wcsicmp(each->name, name) == 0) return false;
    }
    struct seen *added = allocate(sizeof *added);
    *added = (struct seen){name, all};
    all = added;
    return true;
}

static bool is_systems(const wchar_t *name) {
    // API sets are names that the system resolves itself, and no files.
    if (_wcsnicmp(name, L"api-ms-", 7) == 0 || _wcsnicmp(name, L"ext-ms-", 7) == 0) return true;
    wchar_t folder[MAX_PATH];
    return GetSystemDirectoryW(folder, MAX_PATH) && is_file(path_in(folder, name));
}

wchar_t *missing_dll(const wchar_t *program) {
    // This maps the file as it would run, and runs none of it. A damaged file is left for Windows to refuse.
    const HMODULE module = LoadLibraryExW(program, NULL, LOAD_LIBRARY_AS_IMAGE_RESOURCE);
    if (!module) return NULL;
    const char *image = (const char *)((ULONG_PTR)module & ~(ULONG_PTR)3);  // the low bits are flags
    const IMAGE_NT_HEADERS64 *headers = (const void *)(image + ((const IMAGE_DOS_HEADER *)image)->e_lfanew);
    const IMAGE_OPTIONAL_HEADER64 *facts = &headers->OptionalHeader;
    const bool is_64_bit = facts->Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC;
    size_t place = is_64_bit ? facts->DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress : 0;
    wchar_t *missing = NULL;
    while (!missing && place && place + sizeof(IMAGE_IMPORT_DESCRIPTOR) <= facts->SizeOfImage) {
        const DWORD name_place = ((const IMAGE_IMPORT_DESCRIPTOR *)(image + place))->Name;
        if (name_place == 0 || name_place >= facts->SizeOfImage) break;
        place += sizeof(IMAGE_IMPORT_DESCRIPTOR);
        wchar_t *name = from_utf8(image + name_place, strnlen(image + name_place, facts->SizeOfImage - name_place));
        if (!is_first_sight(name)) continue;
        const wchar_t *beside = path_in(folder_of(program), name);
        missing = is_file(beside) ? missing_dll(beside) : is_systems(name) ? NULL : name;
    }
    FreeLibrary(module);
    return missing;
}
