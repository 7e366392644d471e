// Windows: child processes.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "windows_paths.h"

enum { MAX_COMMAND = 32767, POLL_MILLISECONDS = 2 };

// CreateProcess would also look in the working directory.
static bool find_program(const char *name, wchar_t program[OS_MAX_PATH]) {
    char file[OS_MAX_PATH];
    const size_t length = strlen(name);
    snprintf(file, sizeof file, "%s%s", name, length > 4 && _stricmp(name + length - 4, ".exe") == 0 ? "" : ".exe");
    if (strpbrk(file, "/\\")) return os_native_path(file, program);
    wchar_t wide[OS_MAX_PATH];
    const wchar_t *folders = _wgetenv(L"PATH");
    const DWORD found = folders && os_widen(file, wide) ? SearchPathW(folders, wide, NULL, OS_MAX_PATH, program, NULL) : 0;
    return found > 0 && found < OS_MAX_PATH;
}

// Quotes each word so that a C runtime reads it back. Backslashes are special only before a quote.
static bool join_words(char *const *words, wchar_t command[MAX_COMMAND]) {
    wchar_t *end = command, word[OS_MAX_PATH];
    for (; *words; words++) {
        if (!os_widen(*words, word) || end + 2 * wcslen(word) + 3 > command + MAX_COMMAND) return false;
        *end++ = L'"';
        size_t backslashes = 0;
        for (const wchar_t *each = word;; each++) {
            const size_t escapes = *each == L'"' ? backslashes + 1 : *each ? 0 : backslashes;
            for (size_t i = 0; i < escapes; i++) *end++ = L'\\';
            if (!*each) break;
            backslashes = *each == L'\\' ? backslashes + 1 : 0;
            *end++ = *each;
        }
        *end++ = L'"';
        *end++ = words[1] ? L' ' : L'\0';
    }
    return true;
}

// Its handle is never closed, so the children end with this process.
static HANDLE job;

static void make_job(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
    job = CreateJobObjectW(NULL, NULL);
    if (job) SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

// The child inherits `output` and no other handle. It gets no console, which would flash up in a desktop application.
static HANDLE start(const wchar_t *program, wchar_t *command, HANDLE output) {
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(NULL, 1, 0, &size);
    STARTUPINFOEXW startup = {
        .StartupInfo = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES, .hStdOutput = output, .hStdError = output},
        .lpAttributeList = malloc(size),
    };
    PROCESS_INFORMATION started = {0};
    if (startup.lpAttributeList && InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size)) {
        const DWORD flags = EXTENDED_STARTUPINFO_PRESENT | DETACHED_PROCESS | CREATE_SUSPENDED;
        if (SetHandleInformation(output, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
            UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &output, sizeof output, NULL, NULL) &&
            CreateProcessW(program, command, NULL, NULL, TRUE, flags, NULL, NULL, &startup.StartupInfo, &started)) {
            static os_once once = OS_ONCE_INIT;
            os_run_once(&once, make_job);
            if (job) AssignProcessToJobObject(job, started.hProcess);
            ResumeThread(started.hThread);
            CloseHandle(started.hThread);
        }
        DeleteProcThreadAttributeList(startup.lpAttributeList);
    }
    free(startup.lpAttributeList);
    return started.hProcess;
}

bool os_start_child(char *const *words, struct os_child *child) {
    wchar_t program[OS_MAX_PATH], *command = malloc(MAX_COMMAND * sizeof *command);
    HANDLE reading = NULL, writing, process = NULL;
    if (command && find_program(words[0], program) && join_words(words, command) && CreatePipe(&reading, &writing, NULL, 1 << 16)) {
        process = start(program, command, writing);
        CloseHandle(writing);
        if (!process) CloseHandle(reading);
    }
    free(command);
    *child = (struct os_child){(intptr_t)process, (intptr_t)reading};
    return process;
}

// An anonymous pipe cannot be waited for with a time limit.
long os_read_child(const struct os_child *child, char *bytes, size_t size, int milliseconds) {
    const ULONGLONG deadline = GetTickCount64() + (ULONGLONG)milliseconds;
    for (DWORD count; PeekNamedPipe((HANDLE)child->output, NULL, 0, NULL, &count, NULL); Sleep(POLL_MILLISECONDS)) {
        if (count) return ReadFile((HANDLE)child->output, bytes, count < size ? count : (DWORD)size, &count, NULL) ? (long)count : 0;
        if (GetTickCount64() >= deadline) return OS_TIMED_OUT;
    }
    return 0;
}

void os_wait_for_child(const struct os_child *child) {
    CloseHandle((HANDLE)child->output);
    WaitForSingleObject((HANDLE)child->process, INFINITE);
    CloseHandle((HANDLE)child->process);
}

void os_kill_child(const struct os_child *child) {
    CloseHandle((HANDLE)child->output);
    TerminateProcess((HANDLE)child->process, EXIT_FAILURE);
    CloseHandle((HANDLE)child->process);
}
