// Windows: DLLs. None is ever looked for in the working directory or on PATH.
#include <stdio.h>
#include <string.h>

#include "windows_paths.h"
// It needs windows.h first.
#include <psapi.h>

#define NO_SUCH_FILE "no such file"

enum { MAX_MODULES = 1024, MAX_ERROR = 1024, MAX_DEPTH = 4 };

static _Thread_local char last_error[MAX_ERROR];
static _Thread_local bool has_error;
static char whole_process;  // its address is the handle of the library NULL

static bool is_path(const char *name) { return strpbrk(name, "/\\"); }

// A bare name is a driver's, or the system's.
static HMODULE load(const char *name) {
    wchar_t native[OS_MAX_PATH];
    if (!(is_path(name) ? os_native_path(name, native) : os_widen(name, native))) {
        SetLastError(ERROR_INVALID_NAME);
        return NULL;
    }
    const DWORD flags =
        is_path(name) ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS : LOAD_LIBRARY_SEARCH_SYSTEM32;
    DWORD mode;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &mode);
    const HMODULE library = LoadLibraryExW(native, NULL, flags);
    const DWORD error = GetLastError();
    SetThreadErrorMode(mode, NULL);
    SetLastError(error);
    return library;
}

static void path_of(const char *name, char path[OS_MAX_PATH]) {
    char system[MAX_PATH] = "";
    if (!is_path(name)) GetSystemDirectoryA(system, sizeof system);
    snprintf(path, OS_MAX_PATH, "%s%s%s", system, *system ? "/" : "", name);
}

static bool exists(const char *path) {
    wchar_t native[OS_MAX_PATH];
    return os_native_path(path, native) && GetFileAttributesW(native) != INVALID_FILE_ATTRIBUTES;
}

// Maps a file without running it or loading its imports.
static HMODULE map(const char *path) {
    wchar_t native[OS_MAX_PATH];
    const DWORD flags = LOAD_LIBRARY_AS_IMAGE_RESOURCE | LOAD_LIBRARY_AS_DATAFILE;
    return os_native_path(path, native) ? LoadLibraryExW(native, NULL, flags) : NULL;
}

static bool find_missing_import(const char *path, int depth, char missing[MAX_PATH]);

static bool is_import_missing(const char *importer, const char *name, int depth, char missing[MAX_PATH]) {
    // Those two kinds of name stand for parts of the system, and have no files.
    if (GetModuleHandleA(name) || _strnicmp(name, "api-ms-", 7) == 0 || _strnicmp(name, "ext-ms-", 7) == 0) return false;
    char path[OS_MAX_PATH];
    snprintf(path, sizeof path, "%.*s%s", (int)(os_name_of_open_library(importer) - importer), importer, name);
    if (exists(path)) return depth < MAX_DEPTH && find_missing_import(path, depth + 1, missing);
    path_of(name, path);
    if (exists(path)) return false;
    strcpy(missing, name);
    return true;
}

// Windows says only that some module was not found.
static bool find_missing_import(const char *path, int depth, char missing[MAX_PATH]) {
    const HMODULE mapping = map(path);
    if (!mapping) return false;
    bool is_found = false;
    // The handle's low bits say how the file is mapped. 2 is as an image, whose headers Windows has checked.
    if ((uintptr_t)mapping & 2) {
        const char *image = (const char *)((uintptr_t)mapping & ~(uintptr_t)3);
        const IMAGE_NT_HEADERS *headers = (const void *)(image + ((const IMAGE_DOS_HEADER *)image)->e_lfanew);
        const size_t size = headers->OptionalHeader.SizeOfImage;
        size_t place = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
        for (; !is_found && place && place + sizeof(IMAGE_IMPORT_DESCRIPTOR) <= size; place += sizeof(IMAGE_IMPORT_DESCRIPTOR)) {
            const size_t name = ((const IMAGE_IMPORT_DESCRIPTOR *)(image + place))->Name;
            if (!name || name >= size || !memchr(image + name, 0, size - name < MAX_PATH ? size - name : MAX_PATH)) break;
            is_found = is_import_missing(path, image + name, depth, missing);
        }
    }
    FreeLibrary(mapping);
    return is_found;
}

// The system's own texts are translated, and some have blanks to fill in.
static const char *meaning_of(DWORD error) {
    switch (error) {
    case ERROR_MOD_NOT_FOUND: return "a library that it needs was not found";
    case ERROR_PROC_NOT_FOUND: return "a function that it needs is missing, so one of its libraries may be too old";
    case ERROR_BAD_EXE_FORMAT: return "it, or a library that it needs, is damaged or is for another kind of CPU";
    case ERROR_DLL_INIT_FAILED: return "it failed as it started";
    case ERROR_ACCESS_DENIED: return "access is denied";
    case ERROR_VIRUS_INFECTED: return "a virus scanner blocked it";
    default: return "it did not load";
    }
}

