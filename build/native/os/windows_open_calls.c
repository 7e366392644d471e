// Windows: lets an engine open files whose paths are long, or are UTF-8 in a process with a legacy code page.
// The linker sends the calls of each function below here, the C++ library's too. windows.cmake reads their names.
#include <direct.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "windows_paths.h"

// A caller that knows the function to be in a DLL goes through the pointer __imp_NAME, so that is replaced too.
#define WRAP(result, name, ...)                                 \
    extern result (*__real___imp_##name)(__VA_ARGS__);          \
    result __wrap_##name(__VA_ARGS__);                          \
    result (*__wrap___imp_##name)(__VA_ARGS__) = __wrap_##name; \
    result __wrap_##name(__VA_ARGS__)
#define REAL(name) __real___imp_##name
#define LONG_FORM(path) os_prefix_if_long(path, (wchar_t[OS_MAX_PATH]){0})

// ---- Wide paths

WRAP(FILE *, _wfopen, const wchar_t *path, const wchar_t *mode) { return REAL(_wfopen)(LONG_FORM(path), mode); }

WRAP(int, _wopen, const wchar_t *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const int permissions = flags & _O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    return REAL(_wopen)(LONG_FORM(path), flags, permissions);
}

WRAP(int, _wstat64, const wchar_t *path, struct _stat64 *status) { return REAL(_wstat64)(LONG_FORM(path), status); }

WRAP(int, _wmkdir, const wchar_t *path) { return REAL(_wmkdir)(LONG_FORM(path)); }

WRAP(HANDLE, CreateFileW, const wchar_t *path, DWORD access, DWORD sharing, SECURITY_ATTRIBUTES *security, DWORD creation,
     DWORD flags, HANDLE model) {
    return REAL(CreateFileW)(LONG_FORM(path), access, sharing, security, creation, flags, model);
}

WRAP(HANDLE, CreateFile2, const wchar_t *path, DWORD access, DWORD sharing, DWORD creation, void *more) {
    return REAL(CreateFile2)(LONG_FORM(path), access, sharing, creation, more);
}

WRAP(DWORD, GetFileAttributesW, const wchar_t *path) { return REAL(GetFileAttributesW)(LONG_FORM(path)); }

WRAP(BOOL, DeleteFileW, const wchar_t *path) { return REAL(DeleteFileW)(LONG_FORM(path)); }

WRAP(BOOL, MoveFileExW, const wchar_t *from, const wchar_t *to, DWORD flags) {
    return REAL(MoveFileExW)(LONG_FORM(from), LONG_FORM(to), flags);
}

// ---- Narrow paths. One that is not UTF-8 is in the process's code page, and is passed on as it is.

WRAP(FILE *, fopen, const char *path, const char *mode) {
    wchar_t wide[OS_MAX_PATH], wide_mode[OS_MAX_PATH];
    return os_widen(path, wide) && os_widen(mode, wide_mode) ? __wrap__wfopen(wide, wide_mode) : REAL(fopen)(path, mode);
}

WRAP(HANDLE, CreateFileA, const char *path, DWORD access, DWORD sharing, SECURITY_ATTRIBUTES *security, DWORD creation,
     DWORD flags, HANDLE model) {
    wchar_t wide[OS_MAX_PATH];
    if (!os_widen(path, wide)) return REAL(CreateFileA)(path, access, sharing, security, creation, flags, model);
    return __wrap_CreateFileW(wide, access, sharing, security, creation, flags, model);
}

WRAP(errno_t, fopen_s, FILE **file, const char *path, const char *mode) {
    wchar_t wide[OS_MAX_PATH], wide_mode[OS_MAX_PATH];
    if (!os_widen(path, wide) || !os_widen(mode, wide_mode)) return REAL(fopen_s)(file, path, mode);
    return _wfopen_s(file, LONG_FORM(wide), wide_mode);
}

WRAP(int, remove, const char *path) {
    wchar_t wide[OS_MAX_PATH];
    return os_widen(path, wide) ? _wremove(LONG_FORM(wide)) : REAL(remove)(path);
}

WRAP(int, rename, const char *from, const char *to) {
    wchar_t wide_from[OS_MAX_PATH], wide_to[OS_MAX_PATH];
    if (!os_widen(from, wide_from) || !os_widen(to, wide_to)) return REAL(rename)(from, to);
    return _wrename(LONG_FORM(wide_from), LONG_FORM(wide_to));
}
