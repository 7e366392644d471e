// Windows: variables, files, threads, time and CPUs.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "windows_paths.h"

// Each C runtime has its own copy of the environment. One that is loaded later copies the system's.
static void put_variable(const char *name, const char *value) {
    static const wchar_t *const RUNTIMES[] = {L"ucrtbase.dll", L"ucrtbased.dll", L"msvcrt.dll"};
    wchar_t wide_name[OS_MAX_PATH], wide_value[OS_MAX_PATH] = L"";
    if (!os_widen(name, wide_name) || (value && !os_widen(value, wide_value))) return;
    for (size_t i = 0; i < ARRAYSIZE(RUNTIMES); i++) {
        const HMODULE runtime = GetModuleHandleW(RUNTIMES[i]);
        void *put = runtime ? (void *)GetProcAddress(runtime, "_wputenv_s") : NULL;
        if (put) ((int (*)(const wchar_t *, const wchar_t *))put)(wide_name, wide_value);
    }
    SetEnvironmentVariableW(wide_name, value ? wide_value : NULL);
}

void os_set_variable(const char *name, const char *value, bool overwrite) {
    if (overwrite || GetEnvironmentVariableA(name, NULL, 0) == 0) put_variable(name, value);
}

void os_unset_variable(const char *name) { put_variable(name, NULL); }

void os_prepare_program(void) {
    SetErrorMode(GetErrorMode() | SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    SetDefaultDllDirectories(LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

char *os_read_and_lock(const char *path) {
    wchar_t native[OS_MAX_PATH];
    if (!os_native_path(path, native)) return NULL;
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    const HANDLE file = CreateFileW(native, GENERIC_READ, sharing, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) return NULL;
    DWORD size = GetFileSize(file, NULL);
    char *text = size == INVALID_FILE_SIZE ? NULL : calloc((size_t)size + 1, 1);
    if (!text || !ReadFile(file, text, size, &size, NULL)) {
        free(text);
        CloseHandle(file);
        return NULL;
    }
    // Windows enforces locks, so this is one byte far past the end. variantkit.system locks the same byte.
    LockFileEx(file, LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &(OVERLAPPED){.OffsetHigh = 0x7fffffff});
    return text;  // the file stays open, to keep the lock
}

// Matches one character against the start of the pattern. Returns the rest of the pattern, or NULL.
static const char *match_one(const char *pattern, unsigned char character) {
    const bool is_negated = pattern[0] == '[' && (pattern[1] == '!' || pattern[1] == '^');
    const unsigned char *member = (const unsigned char *)pattern + 1 + is_negated;
    const char *end = pattern[0] == '[' && *member ? strchr((const char *)member + 1, ']') : NULL;
    if (!end) return *pattern == '?' || (unsigned char)*pattern == character ? pattern + 1 : NULL;
    bool is_member = false;
    while ((const char *)member < end) {
        const int span = member[1] == '-' && (const char *)member + 2 < end ? 2 : 0;
        is_member |= member[0] <= character && character <= member[span];
        member += span + 1;
    }
    return is_member != is_negated ? end + 1 : NULL;
}

bool os_text_matches(const char *pattern, const char *text) {
    const char *after_star = NULL, *starred = NULL, *rest;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            starred = text;
        } else if ((rest = match_one(pattern, (unsigned char)*text))) {
            pattern = rest;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++starred;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

bool os_any_file_matches(const char *pattern) {
    const char *last = strrchr(pattern, '/') ? strrchr(pattern, '/') + 1 : pattern;
    char text[OS_MAX_PATH];
    wchar_t native[OS_MAX_PATH];
    WIN32_FIND_DATAW entry;
    snprintf(text, sizeof text, "%.*s*", (int)(last - pattern), pattern);
    const HANDLE search = os_native_path(text, native) ? FindFirstFileW(native, &entry) : INVALID_HANDLE_VALUE;
    if (search == INVALID_HANDLE_VALUE) return false;
    bool is_found;
    do {
        is_found = WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, text, sizeof text, NULL, NULL) &&
                   (text[0] != '.' || last[0] == '.') && os_text_matches(last, text);
    } while (!is_found && FindNextFileW(search, &entry));
    FindClose(search);
    return is_found;
}

static BOOL CALLBACK call(INIT_ONCE *once, void *function, void **context) {
    (void)once, (void)context;
    ((void (*)(void))function)();
    return TRUE;
}

_Static_assert(sizeof(os_once) == sizeof(INIT_ONCE), "os.h declares it without windows.h");

void os_run_once(os_once *once, void (*function)(void)) {
    InitOnceExecuteOnce((INIT_ONCE *)once, call, (void *)function, NULL);
}

void os_yield(void) { SwitchToThread(); }

double os_seconds(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (double)ticks.QuadPart / (double)per_second.QuadPart;
}

long os_online_cpus(void) {
    const DWORD count = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    return count > 0 ? (long)count : 1;
}

static long affinity_limit(void) {
    DWORD_PTR own, all;
    const bool is_limited = GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own && own != all;
    return is_limited ? __builtin_popcountll(own) : INT_MAX;
}

// A container's --cpus is a cap on its job, in hundredths of a percent of the whole machine.
static long job_limit(void) {
    enum { RATE_CONTROL = 15, IS_ENABLED = 1, IS_CAPPED = 4, HAS_RANGE = 16, WHOLE = 10000 };
    struct { DWORD flags, rate; } control;
    if (!QueryInformationJobObject(NULL, (JOBOBJECTINFOCLASS)RATE_CONTROL, &control, sizeof control, NULL)) return INT_MAX;
    if (!(control.flags & IS_ENABLED) || !(control.flags & (IS_CAPPED | HAS_RANGE))) return INT_MAX;
    const long rate = (long)(control.flags & HAS_RANGE ? HIWORD(control.rate) : control.rate);
    return rate > 0 && rate < WHOLE ? (rate * os_online_cpus() + WHOLE - 1) / WHOLE : INT_MAX;
}

long os_cpu_limit(void) {
    const long affinity = affinity_limit(), job = job_limit();
    return affinity < job ? affinity : job;
}

bool os_enables_avx512_on_first_use(void) { return false; }
