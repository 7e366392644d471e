// Windows has no exec. The launcher starts a child, stays out of its way, and ends with its status.
#include "launcher.h"

#define BLANKS L" \t\r\n"

enum { MOST_OUTPUT = 1 << 16 };

// The child is on the same console, gets the same event, and decides what it means.
static BOOL WINAPI leave_to_child(DWORD event) {
    // After the other events, returning would end this process and so cut the child's clean-up short.
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
    return TRUE;
}

// The launcher joins the job itself, so a child is in it from its first instruction. Only the launcher has a handle to
// the job, and Windows closes that however the launcher ends.
static void end_children_with_launcher(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
    const HANDLE job = CreateJobObjectW(NULL, NULL);
    const bool is_set = SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    if (!is_set || !AssignProcessToJobObject(job, GetCurrentProcess())) {
        SAY(L"the engine will go on running if this launcher is killed: ", error_text(GetLastError()));
    }
}

void prepare_for_children(void) {
    // Children inherit both settings. Naming any DLL directory takes the working directory out of their search. It is the
    // system's own, so that a program that the engine starts does not find the engine's DLLs.
    wchar_t system[MAX_PATH] = L"";
    GetSystemDirectoryW(system, MAX_PATH);
    SetDllDirectoryW(system);
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    SetConsoleCtrlHandler(leave_to_child, TRUE);
    end_children_with_launcher();
}

// In a program's name, unlike in its arguments, a quote cannot be escaped.
const wchar_t *own_arguments(void) {
    const wchar_t *rest = GetCommandLineW();
    for (bool is_quoted = false; *rest && (is_quoted || (*rest != L' ' && *rest != L'\t')); rest++) {
        if (*rest == L'"') is_quoted = !is_quoted;
    }
    return rest;
}

// A bare name is looked for on PATH only. CreateProcess would try the working directory first.
static wchar_t *find_runner(const wchar_t *name) {
    wchar_t *found = allocate(LONGEST_PATH * sizeof *found);
    const wchar_t *folders = wcspbrk(name, L"\\/") ? L"." : variable(L"PATH");
    if (!folders || !SearchPathW(folders, name, L".exe", LONGEST_PATH, found, NULL)) {
        FAIL(L"VARIANTKIT_RUNNER names ", name, L", which was not found.");
    }
    return found;
}

static HANDLE start(const wchar_t *runner, const wchar_t *program, const wchar_t *arguments, STARTUPINFOW *streams) {
    const wchar_t *file = usual_spelling(program);
    wchar_t *line = JOIN(L"\"", file, L"\"", arguments);
    if (runner) runner += wcsspn(runner, BLANKS);
    if (runner && *runner) {
        wchar_t *name = JOIN(runner);
        name[wcscspn(name, BLANKS)] = L'\0';
        file = find_runner(name);
        line = JOIN(runner, L" ", line);
    }
    streams->dwFlags |= STARTF_USESTDHANDLES;
    const HANDLE handles[] = {streams->hStdInput, streams->hStdOutput, streams->hStdError};
    for (int i = 0; i < 3; i++) SetHandleInformation(handles[i], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    PROCESS_INFORMATION child;
    if (!CreateProcessW(file, line, NULL, NULL, TRUE, 0, NULL, NULL, streams, &child)) {
        const wchar_t *reason = error_text(GetLastError());
        FAIL(L"cannot start ", file, L": ", reason);
    }
    CloseHandle(child.hThread);
    return child.hProcess;
}

static DWORD wait_for(HANDLE child) {
    DWORD status = EXIT_UNAVAILABLE;
    WaitForSingleObject(child, INFINITE);
    GetExitCodeProcess(child, &status);
    return status;
}

DWORD run_in_own_place(const wchar_t *runner, const wchar_t *program, const wchar_t *arguments) {
    STARTUPINFOW streams;
    GetStartupInfoW(&streams);  // it also holds any other descriptors that the caller passed
    streams.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    streams.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
    streams.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    const HANDLE child = start(runner, program, arguments, &streams);
    // The other end of a pipe must notice when the child closes its end.
    const HANDLE handed_over[] = {streams.hStdInput, streams.hStdOutput};
    for (int i = 0; i < 2; i++) {
        if (handed_over[i] != streams.hStdError && GetFileType(handed_over[i]) == FILE_TYPE_PIPE) CloseHandle(handed_over[i]);
    }
    return wait_for(child);
}

DWORD run_for_output(const wchar_t *runner, const wchar_t *program, wchar_t **output) {
    HANDLE reading, writing;
    if (!CreatePipe(&reading, &writing, NULL, 0)) FAIL(L"cannot make a pipe: ", error_text(GetLastError()));
    STARTUPINFOW streams = {.cb = sizeof streams, .hStdOutput = writing, .hStdError = writing};
    streams.hStdInput = CreateFileW(L"NUL", GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_EXISTING, 0, NULL);
    const HANDLE child = start(runner, program, L"", &streams);
    CloseHandle(writing);
    CloseHandle(streams.hStdInput);
    // The second half takes whatever does not fit in the first, so that the child never waits.
    char *bytes = allocate(2 * MOST_OUTPUT);
    DWORD size = 0, added;
    while (ReadFile(reading, bytes + size, MOST_OUTPUT, &added, NULL)) size = size + added < MOST_OUTPUT ? size + added : MOST_OUTPUT;
    CloseHandle(reading);
    *output = from_utf8(bytes, size);
    return wait_for(child);
}
