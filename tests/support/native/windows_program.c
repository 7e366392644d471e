// A program for testing the Windows launcher, and with -DLIBRARY a DLL that it imports. Its first argument says what to do.
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#ifdef LIBRARY
__declspec(dllexport) int dependency(void) { return 0; }
#else
__declspec(dllimport) int dependency(void);

static void print(const wchar_t *text) {
    static char bytes[1 << 16];
    WideCharToMultiByte(CP_UTF8, 0, text, -1, bytes, sizeof bytes, NULL, NULL);
    printf("%s\n", bytes);
    fflush(stdout);
}

static BOOL WINAPI clean_up_and_end(DWORD event) {
    Sleep(300);  // a launcher that ended at once would kill it here
    ExitProcess(40 + event);
}

int wmain(int count, wchar_t **words) {
    static wchar_t text[32768];
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
    // With no arguments it stands for the self-test.
    const wchar_t *task = count > 1 ? words[1] : _wgetenv(L"CHECK") ? _wgetenv(L"CHECK") : L"";
#define IS(name) (wcscmp(task, name) == 0)
    if (IS(L"line")) print(GetCommandLineW());
    if (IS(L"words")) for (int i = 2; i < count; i++) print(words[i]);
    if (IS(L"variables")) for (int i = 2; i < count; i++) print(_wgetenv(words[i]) ? _wgetenv(words[i]) : L"unset");
    if (IS(L"folder") && GetCurrentDirectoryW(32768, text)) print(text);
    if (IS(L"self") && GetModuleFileNameW(NULL, text, 32768)) print(text);
    if (IS(L"error-mode")) printf("%u\n", GetErrorMode());
    if (IS(L"load")) print(LoadLibraryW(words[2]) ? L"loaded" : L"not loaded");
    if (IS(L"copy")) for (int c; (c = getchar()) != EOF;) putchar(c);
    if (IS(L"copy") || IS(L"chatter")) fputs("on stderr", stderr);
    if (IS(L"warn") || IS(L"refuse")) fputs("variantkit: a remark", stderr);
    if (IS(L"refuse")) return 3;
    if (IS(L"exit")) ExitProcess(wcstoul(words[2], NULL, 0));
    if (IS(L"illegal")) __builtin_trap();
    if (IS(L"wait")) {
        SetConsoleCtrlHandler(NULL, FALSE);
        SetConsoleCtrlHandler(clean_up_and_end, TRUE);
        printf("%lu\n", GetCurrentProcessId());
        fflush(stdout);
        Sleep(60000);
    }
    if (IS(L"interrupt")) {
        SetConsoleCtrlHandler(NULL, FALSE);
        SetConsoleCtrlHandler(clean_up_and_end, TRUE);
        GenerateConsoleCtrlEvent(wcstoul(words[2], NULL, 0), 0);
        Sleep(10000);
    }
    return dependency();
}
#endif
