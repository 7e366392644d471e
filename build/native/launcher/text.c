#include <stdlib.h>

#include "launcher.h"

void *allocate(size_t bytes) {
    void *memory = calloc(bytes, 1);
    if (!memory) ExitProcess(EXIT_UNAVAILABLE);
    return memory;
}

wchar_t *join_all(const wchar_t *const *pieces) {
    size_t length = 1;
    for (const wchar_t *const *piece = pieces; *piece; piece++) length += wcslen(*piece);
    wchar_t *whole = allocate(length * sizeof *whole);
    for (; *pieces; pieces++) wcscat(whole, *pieces);
    return whole;
}

wchar_t *from_utf8(const char *text, size_t size) {
    wchar_t *wide = allocate((size + 1) * sizeof *wide);
    MultiByteToWideChar(CP_UTF8, 0, text, (int)size, wide, (int)size);
    return wide;
}

wchar_t *next_field(wchar_t **text, wchar_t separator) {
    wchar_t *field = *text;
    if (!field) return NULL;
    *text = wcschr(field, separator);
    if (*text) *(*text)++ = L'\0';
    return field;
}

wchar_t *variable(const wchar_t *name) {
    const DWORD size = GetEnvironmentVariableW(name, NULL, 0);
    if (size == 0) return NULL;
    wchar_t *value = allocate(size * sizeof *value);
    GetEnvironmentVariableW(name, value, size);
    return value;
}

wchar_t *error_text(DWORD error) {
    enum { SIZE = 512 };
    wchar_t *text = allocate(SIZE * sizeof *text);
    const DWORD as_one_line = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    DWORD length = FormatMessageW(as_one_line, NULL, error, 0, text, SIZE, NULL);
    while (length > 0 && text[length - 1] <= L' ') text[--length] = L'\0';
    return text;
}

// A console takes any character, whatever its code page. A file or a pipe gets UTF-8, as it does from the engines.
void write_to_stderr(const wchar_t *text) {
    const HANDLE stream = GetStdHandle(STD_ERROR_HANDLE);
    const int length = (int)wcslen(text);
    DWORD unused;
    if (GetConsoleMode(stream, &unused)) {
        WriteConsoleW(stream, text, length, &unused, NULL);
        return;
    }
    char *bytes = allocate(3 * (size_t)length + 1);
    const int size = WideCharToMultiByte(CP_UTF8, 0, text, length, bytes, 3 * length, NULL, NULL);
    WriteFile(stream, bytes, size, &unused, NULL);
}
