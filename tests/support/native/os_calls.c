// Calls os.h on Windows: os_calls COMMAND ARGUMENT...
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "os.h"

// Wine opens a path of any length. This takes the place of the C runtime's _wfopen, and refuses what Windows refuses.
extern FILE *(*__real___imp__wfopen)(const wchar_t *, const wchar_t *);
static FILE *(*lax_open)(const wchar_t *, const wchar_t *);

static FILE *strict_open(const wchar_t *path, const wchar_t *mode) {
    const bool has_prefix = wcsncmp(path, L"\\\\?\\", 4) == 0;
    if (has_prefix ? wcschr(path, L'/') || wcsstr(path, L"\\..\\") : GetFullPathNameW(path, 0, NULL, NULL) > MAX_PATH) return NULL;
    return lax_open(path, mode);
}

static void read_strictly(const char *path) {
    DWORD protection;
    VirtualProtect(&__real___imp__wfopen, sizeof lax_open, PAGE_READWRITE, &protection);
    lax_open = __real___imp__wfopen;
    __real___imp__wfopen = strict_open;
    wchar_t wide[OS_MAX_PATH];
    MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, OS_MAX_PATH);
    FILE *narrow = fopen(path, "rb"), *direct = strict_open(wide, L"rb");
    printf("%c %c %s\n", narrow ? fgetc(narrow) : '-', fgetc(_wfopen(wide, L"rb")), direct ? "opened" : "refused");
}

static void match_lines(void) {
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\r\n")] = '\0';
        char *text = strchr(line, ' ');
        *text++ = '\0';
        putchar('0' + os_text_matches(line, text));
    }
}

static void run_child(char **words) {
    struct os_child child;
    if (!os_start_child(words, &child)) exit(3);
    char bytes[256];
    long count;
    while ((count = os_read_child(&child, bytes, sizeof bytes, atoi(getenv("MILLISECONDS")))) > 0) fwrite(bytes, 1, count, stdout);
    if (count == OS_TIMED_OUT) {
        os_kill_child(&child);
        exit(4);
    }
    os_wait_for_child(&child);
}

static void show_variable(void) {
    const char *(*old_getenv)(const char *) = (void *)GetProcAddress(LoadLibraryA("msvcrt.dll"), "getenv");
    char inherited[64] = "";
    for (int step = 0; step < 3; step++) {
        if (step < 2) os_set_variable("SHOWN", step ? "second" : "first", false);
        if (step == 2) os_unset_variable("SHOWN");
        if (!GetEnvironmentVariableA("SHOWN", inherited, sizeof inherited)) strcpy(inherited, "-");
        printf("%s %s %s\n", getenv("SHOWN") ?: "-", old_getenv("SHOWN") ?: "-", inherited);
    }
}

int main(int argc, char **argv) {
    const char *command = argv[1];
    if (!strcmp(command, "read")) read_strictly(argv[2]);
    if (!strcmp(command, "match")) match_lines();
    if (!strcmp(command, "child")) run_child(argv + 2);
    if (!strcmp(command, "variable")) show_variable();
    if (!strcmp(command, "sleep")) Sleep(60000);
    for (int i = 2; i < argc && !strcmp(command, "echo"); i++) printf("<%s>", argv[i]);
    if (!strcmp(command, "open")) {
        const char *error = os_open_library(argv[2], OS_BIND_NOW) ? NULL : os_library_error();
        printf("%s\n%s", error ?: "opened", error && os_is_library_absent(argv[2], error) ? "absent" : "present");
    }
    if (!strcmp(command, "cpus")) {
        printf("%ld ", os_cpu_limit());
        SetProcessAffinityMask(GetCurrentProcess(), 1);
        printf("%ld %ld", os_cpu_limit(), os_online_cpus());
    }
    if (!strcmp(command, "lock")) {
        const HANDLE other = CreateFileA(argv[2], GENERIC_READ | GENERIC_WRITE, 7, NULL, OPEN_EXISTING, 0, NULL);
        const char *text = os_read_and_lock(argv[2]);
        for (DWORD flags = LOCKFILE_EXCLUSIVE_LOCK, i = 0; i < 2; i++, flags = 0) {
            printf("%d ", LockFileEx(other, flags | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &(OVERLAPPED){.OffsetHigh = 0x7fffffff}));
        }
        puts(text);
    }
    return 0;
}
