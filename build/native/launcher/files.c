#include <string.h>

#include "launcher.h"

#define LONG_PREFIX L"\\\\?\\"
#define LONG_NETWORK_PREFIX L"\\\\?\\UNC\\"
#define LINK_MARK "variantkit link 1 "

enum { CHECKSUM_AND_SPACE = 9, LARGEST_FILE = 16 << 20, TRIES_WHILE_BUSY = 100, PAUSE_MILLISECONDS = 20 };

static const wchar_t *after(const wchar_t *prefix, const wchar_t *text) {
    return wcsncmp(text, prefix, wcslen(prefix)) == 0 ? text + wcslen(prefix) : NULL;
}

static wchar_t *new_path(void) { return allocate(LONGEST_PATH * sizeof(wchar_t)); }

static wchar_t *with_prefix(const wchar_t *path) {
    if (after(LONG_PREFIX, path)) return JOIN(path);
    return after(L"\\\\", path) ? JOIN(LONG_NETWORK_PREFIX, path + 2) : JOIN(LONG_PREFIX, path);
}

static wchar_t *without_prefix(const wchar_t *path) {
    const wchar_t *share = after(LONG_NETWORK_PREFIX, path), *local = after(LONG_PREFIX, path);
    if (share) return JOIN(L"\\\\", share);
    return JOIN(local && local[0] && local[1] == L':' ? local : path);
}

// A file is busy for a moment while it is being replaced, or while a virus scanner reads it.
static HANDLE open_to_read(const wchar_t *path) {
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    for (int tries = 1;; tries++) {
        const HANDLE file = CreateFileW(path, GENERIC_READ, sharing, NULL, OPEN_EXISTING, 0, NULL);
        const bool is_busy = GetLastError() == ERROR_SHARING_VIOLATION || GetLastError() == ERROR_ACCESS_DENIED;
        if (file != INVALID_HANDLE_VALUE || !is_busy || tries == TRIES_WHILE_BUSY) return file;
        Sleep(PAUSE_MILLISECONDS);
    }
}

wchar_t *own_path(void) {
    wchar_t *started = new_path(), *real = new_path();
    GetModuleFileNameW(NULL, started, LONGEST_PATH);
    started = with_prefix(started);
    const DWORD attributes = GetFileAttributesW(started);
    if (attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_REPARSE_POINT) {
        // A symbolic link of the user's own.
        const HANDLE file = open_to_read(started);
        const DWORD length = GetFinalPathNameByHandleW(file, real, LONGEST_PATH, 0);
        CloseHandle(file);
        if (length) return real;
    }
    // The name says which program to start, so it must not be an 8.3 abbreviation.
    return wcschr(name_of(started), L'~') && GetLongPathNameW(started, real, LONGEST_PATH) ? real : started;
}

const wchar_t *name_of(const wchar_t *path) { return wcsrchr(path, L'\\') + 1; }

wchar_t *folder_of(const wchar_t *path) {
    wchar_t *folder = JOIN(path);
    wchar_t *slash = wcsrchr(folder, L'\\');
    if (slash) *slash = L'\0';
    return folder;
}

wchar_t *path_in(const wchar_t *folder, const wchar_t *relative) {
    wchar_t *path = JOIN(folder, L"\\", relative);
    for (wchar_t *slash = path; (slash = wcschr(slash, L'/'));) *slash = L'\\';
    return path;
}

wchar_t *usual_spelling(const wchar_t *path) {
    wchar_t *plain = without_prefix(path), *abbreviated = new_path();
    // Without the prefix, a path's 8.3 names may be spelt out again.
    if (wcslen(plain) < MAX_PATH && (!wcschr(plain, L'~') || GetLongPathNameW(plain, NULL, 0) <= MAX_PATH)) return plain;
    // Even with the prefix, Windows may not start a long path. A program may go by its own name, so that is not abbreviated.
    return GetShortPathNameW(folder_of(path), abbreviated, LONGEST_PATH) ? path_in(abbreviated, name_of(path)) : JOIN(path);
}

bool is_file(const wchar_t *path) {
    const DWORD attributes = GetFileAttributesW(path);
    return attributes != INVALID_FILE_ATTRIBUTES && !(attributes & FILE_ATTRIBUTE_DIRECTORY);
}

static char *read_bytes(const wchar_t *path, DWORD *size) {
    const HANDLE file = open_to_read(path);
    if (file == INVALID_HANDLE_VALUE) return NULL;
    const DWORD whole = GetFileSize(file, NULL);
    char *bytes = whole <= LARGEST_FILE ? allocate((size_t)whole + 1) : NULL;
    if (bytes && !ReadFile(file, bytes, whole, size, NULL)) bytes = NULL;
    CloseHandle(file);
    return bytes;
}

wchar_t *read_text(const wchar_t *path) {
    DWORD size;
    const char *bytes = read_bytes(path, &size);
    return bytes ? from_utf8(bytes, size) : NULL;
}

// A link's last line is LINK_MARK, a checksum and the target.
static wchar_t *written_target(const wchar_t *path) {
    DWORD size;
    const char *bytes = is_file(path) ? read_bytes(path, &size) : NULL;
    if (!bytes || size == 0 || bytes[size - 1] != '\n') return NULL;
    const char *end = bytes + size - 1, *line = end;
    while (line > bytes && line[-1] != '\n') line--;
    const ptrdiff_t head = sizeof LINK_MARK - 1 + CHECKSUM_AND_SPACE;
    if (end - line <= head || memcmp(line, LINK_MARK, sizeof LINK_MARK - 1) != 0) return NULL;
    return from_utf8(line + head, end - line - head);
}

wchar_t *link_target(const wchar_t *path) {
    wchar_t *rest = written_target(path);
    if (!rest) return NULL;
    if (rest[0] == L'\\' || rest[1] == L':') return with_prefix(rest);
    wchar_t *target = folder_of(path);
    for (const wchar_t *name; (name = next_field(&rest, L'/'));) {
        target = wcscmp(name, L"..") == 0 ? folder_of(target) : path_in(target, name);
        const wchar_t *folder = rest ? written_target(target) : NULL;  // such as `current`
        if (folder) target = path_in(folder_of(target), folder);
    }
    return target;
}

void lock_shared(const wchar_t *path) {
    // A lock keeps others from the bytes that it covers, so it is on one that lies far beyond the end.
    OVERLAPPED place = {0};
    place.OffsetHigh = 0x7fffffff;
    LockFileEx(open_to_read(path), LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &place);
}