static void explain(const char *name, DWORD error) {
    char path[OS_MAX_PATH], missing[MAX_PATH];
    path_of(name, path);
    has_error = true;
    // A long path would push the reason out of the message.
    const char *shown = strlen(name) < MAX_ERROR / 2 ? name : os_name_of_open_library(name);
    if (error != ERROR_ACCESS_DENIED && !exists(path)) {
        snprintf(last_error, MAX_ERROR, "%s: " NO_SUCH_FILE, shown);
    } else if (error == ERROR_MOD_NOT_FOUND && find_missing_import(path, 0, missing)) {
        snprintf(last_error, MAX_ERROR, "%s: it needs %s, which was not found", shown, missing);
    } else {
        snprintf(last_error, MAX_ERROR, "%s: %s (Windows error %lu)", shown, meaning_of(error), error);
    }
}

void *os_open_library(const char *name, enum os_binding binding) {
    (void)binding;  // Windows always binds at once
    if (!name) return &whole_process;
    const HMODULE library = load(name);
    if (!library) explain(name, GetLastError());
    return library;
}

void *os_open_library_beside(const char *file) {
    char own[OS_MAX_PATH], path[2 * OS_MAX_PATH];
    if (!os_own_binary_path(own)) return NULL;
    *strrchr(own, '/') = '\0';
    os_library_path(own, file, path, sizeof path);
    return os_open_library(path, OS_BIND_NOW);
}

static HMODULE find_open(const char *name) {
    wchar_t wide[OS_MAX_PATH];
    return os_widen(os_name_of_open_library(name), wide) ? GetModuleHandleW(wide) : NULL;
}

bool os_is_library_open(const char *name) { return find_open(name); }

bool os_file_of_open_library(const char *name, char path[OS_MAX_PATH]) {
    const HMODULE library = find_open(name);
    return library && os_module_path(library, path);
}

// A ggml that MSVC built reads a path in the legacy code page. Windows finds an open library by its file name alone.
const char *os_name_of_open_library(const char *path) {
    while (is_path(path)) path = strpbrk(path, "/\\") + 1;
    return path;
}

void *os_find_symbol(void *library, const char *name) {
    HMODULE modules[MAX_MODULES] = {library};
    DWORD size = sizeof *modules;
    if (library == &whole_process && !K32EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size)) size = 0;
    for (size_t i = 0; i < size / sizeof *modules && i < MAX_MODULES; i++) {
        void *symbol = (void *)GetProcAddress(modules[i], name);
        if (symbol) return symbol;
    }
    has_error = true;
    snprintf(last_error, MAX_ERROR, "there is no function %s", name);
    return NULL;
}

const char *os_library_error(void) {
    const bool had_error = has_error;
    has_error = false;
    return had_error ? last_error : NULL;
}

bool os_is_library_absent(const char *name, const char *error) {
    (void)name;
    return strstr(error, ": " NO_SUCH_FILE);
}

void os_library_path(const char *own_directory, const char *file, char *path, size_t size) {
    snprintf(path, size, "%s/%s", own_directory, file);
}

// Windows looks in the folder of the library that is being opened.
bool os_visit_needed_libraries(const char *path, void (*visit)(const char *name)) {
    (void)path, (void)visit;
    return false;
}

// Four numbers of 16 bits, or 0 if the system does not have the library. Some of Wine's state no version.
#define UNKNOWN_VERSION UINT64_MAX
static uint64_t version_of(const char *name) {
    enum { FIXED_PART = 40 };  // after three counts and L"VS_VERSION_INFO"
    char path[OS_MAX_PATH];
    path_of(name, path);
    const HMODULE library = map(path);
    if (!library) return 0;
    const HRSRC resource = FindResourceA(library, MAKEINTRESOURCEA(1), MAKEINTRESOURCEA(16));  // VS_VERSION_INFO, RT_VERSION
    const char *bytes = resource ? LockResource(LoadResource(library, resource)) : NULL;
    struct { uint32_t signature, layout, high, low; } fixed = {0};
    if (bytes && SizeofResource(library, resource) >= FIXED_PART + sizeof fixed) memcpy(&fixed, bytes + FIXED_PART, sizeof fixed);
    FreeLibrary(library);
    return fixed.signature ? (uint64_t)fixed.high << 32 | fixed.low : UNKNOWN_VERSION;
}

// A careless installer may replace only one of the two, so the older counts.
void os_describe_runtime(void (*report)(const char *name, const char *value)) {
    const uint64_t cpp = version_of("msvcp140.dll"), c = version_of("vcruntime140.dll"), older = cpp < c ? cpp : c;
    char text[32] = "0";
    if (older) sprintf(text, "%u.%u.%u", (unsigned)(older >> 48), (unsigned)(older >> 32 & 0xFFFF), (unsigned)(older >> 16 & 0xFFFF));
    if (older != UNKNOWN_VERSION) report("msvc_runtime", text);
}
