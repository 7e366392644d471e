// Windows: converts between os.h's paths and the system's.
#include "windows_paths.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>

// A folder's path must leave room for a file name of 12 characters.
enum { SHORT_PATH = MAX_PATH - 12, PREFIX_ROOM = 8 };

bool os_widen(const char *text, wchar_t wide[OS_MAX_PATH]) {
    return text && MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide, OS_MAX_PATH);
}

// The prefix turns off all of Windows' tidying, so '/', "." and ".." are dealt with first. Returns the length, or 0.
static size_t make_absolute(const wchar_t *path, wchar_t absolute[OS_MAX_PATH]) {
    const DWORD length = GetFullPathNameW(path, OS_MAX_PATH - PREFIX_ROOM, absolute, NULL);
    if (length == 0 || length >= OS_MAX_PATH - PREFIX_ROOM) return 0;
    const bool has_prefix = wcsncmp(absolute, L"\\\\?\\", 4) == 0 || wcsncmp(absolute, L"\\\\.\\", 4) == 0;
    if (length < SHORT_PATH || has_prefix) return length;
    const bool is_on_network = absolute[0] == L'\\';
    const wchar_t *prefix = is_on_network ? L"\\\\?\\UNC" : L"\\\\?\\";
    wmemmove(absolute + wcslen(prefix), absolute + is_on_network, length + 1 - is_on_network);
    wmemcpy(absolute, prefix, wcslen(prefix));
    return wcslen(absolute);
}

const wchar_t *os_prefix_if_long(const wchar_t *path, wchar_t room[OS_MAX_PATH]) {
    if (!path || !*path) return path;
    const size_t length = make_absolute(path, room);
    return length >= SHORT_PATH || (length && wcslen(path) >= SHORT_PATH) ? room : path;
}

bool os_native_path(const char *path, wchar_t native[OS_MAX_PATH]) {
    wchar_t wide[OS_MAX_PATH];
    return os_widen(path, wide) && make_absolute(wide, native);
}

static bool to_portable_path(const wchar_t *native, char path[OS_MAX_PATH]) {
    const bool is_on_network = wcsncmp(native, L"\\\\?\\UNC\\", 8) == 0;
    // Of \\?\UNC\server, this keeps C\server, and the C becomes a slash below.
    native += is_on_network ? 6 : wcsncmp(native, L"\\\\?\\", 4) == 0 ? 4 : 0;
    if (!WideCharToMultiByte(CP_UTF8, 0, native, -1, path, OS_MAX_PATH, NULL, NULL)) return false;
    if (is_on_network) path[0] = '/';
    for (char *slash = path; (slash = strchr(slash, '\\'));) *slash = '/';
    return true;
}

// Some drives, such as RAM disks, cannot answer. The path then stays as it is.
static void resolve_links(char folder[OS_MAX_PATH]) {
    wchar_t native[OS_MAX_PATH];
    if (!os_native_path(folder, native)) return;
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    const HANDLE handle = CreateFileW(native, 0, sharing, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (handle == INVALID_HANDLE_VALUE) return;
    const DWORD length = GetFinalPathNameByHandleW(handle, native, OS_MAX_PATH, FILE_NAME_NORMALIZED);
    CloseHandle(handle);
    char resolved[OS_MAX_PATH];
    if (length > 0 && length < OS_MAX_PATH && to_portable_path(native, resolved)) strcpy(folder, resolved);
}

// Only the folder is resolved. The file may be a hard link, whose other names are in other installs.
bool os_module_path(HMODULE module, char path[OS_MAX_PATH]) {
    wchar_t native[OS_MAX_PATH];
    char whole[OS_MAX_PATH], folder[OS_MAX_PATH];
    const DWORD length = GetModuleFileNameW(module, native, OS_MAX_PATH);
    if (length == 0 || length >= OS_MAX_PATH || !to_portable_path(native, whole) || !strchr(whole, '/')) return false;
    const char *name = strrchr(whole, '/') + 1;
    snprintf(folder, sizeof folder, "%.*s", (int)(name - whole), whole);
    resolve_links(folder);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    return snprintf(path, OS_MAX_PATH, "%s%s%s", folder, slash, name) < OS_MAX_PATH;
}

bool os_program_path(char path[OS_MAX_PATH]) { return os_module_path(NULL, path); }

bool os_own_binary_path(char path[OS_MAX_PATH]) {
    extern IMAGE_DOS_HEADER __ImageBase;  // the linker puts it at the start of each binary
    return os_module_path((HMODULE)&__ImageBase, path);
}
